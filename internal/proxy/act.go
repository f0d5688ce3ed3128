package proxy

import (
	"context"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/internal/stdio"
	"github.com/turnstile/turnstile/internal/symlinks"
	"github.com/turnstile/turnstile/policy"
)

// CheckCeiling returns why a session's ceiling forbids acts that no request has allowed.
func CheckCeiling(state fsm.State, acts []fsm.Act) error {
	for _, act := range acts {
		if _, err := (fsm.Policy{Ceiling: state.Ceiling()}).CheckAct(act, nil); err != nil {
			return err
		}
	}
	return nil
}

// CheckActs judges acts on a connection that has no session, as a new session on these
// terms would. It records nothing, and waits for the log.
func (t Terms) CheckActs(ctx context.Context, acts []fsm.Act) error {
	namespace, err := t.Host.Namespace(ctx)
	if err != nil {
		return err
	}
	imposed := fsm.Mandate{Freezes: namespace.Freezes}
	if namespace.Policy.Version > 0 {
		rules, err := policy.Parse([]byte(namespace.Policy.Text))
		if err != nil {
			return fmt.Errorf("the namespace's policy cannot be read: %w", err)
		}
		imposed.Ceiling = rules.Ceiling
		imposed.Judge = func(state fsm.State, ask fsm.Ask) fsm.Ruling {
			return mandate.Judge(rules, state, ask, symlinks.Follower())
		}
	}
	env := fsm.Env{Time: time.Now(), Actor: t.actor(stdio.Editor), Mandate: &imposed}
	trial, err := fsm.Decide(fsm.State{}, t.trial(), env)
	if err != nil {
		return err
	}
	for _, act := range acts {
		if _, err := fsm.Decide(trial.State, fsm.CheckRules{Act: act}, env); err != nil {
			return err
		}
	}
	return CheckCeiling(trial.State, acts)
}
