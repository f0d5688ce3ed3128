package claude

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// gateMatcher is the proxy's entry among the PreToolUse hooks. Its timeout of 20 days is
// near the longest that the agent can wait.
const gateMatcher = `{"timeout":1728000,"onFailure":"block"}`

// maxRunning bounds the calls that have passed the gate and have no result yet.
const maxRunning = 256

// gate is the hook that the agent calls before each tool. It is answered here, and never
// with "ask", which another of the user's hooks could answer.
type gate struct {
	callback string
	// absent says why the agent does not call it.
	absent string
	// cwd is the directory that the agent was last seen in.
	cwd string
	// running holds the calls without a result. One that has a request on record has only
	// its id and its directory.
	running []fsm.Ask
}

// addTo returns an initialize control with the gate among its hooks.
func (g *gate) addTo(initialize string) string {
	matcher := rawjson.With(gateMatcher, "hookCallbackIds", rawjson.Encode([]string{g.callback}))
	if !gjson.Get(initialize, "hooks").IsObject() {
		initialize = rawjson.With(initialize, "hooks", `{}`)
	}
	return rawjson.With(initialize, "hooks.PreToolUse", appended(gjson.Get(initialize, "hooks.PreToolUse"), matcher))
}

// initialized takes the response to the first initialize.
func (g *gate) initialized(m message) {
	if m.refusal != "" || m.body.Get("hooks_applied").Type == gjson.False {
		g.absent = cmp.Or(g.absent, "the agent did not take the proxy's hook: "+cmp.Or(m.refusal, "hooks are switched off"))
	}
}

// account notes that a call has a request, so that it is not recorded as unasked.
func (g *gate) account(toolCall string) {
	if i := g.find(toolCall); i >= 0 {
		g.running[i] = fsm.Ask{ToolCall: toolCall, Dir: g.running[i].Dir}
	}
}

func (g *gate) find(toolCall string) int {
	return slices.IndexFunc(g.running, func(call fsm.Ask) bool { return call.ToolCall == toolCall })
}

// dirOf returns the directory of a call, which a request does not name.
func (g *gate) dirOf(toolCall string) string {
	if i := g.find(toolCall); i >= 0 {
		return g.running[i].Dir
	}
	return g.cwd
}

// madeIn gives a command its directory. Other calls have whole paths. The session's own goes
// unsaid, as it does for a hook, so that a grant covers the call whichever way it comes in.
func (s *session) madeIn(dir string, call fsm.Ask) fsm.Ask {
	if dir = filepath.Clean(dir); dir != s.launch.cwd && call.Kind == fsm.KindExecute {
		call.Dir = dir
	}
	return call
}

// screen takes a call at the gate.
func (s *session) screen(m message) {
	use := m.body.Get("input")
	s.gate.cwd = cmp.Or(rawjson.Text(use.Get("cwd")), s.gate.cwd)
	r := &request{session: s, message: m, ask: s.madeIn(s.gate.cwd, readCall(m.id, use, use.Get("tool_input"), s.gate.cwd))}
	s.requests[m.id] = r
	if r.ask.Tool == toolcall.ClaudeQuestion {
		r.Pass()
		return
	}
	running := r.ask
	running.Content, running.Dir = nil, s.gate.cwd
	s.gate.running = append(s.gate.running[max(0, len(s.gate.running)+1-maxRunning):], running)
	s.link.Screen(r.ask, r)
}

// screenClient takes a control with which the client has the agent read a file or call an
// MCP server's tool. No hook sees it, and nobody can be asked about it.
func (s *session) screenClient(m message) {
	var check fsm.Command = fsm.CheckRules{Act: fsm.Act{Path: toolcall.InDir(s.gate.cwd, rawjson.Text(m.body.Get("path"))), Read: true}}
	if m.subtype == controlServerTool {
		input := json.RawMessage(cmp.Or(m.body.Get("arguments").Raw, `{}`))
		check = fsm.CheckCall{Call: toolcall.Claude(rawjson.Text(m.body.Get("tool")), input, s.gate.cwd)}
	}
	s.link.Hold(clientSide, clientCall{s.conn, m}, check)
}

// clientCall is such a control while it is judged.
type clientCall struct {
	conn    *proxy.Conn
	message message
}

func (c clientCall) Pass()              { c.conn.Send(agentSide, c.message.raw) }
func (c clientCall) Refuse(cause error) { c.conn.Send(clientSide, errorLine(c.message.id, cause)) }

// finishCalls takes a message with the results of calls.
func (s *session) finishCalls(m message) {
	for _, part := range m.body.Get("message.content").Array() {
		i := s.gate.find(part.Get("tool_use_id").Str)
		if i < 0 {
			continue
		}
		call := s.gate.running[i]
		s.gate.running = slices.Delete(s.gate.running, i, i+1)
		if call.Tool != "" {
			s.link.Note(fsm.RecordCall{Call: call, Failed: part.Get("is_error").Bool()})
		}
	}
}

// gateDialog returns the can_use_tool that puts a call at the gate to the client.
func gateDialog(call fsm.Ask) string {
	return rawjson.Encode(struct {
		Subtype  string          `json:"subtype"`
		Tool     string          `json:"tool_name"`
		Input    json.RawMessage `json:"input"`
		ToolCall string          `json:"tool_use_id"`
		Agent    string          `json:"agent_id,omitempty"`
		Reason   string          `json:"decision_reason"`
		Cause    string          `json:"decision_reason_type"`
	}{controlPermission, call.Tool, call.Input, call.ToolCall, call.Origin, "A rule of Turnstile's policy asks about this call.", "hook"})
}

// gateResult has no objection to an allowed call. The agent's own rules may still refuse it.
func gateResult(resolution fsm.Resolution) string {
	if resolution.Allowed() {
		return `{}`
	}
	const denial = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny"}}`
	return rawjson.With(denial, "hookSpecificOutput.permissionDecisionReason", rawjson.Encode(proxy.Refusal(resolution)))
}
