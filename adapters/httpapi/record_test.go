package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func (in *instance) record(session, permission string, headers ...string) reply {
	in.t.Helper()
	return in.call("GET /v1/sessions/"+session+"/permissions/"+permission+"/record", "", headers...)
}

func TestARecordHasTheRequestItsApprovalsAndItsEnd(t *testing.T) {
	in := governed(t)
	in.call("POST /v1/sessions/s/permissions", toRun("git push origin")).is(http.StatusCreated)
	raised := "version=" + in.call("GET /v1/sessions/s", "").field("version")
	in.call("POST /v1/sessions/s/permissions/p2/allow", `{"reason": "fine"}`).is(http.StatusAccepted)
	in.record("s", "p2").is(http.StatusOK, raised, "request.approvals.0.reason=fine", "request.waitsFor=1 more approval", "request.refusals=[]", "resolution=")
	in.call("POST /v1/sessions/s/permissions/p2/allow", "", asReviewer).is(http.StatusOK)
	in.another().record("s", "p2").is(http.StatusOK, raised, "request.command=git push origin", "request.labels.team=a",
		"request.approvals.0.actor.id=operator", "request.approvals.1=", "request.needs=2", "request.waitsFor=", "request.refusals=",
		"resolution.outcome=allowed", "resolution.actor.id=reviewer", "told=", "unused=", "policy=", "grant=")
}

func TestARecordNamesWhoAppliedTheRuleThatSettledIt(t *testing.T) {
	in := governed(t)
	in.call("POST /v1/sessions/s/permissions", toRun("sh")).is(http.StatusCreated)
	applied := in.call("GET /v1/policy", "").field("time")
	in.call("PUT /v1/policy", policyFile("{}"), "Authorization: Bearer lead").is(http.StatusOK)
	in.record("s", "p2").is(http.StatusOK, "resolution.actor.id=never", "policy.version=1", "policy.actor.id=operator", "policy.time="+applied)

	damaged := serve(t, testkit.NewHost(t, testkit.Unreadable(in.host.Log(), fsm.NamespaceID)), httpapi.Config{})
	damaged.record("s", "p2").is(http.StatusOK, "resolution.policyVersion=1", "policy=")
}

func TestARecordSaysWhatBecameOfAHooksAnswer(t *testing.T) {
	in := start(t, httpapi.Config{})
	for session, step := range map[string]string{"told": `{"step": "collect", "permission": "p1"}`, "left": `{"step": "end"}`} {
		in.call("POST /v1/sessions/"+session+"/hook", hookRequest).is(http.StatusOK)
		in.call("POST /v1/sessions/"+session+"/permissions/p1/allow", "").is(http.StatusOK)
		in.call("POST /v1/sessions/"+session+"/hook", step).is(http.StatusOK)
	}
	in.record("told", "p1").is(http.StatusOK, "told=allow", "unused=", "request.agent=claude", "request.cwd=/repo")
	reason := in.call("GET /v1/sessions/left/audit", "").is(http.StatusOK, "items.0.outcome=cancelled").field("items.0.reason")
	in.record("left", "p1").is(http.StatusOK, "resolution.outcome=allowed", "told=", "unused="+reason)
}

func TestThereIsNoRecordOfWhatIsAbsentErasedOrDamaged(t *testing.T) {
	in := startRed(t, httpapi.Config{})
	for _, permission := range []string{"p2", "p0", "p01", "1", "p99999999999999999999"} {
		in.record("s", permission).refused(http.StatusNotFound, "not_found", "no request")
	}
	in.record("none", "p1").is(http.StatusNotFound, "code=not_found")
	in.record(fsm.NamespaceID, "p1").is(http.StatusNotFound, "code=not_found")
	in.record("s", "p1", asRed).is(http.StatusOK)
	in.record("s", "p2", asBlue).is(http.StatusNotFound, "cause=no such session")

	damaged := serve(t, testkit.NewHost(t, testkit.Unreadable(in.host.Log(), "s")), httpapi.Config{Authenticate: teamTokens()})
	damaged.record("s", "p1", asRed).is(http.StatusInternalServerError, "code=corrupt")
	damaged.record("s", "p1", asBlue).is(http.StatusNotFound, "cause=no such session")

	in.do(fsm.Erase{})
	in.record("s", "p1").is(http.StatusNotFound, "code=erased")
	in.record("s", "p1", asRed).is(http.StatusNotFound, "code=not_found")
}

func TestARecordReadsLittleOfALongHistory(t *testing.T) {
	cable := &testkit.Cable{Log: testkit.NewLog(t)}
	in := serve(t, testkit.NewHost(t, cable, turnstile.WithoutSweep()), httpapi.Config{})
	churn := func(requests int) {
		for range requests {
			in.do(fsm.Answer{Permission: in.do(fsm.Ask{Title: "other"}).Permission, Effect: fsm.Deny})
		}
	}
	remember := func(title string) {
		asked := in.do(fsm.Ask{Title: title}).Permission
		in.call("POST /v1/sessions/s/permissions/"+asked+"/allow", `{"remember": true}`, asReviewer).is(http.StatusOK)
	}
	check := func(asked turnstile.Result, most int64, fields ...string) {
		t.Helper()
		cable.Commits.Store(0)
		in.record("s", asked.Permission).is(http.StatusOK, append(fields, fmt.Sprint("version=", asked.Events[0].Version))...)
		if read := cable.Commits.Load(); read > most {
			t.Errorf("the record of %s took %d commits, want at most %d", asked.Permission, read, most)
		}
	}
	in.do(fsm.Init{})
	remember("kept")
	churn(1000)
	remember("revoked")
	churn(20)
	byKept, byRevoked := in.do(fsm.Ask{Title: "kept"}), in.do(fsm.Ask{Title: "revoked"})
	in.do(fsm.Revoke{Grant: "g2"})
	churn(fsm.MaxRemembered)
	for i := range 1000 {
		in.do(fsm.ReportActivity{Content: fmt.Sprint(i)})
	}
	check(in.do(fsm.Ask{Title: "waits"}), 20, "request.title=waits")
	check(byKept, 100, "grant.id=g1", "grant.title=kept", "grant.permission=p1", "grant.actor.id=reviewer")
	check(byRevoked, 250, "grant.id=g2", "grant.title=revoked", "grant.actor.id=reviewer")
}
