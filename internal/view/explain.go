package view

import (
	"cmp"
	"encoding/json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/policy"
)

// verdictNone is how [fsm.VerdictNone] is spelt for people and in JSON.
const verdictNone fsm.Verdict = "none"

// Explanation is what a policy makes of a call. A verdict that no rule gives is "none".
type Explanation struct {
	policy.Explanation
	// WaitsFor is what the request would wait for, if it would have approvers.
	WaitsFor string `json:"waitsFor,omitempty"`
}

// Explain returns the ruling that a host would give a request for a call, and its grounds.
// A command without a kind is one to execute.
func Explain(p *policy.Policy, call policy.Call) Explanation {
	ask := fsm.Ask{Kind: cmp.Or(call.Kind, fsm.KindOther), Tool: call.Tool, Paths: call.Paths}
	if call.Command != "" {
		ask.Kind = cmp.Or(call.Kind, fsm.KindExecute)
		ask.Input, _ = json.Marshal(map[string]string{"command": call.Command}) // A text always has a JSON form.
	}
	call.Kind = ask.Kind
	session := fsm.State{Summary: fsm.Summary{Labels: call.Labels}, Cwd: call.Cwd}
	ruling := mandate.Judge(p, session, ask, call.FollowSymlinks)

	e := p.Explain(call)
	if e.Verdict != ruling.Verdict {
		e.Parts = []policy.Part{{Text: call.Command, Why: "only a call of the kind execute is allowed by its command"}}
	}
	request := fsm.Request{Kind: ask.Kind, Options: []fsm.Option{{Kind: fsm.AllowOnce}}, Demands: ruling.Demands}
	if ruling.Verdict == fsm.VerdictAllow && !request.RuleMayAllow() {
		ruling = fsm.Ruling{}
		e.Parts = []policy.Part{{Text: string(ask.Kind), Why: "no rule can allow a call of this kind"}}
	}
	e.Ruling = ruling
	e.Verdict = cmp.Or(e.Verdict, verdictNone)
	for i := range e.Parts {
		e.Parts[i].Verdict = cmp.Or(e.Parts[i].Verdict, verdictNone)
	}
	return Explanation{e, request.WaitsFor()}
}
