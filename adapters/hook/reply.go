package hook

import (
	"cmp"
	"encoding/json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/escape"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// output is what a hook prints. Codex takes a field that it does not support in an event
// for a failure of the hook, and then runs the call.
type output struct {
	Decision   string   `json:"decision,omitempty"`
	Reason     string   `json:"reason,omitempty"`
	Continue   *bool    `json:"continue,omitempty"`
	StopReason string   `json:"stopReason,omitempty"`
	Specific   specific `json:"hookSpecificOutput,omitzero"`
}

type specific struct {
	Event          string   `json:"hookEventName"`
	GateDecision   string   `json:"permissionDecision,omitempty"`
	GateReason     string   `json:"permissionDecisionReason,omitempty"`
	RequestOutcome decision `json:"decision,omitzero"`
}

type decision struct {
	Behavior     string          `json:"behavior"`
	Message      string          `json:"message,omitempty"`
	UpdatedInput json.RawMessage `json:"updatedInput,omitempty"`
}

// refusal blocks a call. An event that cannot be told apart is taken for one.
func (e Event) refusal(cause error) []byte {
	e.name = cmp.Or(e.name, eventGate)
	if !e.asks() {
		return nil
	}
	return e.reply(fsm.HookReply{Action: fsm.HookDeny, Reason: "the call is blocked, since it could not be decided: " + cause.Error()})
}

func (e Event) reply(r fsm.HookReply) []byte {
	var out output
	switch r.Action {
	case fsm.HookDeny:
		out = e.deny(denialText(r), r.Stop)
	case fsm.HookAllow:
		out = e.allow()
	}
	if out.Decision == "" && out.Specific.Event == "" {
		return nil
	}
	text, _ := plainjson.Marshal(out) // The input has been checked, and the rest is text.
	return append(text, '\n')
}

// denialText gives the end of a request as a proxy does, by its reason alone. Any other
// refusal, such as a freeze or a failure, says where it comes from.
func denialText(r fsm.HookReply) string {
	if r.Permission != "" && !r.Stop {
		return escape.Text(r.Reason)
	}
	return "Turnstile: " + escape.Text(r.Reason)
}

func (e Event) deny(reason string, stop bool) (out output) {
	switch e.name {
	case eventPrompt:
		return output{Decision: "block", Reason: reason}
	case eventGate:
		out.Specific = specific{Event: e.name, GateDecision: "deny", GateReason: reason}
	case eventRequest:
		out.Specific = specific{Event: e.name, RequestOutcome: decision{Behavior: "deny", Message: reason}}
	}
	if stop && e.Agent == Claude {
		out.Continue, out.StopReason = new(false), reason
	}
	return out
}

// allow says nothing at Codex's gate, where it would skip no prompt.
func (e Event) allow() (out output) {
	switch {
	case e.name == eventRequest:
		out.Specific = specific{Event: e.name, RequestOutcome: decision{Behavior: "allow"}}
		if e.step.Call.Kind == fsm.KindSwitchMode {
			// Claude Code passes over an allow of what it means for a person, unless it has the input.
			out.Specific.RequestOutcome.UpdatedInput = e.step.Call.Input
		}
	case e.name == eventGate && e.Agent == Claude:
		out.Specific = specific{Event: e.name, GateDecision: "allow"}
	}
	return out
}
