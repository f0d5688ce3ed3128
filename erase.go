package turnstile

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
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
		err = h.states.writeSnapshot(ctx, result.head())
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
	end, err := findEnd(ctx, h.log, call.Session)
	if err != nil {
		return Result{}, err
	}
	if end.erased != nil {
		// The damage is a purge that was cut short, and its tombstone stands.
		h.states.keep(end.erased)
		return h.commit(ctx, call)
	}
	if call.pruning {
		// Nothing shows that the session has ended.
		return Result{}, damage
	}
	at := &head{position: end.position}
	at.state.Version = max(end.version, h.states.snapshot(ctx, call.Session).state.Version)
	decision, err := fsm.Decide(at.state, call.Command, h.env(call))
	if err != nil {
		return Result{}, err
	}
	if err := h.states.snapshots.Delete(ctx, call.Session); err != nil {
		return Result{}, err
	}
	h.states.forget(call.Session)
	return h.append(ctx, at, call.Actor, decision)
}

// sessionEnd is where the history of a damaged session ends.
type sessionEnd struct {
	position eventlog.Position
	// version is at or past that of every event.
	version uint64
	// erased is the session's head if its newest commit is a tombstone.
	erased *head
}

// findEnd reads a session to its end, past any damage.
func findEnd(ctx context.Context, log eventlog.Log, session string) (end sessionEnd, err error) {
	for done := false; !done; {
		done = true
		for commit, err := range log.Read(ctx, session, end.position) {
			end.erased = nil
			if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok && damage.Position > end.position {
				end.position, done = damage.Position, false
				end.version += eventlog.MaxCommitBytes // More than one commit can hold.
				break
			} else if err != nil {
				return end, err
			}
			end.position = commit.Position
			end.version = max(end.version, commit.Version+uint64(len(commit.Records))-1)
			if isTombstone(commit) {
				end.erased, _, _ = new(head).follow(commit) // One that cannot be read counts as none.
			}
		}
	}
	return end, nil
}

// dropCheckpoints deletes every checkpoint that may hold what was erased before a
// position. The host's own are brought up to date first, which spares a rebuild.
func (h *Host) dropCheckpoints(ctx context.Context, erased eventlog.Position) error {
	views := []projections.Projection{&projections.Sessions{}, &projections.Inbox{}, &agenda{erased: h.states.forget}}
	for _, view := range views {
		if h.checkpoints().Has(ctx, view.Name()) {
			// If this fails, the checkpoint is dropped with the others.
			_, _ = refresh(ctx, h.log, projections.Config{}, view)
		}
	}
	if err := h.checkpoints().DropRetired(ctx); err != nil {
		return err
	}
	if err := h.checkpoints().Drop(ctx, erased); err != nil {
		return err
	}
	return h.states.snapshots.DropUnusedParts(ctx)
}

// refresh brings the checkpoints of projections up to the head of the log, unless
// there are damaged sessions, which it returns.
func refresh(ctx context.Context, log eventlog.Log, config projections.Config, views ...projections.Projection) ([]projections.Damage, error) {
	config.IsolateDamaged = true
	runner := projections.Start(log, config, views...)
	damaged, err := syncPastErasures(ctx, runner)
	if err == nil {
		err = runner.Checkpoint(ctx)
	}
	return damaged, errors.Join(err, runner.Close())
}

func (h *Host) checkpoints() checkpoint.Store {
	return checkpoint.ForProjections(h.log)
}
