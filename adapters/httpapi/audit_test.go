package httpapi_test

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const replayMake = `{"text": "rules: [{name: never, effect: deny, commands: [make]}]"}`

func TestTheAuditOfAllSessionsAndAReplay(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.call("POST /v1/sessions/s/permissions", `{"title": "=1+1", "kind": "execute", "input": {"command": "make"}}`).is(http.StatusCreated)
	in.call("POST /v1/sessions/s/permissions/p2/allow", "").is(http.StatusOK)
	const auditor = "Authorization: Bearer auditor"

	in.call("GET /v1/audit", "", auditor).is(http.StatusOK, "items.0.outcome=pending", "items.1.session=s", `items.1.approvers=["user:operator"]`)
	in.call("GET /v1/audit?outcome=allowed&label=team=a&since=1h", "").is(http.StatusOK, "items.0.command=make", "items.1=")
	in.call("GET /v1/audit?until=2020-01-01", "").is(http.StatusOK, "items.0=")
	in.call("GET /v1/sessions/s/audit", "").is(http.StatusOK, "items.1.command=make")
	if body := string(in.call("GET /v1/audit?format=csv", "").is(http.StatusOK).body); !strings.Contains(body, ",s,p2,allowed,make,'=1+1,") {
		t.Errorf("got %s", body)
	}
	for _, query := range []string{"since=soon", "until=soon", "outcome=allow", "outcome=allow&format=csv", "label=team", "label=a=1&label=a=2", "format=xml"} {
		in.call("GET /v1/audit?"+query, "").is(http.StatusBadRequest, "code=invalid")
	}

	in.call("POST /v1/policy/replay", replayMake, auditor).is(http.StatusOK, "requests=2", "deny=1", "none=1", "overruled.0.id=p2", "overruled.0.rule=never")
	in.call("POST /v1/policy/replay?since=2999-01-01", replayMake).is(http.StatusOK, "requests=0", "overruled=[]")
	in.call("POST /v1/policy/replay", `{"text": "rulez: []"}`).refused(http.StatusBadRequest, "invalid", "line 1")
	in.call("POST /v1/policy/replay", "").refused(http.StatusBadRequest, "invalid", "text")
}

// brokenOff returns the body of a response whose transfer must fail.
func (in *instance) brokenOff(route string) string {
	in.t.Helper()
	response, err := in.client.Do(in.request(route, ""))
	testkit.OK(in.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil || response.StatusCode != http.StatusOK {
		in.t.Errorf("%s: status %d, and the transfer ended with %v", route, response.StatusCode, err)
	}
	return string(body)
}

func TestAnExportNamesADamagedSession(t *testing.T) {
	sound := start(t, httpapi.Config{})
	created := must(sound.host.Session("bad").Do(t.Context(), fsm.Init{}))
	in := serve(t, testkit.NewHost(t, testkit.Rotten(sound.host.Log(), created.Position)), httpapi.Config{})
	in.call("GET /v1/audit", "").is(http.StatusOK, "items.0.session=s", "damaged.0.session=bad")
	in.call("POST /v1/policy/replay", replayMake).is(http.StatusOK, "requests=1", "damaged.0.session=bad")
	if body := in.brokenOff("GET /v1/audit?format=csv"); !strings.Contains(body, ",s,p1,") || !strings.Contains(body, "INCOMPLETE: ") {
		t.Errorf("got %s", body)
	}
}

// failsLate is a log that closes as it is read for the second time, at a position.
type failsLate struct {
	eventlog.Log
	at    eventlog.Position
	reads atomic.Int32
}

func (l *failsLate) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for commit, err := range l.Log.Follow(ctx, after, want) {
			if commit.Position == l.at && l.reads.Add(1) == 2 {
				commit, err = eventlog.Commit{}, eventlog.ErrClosed
			}
			if !yield(commit, err) || err != nil {
				return
			}
		}
	}
}

func TestAnExportThatFailsMidwayIsBrokenOff(t *testing.T) {
	sound := start(t, httpapi.Config{})
	var last eventlog.Position
	for range 8 {
		last = sound.do(fsm.Ask{Title: strings.Repeat("a", fsm.MaxTitleBytes)}).Position
	}
	failing := func() *instance {
		return serve(t, testkit.NewHost(t, &failsLate{Log: sound.host.Log(), at: last}, turnstile.WithoutSweep()), httpapi.Config{})
	}
	if json.Valid([]byte(failing().brokenOff("GET /v1/audit"))) {
		t.Error("the JSON is whole")
	}
	if !strings.Contains(failing().brokenOff("GET /v1/audit?format=csv"), "\nINCOMPLETE: ") {
		t.Error("the CSV does not say that it is incomplete")
	}
	failing().call("GET /v1/audit?outcome=denied", "").is(http.StatusServiceUnavailable)
}
