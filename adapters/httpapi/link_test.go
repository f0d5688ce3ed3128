package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
)

const asWorker = "Authorization: Bearer worker"

// attach has the worker attach to the session "a" in a mode, and returns its stream
// and the header of its epoch.
func (in *instance) attach(mode string) (*stream, string) {
	in.t.Helper()
	s := in.open("POST /v1/sessions/a/link", fmt.Sprintf(`{"report": {"mode": %q}}`, mode), asWorker)
	return s, "Turnstile-Epoch: " + s.next().is(0, "session.mode="+mode).field("epoch")
}

// until reads events up to one that has a field.
func (s *stream) until(path string) reply {
	s.t.Helper()
	for {
		if r := s.next(); r.body == nil || r.field(path) != "" {
			return r
		}
	}
}

func TestALinkedAgentIsToldWhatIsDueWhicheverInstanceItCalls(t *testing.T) {
	in := start(t, httpapi.Config{})
	other := in.another()
	s, epoch := in.attach("plan")
	s.has("prompts=pass")
	other.call("POST /v1/sessions/a/turn/start", "", asWorker).refused(http.StatusConflict, "linked", "live agent")
	other.call("POST /v1/sessions/a/turn/start", "", asWorker, epoch).is(http.StatusOK)
	other.call("POST /v1/sessions/a/permissions?wait=1s", `{"title": "make"}`, asWorker, epoch).refused(http.StatusBadRequest, "invalid", "stream")
	for i, verb := range []string{"allow", "deny"} {
		other.call("POST /v1/sessions/a/permissions", `{"title": "make", "key": "k`+verb+`"}`, asWorker, epoch).is(http.StatusCreated)
		other.call(fmt.Sprintf("POST /v1/sessions/a/permissions/p%d/%s", i+1, verb), "").is(http.StatusOK)
		s.has("replies.0.key=k"+verb, "replies.0.option="+verb, "replies.1=")
		other.call("GET /v1/sessions/a/audit", "").is(http.StatusOK, "items.0.told=allow")
	}
	other.call("PUT /v1/sessions/a/settings/mode", `{"value": "auto"}`).is(http.StatusAccepted)
	wish := s.next().is(0, "sets.0.setting=mode", "sets.0.value=auto").field("sets.0.wish")
	other.call("POST /v1/sessions/a/settings/mode/result", `{"wish": "`+wish+`", "report": {"mode": "auto"}}`, asWorker, epoch).is(http.StatusOK, "mode=auto")
	other.call("POST /v1/sessions/a/turn/cancel", "").is(http.StatusOK)
	s.has("cancel=true")
}

func TestALinkedAgentIsFencedAndRestored(t *testing.T) {
	in := start(t, httpapi.Config{})
	first, old := in.attach("plan")
	s, epoch := in.another().attach("yolo")
	first.until("code").refused(0, "linked", "another host")
	in.call("POST /v1/sessions/a/report", `{"mode": "auto"}`, asWorker, old).refused(http.StatusConflict, "linked", "epoch")
	wish := s.next().is(0, "prompts=held", "sets.0.value=plan").field("sets.0.wish")
	in.call("POST /v1/sessions/a/turn/start", "", asWorker, epoch).is(http.StatusConflict, "code=held")
	in.call("POST /v1/sessions/a/settings/mode/result", `{"wish": "`+wish+`", "refusal": "no"}`, asWorker, epoch).is(http.StatusOK)
	s.until("reason").is(0, "prompts=refused")
}

func TestOnlyAnAgentThatDetachesIsRestoredUpwards(t *testing.T) {
	for name, orderly := range map[string]bool{"detached": true, "cut off": false} {
		t.Run(name, func(t *testing.T) {
			in := start(t, httpapi.Config{})
			holder := in.another()
			s, epoch := holder.attach("yolo")
			in.call("POST /v1/sessions/a/permissions", `{"title": "make"}`, asWorker, epoch).is(http.StatusCreated)
			if orderly {
				in.call("DELETE /v1/sessions/a/link", "", asWorker).refused(http.StatusBadRequest, "invalid", "Turnstile-Epoch")
				in.call("DELETE /v1/sessions/a/link", "", asWorker, epoch).is(http.StatusOK)
				s.until("code").refused(0, "linked", "has ended")
			}
			holder.stop()
			in.call("GET /v1/sessions/a/audit", "").is(http.StatusOK, "items.0.outcome=abandoned")
			if !orderly {
				in.call("GET /v1/sessions/a/audit", "").is(http.StatusOK, "items.0.reason=the server was shut down")
			}
			s, _ = in.attach("plan")
			s.has("prompts=" + map[bool]string{true: "held", false: "pass"}[orderly])
		})
	}
}

func TestALinkIsItsOwnAgentsAlone(t *testing.T) {
	in := start(t, httpapi.Config{})
	in.do(fsm.Attach{ID: "a proxy's"})
	in.call("POST /v1/sessions/s/link", "", asWorker).refused(http.StatusForbidden, "forbidden", "a proxy's")
	in.call("POST /v1/sessions/s/report", `{"mode": "yolo"}`, "Turnstile-Epoch: 1").refused(http.StatusForbidden, "forbidden", "a proxy's")
	in.open("POST /v1/sessions/a/link", "").has("epoch=1")
	in.call("POST /v1/sessions/a/report", `{"mode": "yolo"}`, asWorker, "Turnstile-Epoch: 1").refused(http.StatusForbidden, "forbidden", "another agent's")
}
