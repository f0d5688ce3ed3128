package mandate

import (
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/internal/symlinks"
	"github.com/turnstile/turnstile/policy"
)

var errLaterRelease = errors.New("a later release has written it; upgrade this host")

// Copy is one version of a namespace, ready to decide by. It never changes.
type Copy struct {
	Mandate fsm.Mandate
	// Redact is the host's own redactor, and then the policy's.
	Redact fsm.Redactor

	at         *states.Folded
	policy     *policy.Policy
	damaged    bool
	superseded chan struct{}
}

// Superseded is closed once the keeper has a later copy.
func (c *Copy) Superseded() <-chan struct{} { return c.superseded }

// copyOf fails closed: a namespace that cannot be understood freezes every session, and
// what was known of its policy still holds. Denials, cancels and a new policy go on working.
func (k *Keeper) copyOf(at *states.Folded, damage error, before *Copy) *Copy {
	namespace := at.State.Namespace()
	c := &Copy{Redact: k.Redact, at: at, policy: before.policy, damaged: damage != nil, superseded: make(chan struct{})}
	c.Mandate = fsm.Mandate{Version: at.State.Version, PolicyVersion: namespace.Policy.Version, Freezes: namespace.Freezes}

	unreadable := damage
	if at.MinWriter > eventlog.Format {
		unreadable = errLaterRelease
	}
	if text := namespace.Policy.Text; namespace.Policy.Version > 0 && (c.policy == nil || c.policy.Text() != text) {
		parsed, err := policy.Parse([]byte(text))
		if err == nil {
			c.policy = parsed
		}
		unreadable = errors.Join(unreadable, err)
	}
	if unreadable != nil {
		k.Logger.Error("the namespace's policy cannot be read, so this host takes every session to be frozen", "error", unreadable)
		c.Mandate.Freezes = []fsm.Frozen{{Reason: fmt.Sprint("the namespace's policy cannot be read: ", unreadable)}}
	}
	if c.policy != nil {
		c.Mandate = withPolicy(c.Mandate, c.policy)
		c.Redact = inTurn(k.Redact, c.Mandate.Redact)
	}
	return c
}

func withPolicy(m fsm.Mandate, p *policy.Policy) fsm.Mandate {
	m.Ceiling, m.Expire, m.RecordCalls = p.Ceiling, p.Expire, p.RecordCalls
	m.Restricts = p.Restricts()
	m.Judge = func(state fsm.State, ask fsm.Ask) fsm.Ruling { return Judge(p, state, ask, symlinks.Follower()) }
	m.Redact = p.Redactor()
	return m
}

func inTurn(first, second fsm.Redactor) fsm.Redactor {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(field, text string) string { return second(field, first(field, text)) }
}
