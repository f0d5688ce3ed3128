package turnstile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/feed"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/internal/states"
)

// Ask raises a permission request and waits until any host answers it, or it
// expires. A denial is a resolution, not an error: run the tool only if
// [fsm.Resolution.Allowed]. If ctx ends first, the request is cancelled. Under
// [InEpoch] it releases what it returns, so an owner that was replaced gets no allow.
func (s *Session) Ask(ctx context.Context, ask fsm.Ask, options ...CallOption) (fsm.Resolution, error) {
	call := s.call(ask, options)
	// The key finds the request even if ctx ends before its id is known.
	ask.Key = cmp.Or(ask.Key, call.key, codec.NewID())

	// Watching first saves reading the log for an answer that came in between.
	watcher, err := s.host.watch(ctx, s.id)
	if err != nil {
		return fsm.Resolution{}, s.failed("ask", err)
	}
	defer watcher.Stop()
	var resolution fsm.Resolution
	result, err := s.Do(ctx, ask, options...)
	if err == nil {
		resolution, err = s.await(ctx, watcher, result.folded(), result.Permission)
		if err == nil {
			err = s.release(ctx, resolution, call.epoch)
		}
		if err == nil {
			return resolution, nil
		}
		err = s.failed("ask", err)
	} else if !errors.Is(err, eventlog.ErrUnknownOutcome) {
		return resolution, err
	}
	// If this fails too, the request's deadline ends it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	withdraw := fsm.Cancel{Key: ask.Key, Reason: "the caller stopped waiting"}
	withdrawn, _ := s.Do(ctx, withdraw, s.host.ownAccord(), InEpoch(call.epoch))
	_ = s.release(ctx, fsm.Resolution{Permission: cmp.Or(result.Permission, withdrawn.Permission)}, call.epoch)
	return fsm.Resolution{}, err
}

// release records what a link's agent is told, which frees the request's key. Only
// an allow depends on it.
func (s *Session) release(ctx context.Context, resolution fsm.Resolution, epoch uint64) error {
	if epoch == 0 {
		return nil
	}
	release := fsm.Release{Permission: resolution.Permission, Option: resolution.Option}
	if _, err := s.Do(ctx, release, s.host.ownAccord(), InEpoch(epoch), Trace(resolution.Trace)); resolution.Allowed() {
		return err
	}
	return nil
}

// Await waits until a request is settled, and leaves it open if ctx ends first.
func (s *Session) Await(ctx context.Context, permission string) (fsm.Resolution, error) {
	watcher, err := s.host.watch(ctx, s.id)
	if err != nil {
		return fsm.Resolution{}, s.failed("await", err)
	}
	defer watcher.Stop()
	at, err := s.current(ctx)
	if err != nil {
		return fsm.Resolution{}, s.failed("await", err)
	}
	resolution, err := s.await(ctx, watcher, at, permission)
	return resolution, s.failed("await", err)
}

func (s *Session) await(ctx context.Context, watcher *feed.Watcher, at *states.Folded, permission string) (fsm.Resolution, error) {
	request, err := at.State.Request(permission)
	if err != nil {
		return s.resolutionIn(ctx, err)
	}
	if !request.Deadline.IsZero() {
		// The wait must end on time even if no host sweeps.
		timer := time.AfterFunc(time.Until(request.Deadline), func() {
			s.host.spawn(func(ctx context.Context) { s.expire(ctx, request) })
		})
		defer timer.Stop()
	}
	for step, err := range s.steps(ctx, watcher, at) {
		if err != nil {
			return fsm.Resolution{}, err
		}
		for _, event := range step.events {
			if resolved, ok := event.Data.(fsm.PermissionResolved); ok && resolved.Permission == permission {
				return resolved.Resolution, nil
			}
		}
	}
	return fsm.Resolution{}, ErrClosed
}

// expire keeps trying until a request has expired.
func (s *Session) expire(ctx context.Context, request fsm.Request) {
	for attempt := 0; ; attempt++ {
		result, err := s.Do(ctx, fsm.Expire{}, s.host.ownAccord())
		_, settled := result.State.Request(request.ID)
		if err == nil && settled != nil || err != nil && !eventlog.Transient(err) || !pause.Backoff(ctx, attempt, time.Millisecond, time.Second) {
			return
		}
	}
}

// resolutionIn returns the resolution that an error speaks of, from the log if it
// is too old for the state.
func (s *Session) resolutionIn(ctx context.Context, cause error) (fsm.Resolution, error) {
	settled, ok := errors.AsType[*fsm.SettledError](cause)
	if !ok {
		return fsm.Resolution{}, cause
	}
	if settled.Resolution.Outcome != "" {
		return settled.Resolution, nil
	}
	for event, err := range s.Events(ctx, 0) {
		if err != nil {
			return fsm.Resolution{}, err
		}
		if resolved, ok := event.Data.(fsm.PermissionResolved); ok && resolved.Permission == settled.Resolution.Permission {
			return resolved.Resolution, nil
		}
	}
	return fsm.Resolution{}, fmt.Errorf("%w: request %q has no resolution", eventlog.ErrCorrupt, settled.Resolution.Permission)
}

// explainLoss makes sure that a losing answer is told a resolution that is on
// record: an expiry may not be yet, and an old resolution has left the state.
func (h *Host) explainLoss(ctx context.Context, session string, cause error) error {
	settled, ok := errors.AsType[*fsm.SettledError](cause)
	if !ok {
		return cause
	}
	s := h.Session(session)
	// One commit may not hold all that is overdue.
	for again := settled.Resolution.Outcome == fsm.Expired; again; {
		result, err := s.Do(ctx, fsm.Expire{}, h.ownAccord())
		if err != nil {
			return err
		}
		_, recorded := result.State.Request(settled.Resolution.Permission)
		cause, again = cmp.Or(recorded, cause), recorded == nil && len(result.Events) > 0
	}
	resolution, err := s.resolutionIn(ctx, cause)
	if err != nil {
		return errors.Join(cause, err)
	}
	return &fsm.SettledError{Resolution: resolution}
}
