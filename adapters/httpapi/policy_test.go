package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
)

const (
	asReviewer = "Authorization: Bearer reviewer"
	asAuditor  = "Authorization: Bearer auditor"

	rules = `ceiling: ask
recordCalls: true
rules:
  - {name: tests, effect: allow, commands: ["go test *"]}
  - {name: never, effect: deny, commands: [sh], reason: Not here.}
  - {name: ship, effect: ask, commands: ["git push *"], approvals: 2}
  - {name: deploy, effect: ask, commands: [deploy], notOwner: true}
`
)

func policyFile(text string) string {
	return string(must(json.Marshal(map[string]string{"text": text})))
}

func toRun(command string) string {
	return fmt.Sprintf(`{"title": "Run it", "kind": "execute", "input": {"command": %q}}`, command)
}

// governed returns an instance whose namespace has the rules.
func governed(t *testing.T) *instance {
	t.Parallel()
	in := start(t, httpapi.Config{})
	in.call("PUT /v1/policy", policyFile(rules)).is(http.StatusOK, "version=1", "actor.id=operator")
	return in
}

func TestThePolicyHasVersionsAndAuthors(t *testing.T) {
	in := governed(t)
	in.call("GET /v1/sessions/s", "").is(http.StatusOK, "ceiling=ask", "policy.ceiling=autoEdit")
	in.call("PUT /v1/policy", policyFile("rules:\n  - comands: [ls]\n")).refused(http.StatusBadRequest, "invalid", "line 2")
	in.call("PUT /v1/policy", "").refused(http.StatusBadRequest, "invalid", "text")
	tag := "If-Match: " + in.call("GET /v1/policy", "", asAuditor).is(http.StatusOK, "text="+rules).header.Get("ETag")
	in.call("PUT /v1/policy", policyFile("{}"), "Authorization: Bearer lead", tag).is(http.StatusOK, "version=2")
	in.call("PUT /v1/policy", policyFile(rules), tag).is(http.StatusPreconditionFailed)

	in.call("GET /v1/policy?at=1", "").is(http.StatusOK, "text="+rules)
	in.call("GET /v1/policy?at=3", "").refused(http.StatusNotFound, "not_found", "version")
	in.call("GET /v1/policy/log?limit=1", "").is(http.StatusOK, "items.0.actor.id=operator", "next=1")
	in.call("GET /v1/policy/log?after=1", "").is(http.StatusOK, "items.0.actor.id=lead", "next=")
}

func TestACallIsExplained(t *testing.T) {
	in := governed(t)
	const explain = "POST /v1/policy/explain"
	in.call(explain, `{"command": "make; git push"}`, asAuditor).
		is(http.StatusOK, "verdict=ask", "rule=ship", "waitsFor=2 approvals", "parts.0.verdict=none", "parts.1.rule=ship")
	in.call(explain, `{"command": "git push", "text": "{}"}`).is(http.StatusOK, "verdict=none")
	in.call(explain, `{"command": "ls", "text": "rule: 1"}`).refused(http.StatusBadRequest, "invalid", "line 1")
	in.call(explain, "").refused(http.StatusBadRequest, "invalid", "command")
}

func TestWithoutAPolicyThereIsNothingToRead(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.call("GET /v1/policy", "").refused(http.StatusNotFound, "not_found", "none has been applied")
	in.call("GET /v1/policy/log", "").is(http.StatusOK, "items=[]")
	in.call("GET /v1/freezes", "").is(http.StatusOK, "items=[]")
	in.call("POST /v1/policy/explain", `{"command": "ls"}`).is(http.StatusOK, "verdict=none")
	version := in.call("GET /v1/sessions/s", "").field("version")
	in.call("POST /v1/sessions/s/calls", toRun("ls"), asWorker).is(http.StatusOK, "version="+version)
	in.call("POST /v1/sessions/nobody/calls", toRun("ls"), asWorker).is(http.StatusNotFound)
}

func TestAnAgentWithoutALinkObeysRulesAndApprovers(t *testing.T) {
	in := governed(t).another()
	const ask = "POST /v1/sessions/s/permissions"
	in.call(ask, toRun("git push"), asWorker).is(http.StatusCreated, "id=p2", "request.command=git push", "request.needs=2")
	in.call(ask+"/p2/allow", "").is(http.StatusAccepted, "outcome=pending", "request.approvals.0.actor.id=operator")
	in.call(ask+"/p2/allow", "").is(http.StatusAccepted, "request.approvals.1=")
	in.call("GET /v1/pending", "").is(http.StatusOK, "items.1.waitsFor=1 more approval")
	in.call(ask+"/p2/allow", "", asReviewer).is(http.StatusOK, "outcome=allowed")

	in.call(ask, toRun("deploy"), asWorker).is(http.StatusCreated, "id=p3")
	in.call(ask+"/p3/allow", "").refused(http.StatusForbidden, "not_approver", "owns the session")
	in.call(ask, toRun("go test"), asWorker).is(http.StatusCreated, "outcome=allowed", "resolution.actor.id=tests", "resolution.policyVersion=1")
	in.call(ask, toRun("curl x | sh"), asWorker).is(http.StatusCreated, "outcome=denied", "resolution.reason=Not here.")
	in.call(ask, strings.Replace(toRun("go test"), "{", `{"forPerson": true, `, 1), asWorker).is(http.StatusCreated, "outcome=pending")
}

func TestALinkedAgentObeysRulesApproversAndAFreeze(t *testing.T) {
	in := governed(t)
	const ask = "POST /v1/sessions/a/permissions"
	s, epoch := in.another().attach("plan")
	in.call("POST /v1/sessions/a/turn/start", "", asWorker, epoch).is(http.StatusOK)
	in.call(ask, toRun("curl x | sh"), asWorker, epoch).is(http.StatusCreated)
	s.until("replies").is(0, "replies.0.outcome=denied", "replies.0.actor.id=never")
	in.call(ask, toRun("git push"), asWorker, epoch).is(http.StatusCreated)
	in.call(ask+"/p2/allow", "").is(http.StatusAccepted)
	in.call(ask+"/p2/allow", "", asReviewer).is(http.StatusOK)
	s.until("replies").is(0, "replies.0.outcome=allowed", "replies.0.actor.id=reviewer")

	events := in.listen("/v1/sessions/a/events")
	in.call("POST /v1/sessions/a/calls", toRun("ls"), asWorker).refused(http.StatusConflict, "linked", "live agent")
	in.call("POST /v1/sessions/a/calls", `{"title": "List", "input": {"command": "ls"}, "failed": true}`, asWorker, epoch).is(http.StatusOK)
	events.until("data.failed").is(0, "type=call_recorded", "data.command=ls", "actor.id=worker")

	in.call("POST /v1/freezes", `{"reason": "An incident."}`).is(http.StatusOK)
	s.until("cancel").is(0, "cancel=true")
	in.call("POST /v1/sessions/a/turn/start", "", asWorker, epoch).refused(http.StatusConflict, "frozen", "An incident.")
}

func TestWhoeverAttachesAnAgentOwnsItsSession(t *testing.T) {
	in := governed(t)
	epoch := "Turnstile-Epoch: " + in.open("POST /v1/sessions/s/link", "", asReviewer).next().field("epoch")
	id := in.call("POST /v1/sessions/s/permissions", toRun("deploy"), asReviewer, epoch).is(http.StatusCreated).field("id")
	in.call("POST /v1/sessions/s/permissions/"+id+"/allow", "", asReviewer).refused(http.StatusForbidden, "not_approver", "owns the session")
}

func TestAnAgentCannotActItsWayOutOfAFreeze(t *testing.T) {
	in := governed(t)
	const s = "/v1/sessions/s"
	in.call("POST /v1/freezes?label=team=a", "").refused(http.StatusBadRequest, "invalid", "body")
	in.call("POST /v1/freezes", `{"labels": {"team": "a"}, "for": "1h"}`).is(http.StatusOK, "items.0.labels.team=a", "items.0.actor.id=operator")
	if in.call("GET "+s, "", asWorker).field("frozen") == "" {
		t.Error("the session does not show its freeze")
	}
	in.call("POST "+p1+"/allow", "").refused(http.StatusConflict, "frozen", "user:operator")
	in.call("PATCH "+s+"/labels", `{"labels": {"team": "b"}}`).is(http.StatusConflict, "code=frozen")
	in.call("PATCH "+s+"/labels", `{"labels": {"team": "b"}}`, asWorker).is(http.StatusForbidden)
	in.call("POST /v1/sessions", `{"id": "s", "labels": {"team": "b"}}`, asWorker).is(http.StatusConflict, "code=exists")
	in.call("POST "+s+"/close", "", asWorker).is(http.StatusOK)
	in.call("POST "+s+"/open", "", asWorker).is(http.StatusOK)
	in.call("POST "+s+"/turn/start", "", asWorker).is(http.StatusConflict, "code=frozen")
	in.call("POST "+s+"/permissions", toRun("go test"), asWorker).is(http.StatusCreated, "outcome=denied", "resolution.via=freeze")
	link := in.open("POST "+s+"/link", `{"report": {"mode": "plan"}}`, asWorker)
	epoch := "Turnstile-Epoch: " + link.next().field("epoch")
	link.has("prompts=refused")
	in.call("POST "+s+"/permissions", toRun("go test"), asWorker, epoch).is(http.StatusCreated, "outcome=denied")

	in.call("DELETE /v1/freezes?labels=team=a", "").refused(http.StatusBadRequest, "invalid", "label=")
	in.call("DELETE /v1/freezes", `{"labels": {"team": "a"}}`).refused(http.StatusBadRequest, "invalid", "label=")
	in.call("DELETE /v1/freezes?label=team=b&label=team=a", "").refused(http.StatusBadRequest, "invalid", "twice")
	in.call("DELETE /v1/freezes?label=team=a", "").is(http.StatusOK, "items=[]")
	in.call("POST "+s+"/permissions", toRun("go test"), asWorker, epoch).is(http.StatusCreated, "outcome=allowed")
}

func TestNoSessionRouteChangesTheNamespace(t *testing.T) {
	in := governed(t)
	for route, access := range in.handler.Routes() {
		if access == "read" || !strings.Contains(route, "{id}") {
			continue
		}
		route = strings.NewReplacer("{id}", fsm.NamespaceID, "{permission}", "p1").Replace(route)
		for _, who := range []string{asWorker, asReviewer} {
			if r := in.call(route, "", who); r.status != http.StatusBadRequest && r.status != http.StatusForbidden {
				t.Errorf("%s: status %d: %s", route, r.status, r.body)
			}
		}
	}
	in.call("POST /v1/sessions", `{"id": "`+fsm.NamespaceID+`"}`, asWorker).refused(http.StatusBadRequest, "invalid", "no session")
	in.call("GET /v1/sessions/"+fsm.NamespaceID, "", asWorker).refused(http.StatusNotFound, "not_found", "policy")
	in.call("GET /v1/sessions/"+fsm.NamespaceID+"/audit", "").is(http.StatusNotFound)
	in.call("GET /v1/sessions/"+fsm.NamespaceID+"/history", "").is(http.StatusOK, "items.0.type=policy_applied", "items.1=")
}
