package turnstile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/projections"
)

// Erase deletes all that is stored of the session, and leaves a tombstone that
// keeps its id from being used again. It is final. If it is interrupted, running
// it again finishes the work. It also works on a damaged session.
func (s *Session) Erase(ctx context.Context, options ...CallOption) error {
	return s.send(ctx, fsm.Erase{}, options)
}

// Prune erases the sessions that were closed or detached, and have not changed,
// for longer than an age. It returns their ids, also beside an error.
func (h *Host) Prune(ctx context.Context, age time.Duration, options ...CallOption) ([]string, error) {
	if age < 0 {
		return nil, fmt.Errorf("%w: the age %s is negative", eventlog.ErrInvalid, age)
	}
	page, err := h.Sessions(ctx, projections.Query{})
	var erased []string
	var newest eventlog.Position
	for _, session := range page.Items {
		if session.Phase != fsm.Closed && session.Phase != fsm.Detached || time.Since(session.Updated) < age {
			continue
		}
		// The version spares a session that has been loaded again since the list.
		only := []CallOption{IfVersion(session.Version), func(c *Call) { c.pruning = true }}
		result, failure := h.Session(session.ID).Do(ctx, fsm.Erase{}, append(only, options...)...)
		if failure == nil {
			erased, newest = append(erased, session.ID), result.Position
		} else if !errors.Is(failure, fsm.ErrVersion) {
			err = failure
			break
		}
	}
	if len(erased) > 0 {
		err = errors.Join(err, h.dropCheckpoints(ctx, newest))
	}
	return erased, err
}

func (h *Host) erase(ctx context.Context, call Call) (Result, error) {
	result, err := h.commit(ctx, call)
	if errors.Is(err, eventlog.ErrCorrupt) {
		result, err = h.eraseDamaged(ctx, call)
	}
	if err == nil {
		err = h.log.Purge(ctx, call.Session, result.Position)
	}
	if err == nil {
		// A snapshot never replaces a later one, so no slow host can bring back the text.
		err = h.states.writeSnapshot(ctx, result.head())
	}
	if err == nil && !call.pruning {
		err = h.dropCheckpoints(ctx, result.Position)
	}
	return result, err
}

// eraseDamaged needs only the session's last position, and a version past all others.
func (h *Host) eraseDamaged(ctx context.Context, call Call) (Result, error) {
	at := &head{}
	for done := false; !done; {
		done = true
		for commit, err := range h.log.Read(ctx, call.Session, at.position) {
			if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok && damage.Position > at.position {
				at.position, done = damage.Position, false
				at.state.Version += eventlog.MaxCommitBytes // More than one commit can hold.
				break
			} else if err != nil {
				return Result{}, err
			}
			at.position, at.state.Version = commit.Position, max(at.state.Version, commit.Version+uint64(len(commit.Records))-1)
		}
	}
	at.state.Version = max(at.state.Version, h.states.snapshot(ctx, call.Session).state.Version)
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

// dropCheckpoints deletes every checkpoint that may hold what was erased before a
// position. The host's own are brought up to date first, which spares a rebuild.
func (h *Host) dropCheckpoints(ctx context.Context, erased eventlog.Position) error {
	views := []projections.Projection{&projections.Sessions{}, &projections.Inbox{}, &agenda{erased: h.states.forget}}
	for _, view := range views {
		if h.checkpoints().Has(ctx, view.Name()) {
			// If this fails, the checkpoint is dropped with the others.
			_ = h.refresh(ctx, projections.Config{}, view)
		}
	}
	return h.checkpoints().Drop(ctx, erased)
}

// refresh brings the checkpoints of projections up to the head of the log.
func (h *Host) refresh(ctx context.Context, config projections.Config, views ...projections.Projection) error {
	runner := projections.Start(h.log, config, views...)
	err := runner.Sync(ctx)
	if err == nil {
		err = runner.Checkpoint(ctx)
	}
	return errors.Join(err, runner.Close())
}

func (h *Host) checkpoints() checkpoint.Store {
	return checkpoint.ForProjections(h.log)
}
