package claude

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// dialogs holds the requests that the client is showing, by the id that it has.
type dialogs map[string]*request

// request is a can_use_tool, or a call at the gate, that the agent awaits a response to.
type request struct {
	session *session
	message message
	ask     fsm.Ask
	// dir is where the call of a can_use_tool is made.
	dir string
	// dialog is the id under which the client has it.
	dialog string
	// answer is the client's, result the message that it came in, and recorded its fact.
	answer   fsm.Answer
	result   gjson.Result
	recorded *turnstile.Fact
}

func (r *request) gated() bool { return r.message.subtype == controlHook }

// asked takes a can_use_tool.
func (s *session) asked(m message) {
	dir := s.gate.dirOf(m.body.Get("tool_use_id").Str)
	r := &request{session: s, message: m, dir: dir, ask: s.madeIn(dir, readRequest(m, dir))}
	s.gate.account(r.ask.ToolCall)
	if s.link.AllowedAtGate(r.ask, sameInput) {
		s.conn.Send(agentSide, responseLine(m.id, `{"behavior":"allow"}`))
		return
	}
	s.requests[m.id] = r
	s.link.Ask(r.ask, r)
}

func sameInput(call, request fsm.Ask) bool { return sameJSON(call.Input, request.Input) }

func sameJSON(a, b json.RawMessage) bool { return fsm.Ask{Input: a}.Same(fsm.Ask{Input: b}) }

// withdrawn takes the agent's cancel of a request.
func (s *session) withdrawn(id string) {
	delete(s.requests, id)
	s.link.Cancel(agentSide, id, "the agent withdrew it")
}

// Show implements [proxy.Request].
func (r *request) Show() bool {
	s, line := r.session, r.message.raw
	r.dialog = r.message.id
	if r.gated() {
		if !s.launch.dialogs {
			return false
		}
		r.dialog = s.conn.NewID()
		line = requestLine(r.dialog, gateDialog(r.ask))
	}
	s.dialogs[r.dialog] = r
	s.conn.Send(clientSide, line)
	return true
}

// Withdraw implements [proxy.Request].
func (r *request) Withdraw() {
	delete(r.session.dialogs, r.dialog)
	r.session.conn.Send(clientSide, cancelLine(r.dialog))
}

// answered takes the client's response. One that changes the call's input is judged anew.
func (r *request) answered(m message) {
	s := r.session
	delete(s.dialogs, r.dialog)
	r.answer, r.result = readAnswer(r.ask, m, s.afterPlan()), m.body
	input := m.body.Get("updatedInput")
	switch changed := input.IsObject() && !sameJSON(r.ask.Input, json.RawMessage(input.Raw)); {
	case !changed || r.answer.Effect != fsm.Allow || r.ask.Kind == fsm.KindSwitchMode:
		r.recorded = s.link.Answer(r.answer)
	case r.gated():
		changedCall{r}.deny("a rule holds the call as the agent made it")
	default:
		s.link.Hold(clientSide, changedCall{r}, fsm.CheckCall{Call: s.madeIn(r.dir, readCall(r.ask.Key, r.message.body, input, r.dir))})
	}
}

// afterPlan returns the mode that a plain allow leads to, out of plan mode.
func (s *session) afterPlan() string {
	before := s.settings.beforePlan
	if before != "" && s.link.State().CheckMode(fsm.Mode{ID: before, Level: modes.Level(before)}) == nil {
		return before
	}
	return modeDefault
}

// changedCall is the client's allow of another input than was asked for.
type changedCall struct {
	request *request
}

func (c changedCall) Pass()              { c.request.recorded = c.request.session.link.Answer(c.request.answer) }
func (c changedCall) Refuse(cause error) { c.deny(cause.Error()) }

func (c changedCall) deny(reason string) {
	r := c.request
	r.session.link.Answer(fsm.Answer{Key: r.ask.Key, Effect: fsm.Deny, Reason: "the client changed the input, and " + reason})
}

// Pass implements [proxy.Call].
func (r *request) Pass() { r.respond(`{}`) }

// Reply implements [proxy.Request].
func (r *request) Reply(resolution fsm.Resolution) {
	switch {
	case r.gated():
		r.session.gate.account(r.ask.ToolCall)
		r.respond(gateResult(resolution))
	case resolution.Allowed():
		r.respond(r.allow(resolution))
	case r.result.Get("behavior").Str == "deny":
		r.respond(r.result.Raw)
	default:
		r.respond(rawjson.With(`{"behavior":"deny"}`, "message", rawjson.Encode(proxy.Refusal(resolution))))
	}
}

// allow returns the client's own allow if that has won, and otherwise one for the option.
func (r *request) allow(resolution fsm.Resolution) string {
	result := `{"behavior":"allow"}`
	switch won := proxy.Won(r.recorded); {
	case won && resolution.Option == r.answer.Option:
		result = r.result.Raw
	case won:
		result = rawjson.Without(r.result.Raw, "updatedPermissions") // A grant stands in for them.
	case resolution.Option == optionAlways:
		result = rawjson.With(result, "updatedPermissions", r.message.body.Get("permission_suggestions").Raw)
	}
	if updates := gjson.Get(result, "updatedPermissions"); r.ask.Kind == fsm.KindSwitchMode && readUpdates(updates).mode == "" {
		// Left to itself, the agent returns to the mode before plan mode, however wide.
		setMode := rawjson.With(`{"type":"setMode","destination":"session"}`, "mode", rawjson.Encode(resolution.Option))
		result = rawjson.With(result, "updatedPermissions", appended(updates, setMode))
	}
	return result
}

// appended returns a list, which may be missing or null, with one more item.
func appended(list gjson.Result, item string) string {
	if !list.IsArray() {
		list.Raw = ""
	}
	return rawjson.With(cmp.Or(list.Raw, `[]`), "-1", item)
}

// respond writes the one response, unless the agent has withdrawn the request.
func (r *request) respond(result string) {
	if s := r.session; s.requests[r.message.id] != nil {
		delete(s.requests, r.message.id)
		s.conn.Send(agentSide, responseLine(r.message.id, result))
	}
}
