// Package pass reads a whole log once, and counts what was read.
//
// A pass covers every write that finished before it began, while others go on
// writing. It can go on past damage, and it ends when its host closes.
package pass

import (
	"context"
	"errors"
	"iter"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/lifetime"
)

// Reader makes passes over a log.
type Reader struct {
	Log  eventlog.Log
	Life *lifetime.Lifetime
}

// Commits yields the log's commits past a position, through the newest one when
// it began. If its caller goes on after an [*eventlog.CorruptError], so does it.
func (r Reader) Commits(ctx context.Context, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		ctx, cancel := r.Life.Bind(ctx)
		defer cancel()
		head, err := r.Log.Head(ctx)
		for err == nil && after < head {
			for commit, failure := range r.Log.Follow(ctx, after, nil) {
				if damage, ok := errors.AsType[*eventlog.CorruptError](failure); ok && damage.Position > after {
					commit.Position = damage.Position
				} else if failure != nil {
					err = failure
					break
				}
				after = commit.Position
				if !yield(commit, failure) || after >= head {
					return
				}
			}
		}
		if err != nil && errors.Is(context.Cause(ctx), lifetime.ErrClosed) {
			err = lifetime.ErrClosed
		}
		if err != nil {
			yield(eventlog.Commit{}, err)
		}
	}
}

// Count is how much a pass has been through. It converts to turnstile.Progress.
type Count struct {
	Sessions int
	Commits  int
	Events   int
	// Added is how many of the events were appended to the log.
	Added int
	// Erased is how many of the sessions were left out, since the log has erased them.
	Erased int
}

// Tally keeps the count of one pass. It is not safe for concurrent use.
type Tally struct {
	Count Count
	// Report, if there is one, is called after each commit.
	Report func(Count)
}

// Sessions counts the ids of a map. That of the namespace's own events is no session's.
func Sessions[T any](byID map[string]T) int {
	if _, ok := byID[fsm.NamespaceID]; ok {
		return len(byID) - 1
	}
	return len(byID)
}

// Commit counts a commit's events, and takes the number of sessions so far.
func (t *Tally) Commit(events, sessions int) {
	t.Count.Commits++
	t.Count.Events += events
	t.Count.Sessions = sessions
	if t.Report != nil {
		t.Report(t.Count)
	}
}
