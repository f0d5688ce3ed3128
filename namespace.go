package turnstile

import (
	"context"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/internal/parallel"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/policy"
	"github.com/turnstile/turnstile/projections"
)

// stopConcurrency is how many turns a freeze cancels at a time.
const stopConcurrency = 32

// ApplyPolicy makes a file the policy of all sessions, on every host. It takes a second,
// after which no host decides by an older one. A malformed file changes nothing, and gives
// the error of [policy.Parse]. If the file is the policy already, the result has no events.
func (h *Host) ApplyPolicy(ctx context.Context, file []byte, options ...CallOption) (Result, error) {
	return h.Session(fsm.NamespaceID).Do(ctx, fsm.ApplyPolicy{Text: string(file)}, options...)
}

// Freeze stops the sessions that it covers, and those that start later: no allow wins,
// turns are cancelled and prompts are refused. It takes a second, as [Host.ApplyPolicy] does.
func (h *Host) Freeze(ctx context.Context, freeze fsm.Freeze, options ...CallOption) (Result, error) {
	return h.Session(fsm.NamespaceID).Do(ctx, freeze, options...)
}

// Unfreeze ends the freeze of exactly these labels. If there is none, the result has no events.
func (h *Host) Unfreeze(ctx context.Context, labels map[string]string, options ...CallOption) (Result, error) {
	return h.Session(fsm.NamespaceID).Do(ctx, fsm.Unfreeze{Labels: labels}, options...)
}

// Namespace returns the policy and the freezes, which must not be changed. Their history
// is the events of the session [fsm.NamespaceID], and [Session.StateAt] has earlier versions.
func (h *Host) Namespace(ctx context.Context) (fsm.Namespace, error) {
	if err := h.check(fsm.NamespaceID); err != nil {
		return fsm.Namespace{}, err
	}
	at, err := h.states.Current(ctx, fsm.NamespaceID)
	if err != nil {
		return fsm.Namespace{}, fmt.Errorf("read the namespace: %w", err)
	}
	return at.State.Namespace(), nil
}

// changeNamespace commits a change, and waits until no host trusts what it had before.
// One that changes nothing waits too, since an equal one may have come just before it.
func (h *Host) changeNamespace(ctx context.Context, call Call) (Result, error) {
	if apply, ok := call.Command.(fsm.ApplyPolicy); ok {
		parsed, err := policy.Parse([]byte(apply.Text))
		if err != nil {
			return Result{}, err
		}
		call.Command = fsm.ApplyPolicy{Text: parsed.Text()}
	}
	result, err := h.commit(ctx, call)
	if err != nil {
		return result, err
	}
	// The margin is for a clock that runs a little slower than this one.
	if !pause.For(ctx, mandate.Trust+mandate.Trust/100) {
		return result, fmt.Errorf("it is recorded, but whether every host has it: %w (%w)", eventlog.ErrUnknownOutcome, ctx.Err())
	}
	if freeze, ok := call.Command.(fsm.Freeze); ok {
		h.stopTurns(ctx, freeze.Labels)
	}
	return result, nil
}

// stopTurns cancels the turns that no link has. The freeze holds without it, so a session
// that it cannot reach is only reported: its next command cancels its turn.
func (h *Host) stopTurns(ctx context.Context, labels map[string]string) {
	var sessions []string
	for _, phase := range []fsm.Phase{fsm.Running, fsm.RequiresAction} {
		page, err := h.Sessions(ctx, projections.Query{Phase: phase, Labels: labels})
		if err != nil {
			h.config.logger.Warn("a freeze could not list every turn", "error", err)
		}
		for _, session := range page.Items {
			if session.InTurn {
				sessions = append(sessions, session.ID)
			}
		}
	}
	_ = parallel.Each(ctx, stopConcurrency, sessions, func(ctx context.Context, session string) error {
		if err := (ownSender{h}).Send(ctx, session, fsm.Enforce{}); err != nil {
			h.config.logger.Warn("a freeze could not cancel a turn", "error", err)
		}
		return nil
	})
}

// hasUseFor reports false for a command about one of an agent's calls, if the namespace
// would have it neither recorded nor judged. A link then spares the log and the host's hooks.
func (h *Host) hasUseFor(ctx context.Context, command fsm.Command) (bool, error) {
	_, recording := command.(fsm.RecordCall)
	_, checking := command.(fsm.CheckRules)
	if !recording && !checking {
		return true, nil
	}
	namespace, err := h.mandates.Current(ctx)
	if err != nil {
		return false, err
	}
	return recording && namespace.Mandate.RecordCalls || checking && namespace.Mandate.Governs(time.Now()), nil
}

// mandateFor returns the copy of the namespace to decide a session's command by.
func (h *Host) mandateFor(ctx context.Context, state fsm.State) (*mandate.Copy, error) {
	current, err := h.mandates.Current(ctx)
	if err == nil && current.Mandate.Version < state.Imposed.Version && current.Mandate.Alters(state, time.Now()) {
		// Another host is ahead, and what it has imposed must not be undone.
		return h.mandates.Confirm(ctx)
	}
	return current, err
}
