package fsm

import "strings"

// A gate is a place where an adapter sees each of an agent's calls before it runs, even
// those that the agent would not ask about.

// CheckCall records nothing. It fails with [ErrMustAsk] if a call at the gate cannot just
// go on: a deny or ask rule, a remembered deny or a freeze covers it, or its turn was cancelled.
// Raised as a request, the call is then refused with the reason, or waits.
type CheckCall struct {
	Call Ask
}

// CheckUngated records nothing. It is for a prompt to an agent that has no gate, and fails
// with [ErrBlocked] while the policy has deny or ask rules.
type CheckUngated struct {
	// Reason says why there is no gate, and how to have one.
	Reason string
}

func (c CheckCall) decide(d *decision) error {
	_, remembered := d.grantFor(Request{Fingerprint: c.Call.fingerprint()}, Deny)
	switch ruling := d.ruling(c.Call); {
	case d.Imposed.Frozen != "":
		return failf(ErrMustAsk, "%s", d.Imposed.Frozen)
	case d.Turn.Cancelled:
		return failf(ErrMustAsk, "the turn was cancelled")
	case remembered:
		return failf(ErrMustAsk, "a remembered deny covers it")
	case ruling.Verdict == VerdictDeny || ruling.Verdict == VerdictAsk:
		return failf(ErrMustAsk, "%s rule %q covers it%s", ruling.Verdict, ruling.Rule, strings.TrimSuffix(": "+ruling.Reason, ": "))
	}
	return nil
}

func (c CheckUngated) decide(d *decision) error {
	if d.mandate().Restricts {
		return failf(ErrBlocked, "the policy has deny or ask rules, which cannot be held for this agent: %s", c.Reason)
	}
	return nil
}
