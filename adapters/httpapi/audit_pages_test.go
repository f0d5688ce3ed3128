package httpapi_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const newest = "GET /v1/audit?order=newest"

func TestTheAuditIsSearchedInEveryForm(t *testing.T) {
	in := governed(t)
	in.call("POST /v1/sessions/s/permissions", toRun("git push origin TAG=1")).is(http.StatusCreated)
	in.call("POST /v1/sessions/s/permissions/p2/allow", "", asReviewer).is(http.StatusAccepted)
	in.call("POST /v1/sessions/s/permissions/p2/deny", "", "Authorization: Bearer lead").is(http.StatusOK)
	in.call("POST /v1/sessions", `{"id": "Other"}`).is(http.StatusCreated)
	in.call("POST /v1/sessions/Other/permissions", `{"title": "Remake"}`).is(http.StatusCreated)
	for words, want := range map[string]int{"": 3, "MAKE": 2, "make other": 1, "origin ag=1": 1, "user:lead": 1, "reviewer push": 1, "reviewer make": 0, `"`: 0} {
		search := "&search=" + url.QueryEscape(words)
		found := []int{
			len(strings.Fields(in.call("GET /v1/audit?order=oldest"+search, "").column("items", "id"))),
			strings.Count(string(in.call("GET /v1/audit?format=csv"+search, "").is(http.StatusOK).body), "\n") - 1,
			len(strings.Fields(in.call(newest+search, "").is(http.StatusOK, fmt.Sprint("total=", want)).column("items", "id"))),
		}
		if found[0] != want || found[1] != want || found[2] != want {
			t.Errorf("%q finds %v rows, want %d", words, found, want)
		}
	}
	long := "search=" + strings.Repeat("x", 1025)
	for _, query := range []string{
		long, "order=newest&" + long, "order=up", "order=newest&format=csv", "order=newest&format=xml",
		"order=newest&limit=0", "order=newest&after=!", "order=newest&after=AAAA", "order=newest&outcome=allow",
	} {
		in.call("GET /v1/audit?"+query, "").is(http.StatusBadRequest, "code=invalid")
	}
}

func TestPagesOfTheNewestRowsNeitherRepeatNorSkipWhileRowsArrive(t *testing.T) {
	in := fleet(t)
	var sessions []string
	for after, total := "", 4; after != "" || total == 4; total++ {
		page := in.another().call(newest+"&limit=1&after="+after, "").is(http.StatusOK, fmt.Sprint("total=", total))
		sessions, after = append(sessions, page.column("items", "session")), page.field("next")
		must(in.host.Session("b").Do(t.Context(), fsm.Ask{Title: "late"}))
	}
	testkit.Same(t, sessions, []string{"d", "c", "b", "a-Build"})
	in.call(newest, "", asRed).is(http.StatusOK, "total=1", "items.0.session=a-Build", "items.1=", "next=")
	in.call(newest+"&outcome=denied", "").is(http.StatusOK, "total=0", "items=[]", "next=")
}

func TestAPageOfTheNewestRowsEndsAtAboutOneMebibyte(t *testing.T) {
	in := start(t, httpapi.Config{})
	const rows = 100
	for range rows - 1 {
		in.call("POST /v1/sessions/s/permissions", toRun(strings.Repeat("x", 16<<10))).is(http.StatusCreated)
	}
	first := in.call(newest, "").is(http.StatusOK, "total=100", "items.0.id=p100")
	if len(first.body) > 1200<<10 {
		t.Errorf("the page has %d bytes", len(first.body))
	}
	second := in.call(newest+"&after="+first.field("next"), "").is(http.StatusOK, "next=")
	testkit.Same(t, len(strings.Fields(first.column("items", "id")+" "+second.column("items", "id"))), rows)
}

func TestAPageOfTheNewestRowsLeavesOutErasedAndDamagedSessions(t *testing.T) {
	sound := fleet(t)
	asked := must(sound.host.Session("b").Do(t.Context(), fsm.Ask{Title: "rm"}))
	must(0, sound.host.Session("c").Erase(t.Context()))
	in := serve(t, testkit.NewHost(t, testkit.Rotten(sound.host.Log(), asked.Position)), httpapi.Config{Authenticate: teamTokens()})
	page := in.call(newest, "").is(http.StatusOK, "total=2", "damaged.0.session=b", "damaged.1=")
	testkit.Same(t, page.column("items", "session"), "d a-Build")
	in.call(newest, "", asRed).is(http.StatusOK, "total=1", "damaged=")
}
