package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/natstest"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

func TestAPageOfLargeItemsEndsEarlyAndTheNextGoesOn(t *testing.T) {
	in := start(t, httpapi.Config{})
	const requests = 80
	for range requests - 1 {
		in.do(fsm.Ask{Title: strings.Repeat("x", 16_000)})
	}
	events := int(must(in.host.Session("s").State(t.Context())).Version)
	for route, want := range map[string]int{"/v1/pending": requests, "/v1/sessions/s/audit": requests, "/v1/sessions/s/history": events} {
		var page projections.Page[json.RawMessage]
		seen, items := map[string]bool{}, 0
		for more := true; more; more = page.Next != "" {
			body := in.call("GET "+route+"?limit=1000&after="+page.Next, "").is(http.StatusOK).body
			if len(body) > 1_100_000 {
				t.Errorf("a page of %s has %d bytes", route, len(body))
			}
			testkit.OK(t, json.Unmarshal(body, &page))
			for _, item := range page.Items {
				seen[string(item)] = true
				items++
			}
		}
		testkit.Same(t, []int{items, len(seen)}, []int{want, want})
	}
}

func TestAPageOfHistoryCostsTheSameAtAnyDepth(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log := must(natslog.Open(t.Context(), nc))
	t.Cleanup(func() { testkit.OK(t, log.Close()) })
	writer := testkit.NewHost(t, log, turnstile.WithoutSweep())
	testkit.OK(t, writer.Session("s").Init(t.Context(), fsm.Init{}))
	for i := range 600 {
		must(writer.Session("s").Do(t.Context(), fsm.ReportActivity{Content: fmt.Sprint("step ", i)}))
	}
	testkit.OK(t, writer.Close())

	cold := serve(t, testkit.NewHost(t, log, turnstile.WithoutSweep()), httpapi.Config{})
	for _, after := range []int{0, 10, 300, 580} {
		before := nc.Stats().InBytes
		cold.call(fmt.Sprint("GET /v1/sessions/s/history?limit=10&after=", after), "").
			is(http.StatusOK, "items.0.version="+strconv.Itoa(after+1), "next="+strconv.Itoa(after+10))
		if sent := nc.Stats().InBytes - before; sent > 30_000 {
			t.Errorf("for the page after %d the server sent %d bytes", after, sent)
		}
	}
}
