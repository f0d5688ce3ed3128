package turnstile

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Erase deletes all that is stored of the session, and leaves a tombstone that
// keeps its id from being used again. It is final, and also works on a damaged
// session.
//
// An error after the tombstone matches [eventlog.ErrUnknownOutcome]. Erasing the
// session again then finishes the work, and so does any [Host.Prune].
func (s *Session) Erase(ctx context.Context, options ...CallOption) error {
	return s.send(ctx, fsm.Erase{}, options)
}

// unfinishedError is a failure that follows a tombstone.
type unfinishedError struct{ cause error }

func (e unfinishedError) Error() string {
	return fmt.Sprintf("the erasure is recorded, but some of the data is still stored: %v; erase or prune again to finish", e.cause)
}

// Is hides the kinds of the cause that say that nothing was written.
func (e unfinishedError) Is(target error) bool {
	if target == eventlog.ErrUnavailable || target == eventlog.ErrConflict {
		return false
	}
	return target == eventlog.ErrUnknownOutcome || errors.Is(e.cause, target)
}

func (h *Host) erase(ctx context.Context, call Call) (Result, error) {
	result, err := h.commit(ctx, call)
	if errors.Is(err, eventlog.ErrCorrupt) {
		result, err = h.eraseDamaged(ctx, call, err)
	}
	if err != nil {
		return result, err
	}
	err = h.log.Purge(ctx, call.Session, result.Position)
	if err == nil {
		// A snapshot never replaces a later one, so no slow host can bring back the text.
		err = h.states.WriteSnapshot(ctx, result.folded())
	}
	if err == nil && !call.pruning {
		err = h.dropCheckpoints(ctx, result.Position)
	}
	if err != nil {
		return result, unfinishedError{err}
	}
	return result, nil
}

// eraseDamaged needs only the session's last position, and a version past all others.
func (h *Host) eraseDamaged(ctx context.Context, call Call, damage error) (Result, error) {
	end, err := states.FindEnd(ctx, h.log, call.Session)
	if err != nil {
		return Result{}, err
	}
	if end.Erased != nil {
		// The damage is a purge that was cut short, and its tombstone stands.
		h.states.Keep(end.Erased)
		return h.commit(ctx, call)
	}
	if call.pruning {
		// Nothing shows that the session has ended.
		return Result{}, damage
	}
	at := &states.Folded{Position: end.Position}
	at.State.Version = max(end.Version, h.states.Snapshot(ctx, call.Session).State.Version)
	decision, err := fsm.Decide(at.State, call.Command, h.env(call))
	if err != nil {
		return Result{}, err
	}
	if err := h.states.Snapshots().Delete(ctx, call.Session); err != nil {
		return Result{}, err
	}
	h.states.Forget(call.Session)
	return h.append(ctx, at, call.Actor, decision)
}

// dropCheckpoints deletes every checkpoint that may hold what was erased before a
// position. The host's own are brought up to date first, which spares a rebuild.
func (h *Host) dropCheckpoints(ctx context.Context, erased eventlog.Position) error {
	views := readmodels.BuiltIn(h.states)
	for _, view := range views {
		if h.checkpoints().Has(ctx, view.Name()) {
			// If this fails, the checkpoint is dropped with the others.
			_, _ = readmodels.Refresh(ctx, h.log, projections.Config{}, view)
		}
	}
	if err := h.checkpoints().DropRetired(ctx); err != nil {
		return err
	}
	if err := h.checkpoints().Drop(ctx, erased); err != nil {
		return err
	}
	return h.states.Snapshots().DropUnusedParts(ctx)
}

func (h *Host) checkpoints() checkpoint.Store {
	return checkpoint.ForProjections(h.log)
}
