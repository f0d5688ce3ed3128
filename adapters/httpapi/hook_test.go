package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
)

const hookRequest = `{"step": "request", "agent": "claude", "cwd": "/repo", "for": {"kind": "user", "id": "dev"}, "labels": {"team": "a"},
	"ceiling": "ask", "expire": "5m", "mode": "default", "level": "ask", "raced": true,
	"call": {"key": "run-1", "title": "make", "kind": "execute", "tool": "Bash", "input": {"command": "make"}}}`

func TestAHooksTokenAsksAndCannotAnswer(t *testing.T) {
	const worker, collect = "Authorization: Bearer worker", `{"step": "collect", "permission": "p1"}`
	in := start(t, httpapi.Config{})
	for range 2 {
		in.call("POST /v1/sessions/h/hook", hookRequest, worker, "Idempotency-Key: k").is(http.StatusOK, "action=wait", "permission=p1")
	}
	in.call("POST /v1/sessions/h/permissions/p1/allow", "", worker).refused(http.StatusForbidden, "forbidden", "agent access")
	in.call("POST /v1/sessions/h/hook", `{"step": "report", "ceiling": "none", "labels": {"team": "b"}}`, worker).is(http.StatusOK, "action=pass")
	in.call("PUT /v1/sessions/h/settings/mode", `{"value": "plan"}`).is(http.StatusAccepted, "hooks.limit.id=plan", "ceiling=ask", "labels.team=a")
	in.call("POST /v1/sessions/h/hook", collect, worker).is(http.StatusOK, "action=wait")
	in.call("POST /v1/sessions/h/permissions/p1/allow", "").is(http.StatusOK)
	in.another().call("POST /v1/sessions/h/hook", collect, worker).is(http.StatusOK, "action=allow")
	in.call("GET /v1/sessions/h/audit", "").is(http.StatusOK, "items.0.told=allow")
}

func TestAHooksTokenIsKeptFromTheSessionOfOtherHooks(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.call("POST /v1/sessions/h/hook", hookRequest).is(http.StatusOK)
	for route, body := range map[string]string{"hook": `{"step": "end"}`, "close": "", "permissions/p1/cancel": "", "report": `{"mode": "plan"}`} {
		in.call("POST /v1/sessions/h/"+route, body, "Authorization: Bearer worker").refused(http.StatusForbidden, "forbidden", "another agent's")
	}
}

func TestAMalformedStepIsRefused(t *testing.T) {
	in := start(t, httpapi.Config{})
	for body, want := range map[string]string{
		`{}`: "not a step", `{"step": "gate"}`: "needs a key", `{"step": "start", "ceiling": "high"}`: "not a level",
		`{"step": "start", "expire": "soon"}`: "not a duration", `{"step": "gate", "call": {"key": "k", "volatile": ["command"]}}`: "volatile",
	} {
		in.call("POST /v1/sessions/h/hook", body).refused(http.StatusBadRequest, "invalid", want)
	}
}
