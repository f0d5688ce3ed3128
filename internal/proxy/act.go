package proxy

import (
	"context"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/internal/stdio"
)

// CheckCeiling returns why a session's ceiling forbids acts that no request has allowed.
func CheckCeiling(state fsm.State, acts []fsm.Act) error {
	var none fsm.Allowances
	for _, act := range acts {
		if _, err := none.UseForAct(act, state); err != nil {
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
	imposed, err := mandate.Of(namespace)
	if err != nil {
		return err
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
