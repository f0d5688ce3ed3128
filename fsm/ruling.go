package fsm

import (
	"cmp"
	"strings"
)

// Verdict is what a [Rule] makes of a request.
type Verdict string

// The verdicts of a [Rule].
const (
	VerdictNone  Verdict = ""      // leave it to grants and automatic answers
	VerdictAllow Verdict = "allow" // allow once, if the request offers that
	VerdictDeny  Verdict = "deny"
	VerdictAsk   Verdict = "ask" // leave it to a person
)

const reasonMark = ": "

// Because returns the verdict with a reason, for a [Rule] to return. It is stored with
// the resolution. The result no longer equals the plain verdict.
func (v Verdict) Because(reason string) Verdict {
	plain, _ := v.split()
	return plain + Verdict(reasonMark+reason)
}

func (v Verdict) split() (plain Verdict, reason string) {
	text, reason, _ := strings.Cut(string(v), reasonMark)
	return Verdict(text), reason
}

// Rule judges a request, uncut and unredacted, ahead of the automatic answers.
// The ceiling, a freeze, remembered denies and the policy's deny and ask rules still
// bind it. It may be called more than once for a request, and must not change its arguments.
type Rule func(State, Ask) Verdict

// Ruling is what the rules of a namespace's policy make of a call.
type Ruling struct {
	Verdict Verdict `json:"verdict"`
	// Rule names the rule that decided, and Reason is the one that it gives.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Demands holds those of every ask rule that matches, if the verdict is to ask.
	Demands []Demand `json:"demands,omitempty"`
}

// Demand is what an ask rule requires of the answers to a request.
type Demand struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason,omitempty"`
	// Approvals is how many different actors must allow it. Zero counts as one.
	Approvals int `json:"approvals,omitempty"`
	// Approvers are patterns for the actors who may answer, as KIND:ID, in which * is
	// any text and ? any character. Without them, anybody may.
	Approvers []string `json:"approvers,omitempty"`
	// NotOwner refuses an allow from whomever the agent works for.
	NotOwner bool `json:"notOwner,omitempty"`
}

func (d *decision) ruling(ask Ask) Ruling {
	if judge := d.mandate().Judge; judge != nil && !d.observing {
		return judge(d.State, ask)
	}
	return Ruling{}
}

// RuleMayAllow reports whether a policy's rule can allow the request. None allows a switch
// of mode, a choice among answers, what is meant for a person, or a title that may be cut.
func (r Request) RuleMayAllow() bool {
	_, notJustOnce := r.allowOnce()
	cut := r.Vague && r.Command != ""
	return r.Kind != KindSwitchMode && notJustOnce == nil && !r.ForPerson && !cut
}

// applyPolicy settles a new request if something other than a person decides it.
func (d *decision) applyPolicy(ask Ask, request Request, ruling Ruling) {
	verdict, end := d.judge(ask, request, ruling)
	end.actor = cmp.Or(end.actor, byPolicy(string(end.via)))
	switch verdict {
	case VerdictDeny:
		end.on, end.option = onDeny, request.rejection()
		d.settle(request, end)
	case VerdictAllow:
		if option, err := request.allowOnce(); err == nil && d.checkAllow(option) == nil {
			end.on, end.option = onAllow, option
			d.settle(request, end)
		}
	}
}

// judge returns the verdict of the first that has one, and on what grounds.
func (d *decision) judge(ask Ask, request Request, ruling Ruling) (Verdict, ending) {
	byRule := ending{via: ViaRule, actor: byPolicy(ruling.Rule), reason: ruling.Reason, policyVersion: d.mandate().PolicyVersion}
	denied, remembersDeny := d.grantFor(request, Deny)
	switch {
	case remembersDeny && !ask.Provisional:
		return VerdictDeny, ending{via: ViaGrant, grant: denied.ID}
	case ruling.Verdict == VerdictDeny:
		return VerdictDeny, byRule
	case d.Imposed.Frozen != "":
		return VerdictDeny, ending{via: ViaFreeze, reason: d.Imposed.Frozen}
	}
	if d.env.Rule != nil {
		verdict, reason := d.env.Rule(d.State, ask).split()
		if yields := verdict == VerdictAllow && ruling.Verdict == VerdictAsk; verdict != VerdictNone && !yields {
			return verdict, ending{via: ViaRule, reason: d.env.Redact.text("reason", reason, MaxNameBytes)}
		}
	}
	if ask.Provisional {
		return VerdictAsk, ending{}
	}
	byLevel := d.automatic(ask)
	allowed, remembersAllow := d.grantFor(request, Allow)
	switch {
	case byLevel == VerdictDeny:
	case ruling.Verdict == VerdictAsk:
		return VerdictAsk, ending{}
	case remembersAllow:
		return VerdictAllow, ending{via: ViaGrant, grant: allowed.ID}
	case ruling.Verdict == VerdictAllow && request.RuleMayAllow():
		return VerdictAllow, byRule
	}
	return byLevel, ending{via: ViaLevel}
}
