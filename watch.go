package turnstile

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/feed"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/internal/states"
)

// A watch reads the log again now and then, less and less often, in case its
// first read came from a leader that had just been deposed.
const (
	firstRecheck = 20 * time.Second
	lastRecheck  = 10 * time.Minute
)

// Watch yields the session's events past a version: history, then live, with no
// gap and no repeat, through any outage. It waits for a session that does not
// exist yet. It ends only with an error: that of ctx, or [fsm.ErrErased] after
// the tombstone. The events share memory with the host, and must not be changed.
func (s *Session) Watch(ctx context.Context, after uint64) iter.Seq2[fsm.Event, error] {
	return func(yield func(fsm.Event, error) bool) {
		from, err := s.notAfter(ctx, after)
		if err != nil {
			yield(fsm.Event{}, s.failed("watch", err))
			return
		}
		for step, err := range s.steps(ctx, nil, from) {
			if err != nil {
				yield(fsm.Event{}, s.failed("watch", err))
				return
			}
			for _, event := range step.events {
				if event.Version > after && !yield(event, nil) {
					return
				}
			}
		}
	}
}

// States yields the session's state now, and again after each commit. It waits
// and ends as [Session.Watch] does, and its states must not be changed either.
func (s *Session) States(ctx context.Context) iter.Seq2[fsm.State, error] {
	return func(yield func(fsm.State, error) bool) {
		var from *states.Folded
		err := retry(ctx, func() (err error) {
			err = s.host.check(s.id)
			if err == nil {
				from, err = s.host.states.Current(ctx, s.id)
			}
			return err
		})
		if err != nil {
			yield(fsm.State{}, s.failed("watch", err))
			return
		}
		if from.State.CheckExists() == nil && !yield(from.State, nil) {
			return
		}
		for step, err := range s.steps(ctx, nil, from) {
			if err != nil {
				yield(fsm.State{}, s.failed("watch", err))
			} else if !step.at.State.Erased && !yield(step.at.State, nil) {
				return
			}
		}
	}
}

func (h *Host) watch(ctx context.Context, session string) (*feed.Watcher, error) {
	if err := h.check(session); err != nil {
		return nil, err
	}
	return h.feed.Watch(ctx, session)
}

// step is one commit: its events, and the state that they lead to.
type step struct {
	at     *states.Folded
	events []fsm.Event
}

// steps yields each commit after a state, and ends with an error. A caller that
// has been watching since before it got the state passes its watcher.
func (s *Session) steps(ctx context.Context, w *feed.Watcher, from *states.Folded) iter.Seq2[step, error] {
	return func(yield func(step, error) bool) {
		ctx, cancel := s.host.bind(ctx)
		defer cancel()
		f := follower{session: s, at: from, yield: yield}
		if w == nil {
			f.err = retry(ctx, func() (err error) {
				w, err = s.host.watch(ctx, s.id)
				return err
			})
			if f.err == nil {
				defer w.Stop()
				f.read(ctx)
			}
		}
		f.run(ctx, w)
		if ctx.Err() != nil {
			f.err = context.Cause(ctx)
		}
		if !f.stopped {
			yield(step{}, f.err)
		}
	}
}

// follower takes commits from the feed while they follow each other, and reads
// the log whenever they do not.
type follower struct {
	session *Session
	at      *states.Folded
	yield   func(step, error) bool
	stopped bool // by the caller
	err     error
}

func (f *follower) run(ctx context.Context, w *feed.Watcher) {
	wait := firstRecheck + rand.N(firstRecheck)
	recheck := time.NewTimer(wait)
	defer recheck.Stop()
	for f.going() {
		select {
		case commit := <-w.Commits():
			if commit.Version == f.at.State.Version+1 {
				f.take(*commit)
			} else if commit.Position > f.at.Position {
				f.read(ctx)
			}
		case <-w.Alerts():
			f.err = retry(ctx, func() error { return w.Resume(ctx) })
			if f.err == nil {
				f.read(ctx)
			}
		case <-recheck.C:
			f.read(ctx)
			wait = min(4*wait, lastRecheck)
			recheck.Reset(wait)
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) going() bool {
	if f.err == nil && f.at.State.Erased {
		f.err = fsm.ErrErased
	}
	return f.err == nil && !f.stopped
}

func (f *follower) read(ctx context.Context) {
	err := retry(ctx, func() error {
		for commit, err := range f.session.host.log.Read(ctx, f.session.id, f.at.Position) {
			if err != nil {
				return err
			}
			f.take(commit)
			if !f.going() {
				break
			}
		}
		return nil
	})
	if err != nil {
		f.err = err
	}
}

func (f *follower) take(commit eventlog.Commit) {
	next, events, err := f.at.Follow(commit)
	f.err = err
	if err != nil {
		return
	}
	// Whoever watches a session is likely to answer it next.
	f.session.host.states.Keep(next)
	f.at = next
	f.stopped = !f.yield(step{next, events}, nil)
}

func retry(ctx context.Context, call func() error) error {
	return pause.Retry(ctx, eventlog.Transient, call)
}
