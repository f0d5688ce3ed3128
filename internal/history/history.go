// Package history reads a session's events, its audit and the story of one request from any
// depth, without reading what lies before.
//
// It needs no index. Versions, times and the numbers of requests all grow with
// positions, and a log reads from any position, so a search finds the place.
package history

import (
	"context"
	"iter"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/states"
)

// near is a number of events that are read sooner than they are searched.
const near = 16

// Reader reads the history of one session.
type Reader struct {
	Log     eventlog.Log
	Session string
}

// Events yields the events after a state, up to the newest.
func (r Reader) Events(ctx context.Context, from *states.Folded) iter.Seq2[fsm.Event, error] {
	return func(yield func(fsm.Event, error) bool) {
		version := from.State.Version
		for commit, err := range r.Log.Read(ctx, r.Session, from.Position) {
			var events []fsm.Event
			if err == nil {
				events, err = codec.Events(commit, version)
			}
			if err != nil {
				yield(fsm.Event{}, err)
				return
			}
			for _, event := range events {
				version = event.Version
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

// eventsUnlessErased yields [fsm.ErrErased] in place of a tombstone.
func (r Reader) eventsUnlessErased(ctx context.Context, from *states.Folded) iter.Seq2[fsm.Event, error] {
	return func(yield func(fsm.Event, error) bool) {
		for event, err := range r.Events(ctx, from) {
			if _, erased := event.Data.(fsm.SessionErased); erased {
				err = fsm.ErrErased
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// NotAfter returns a place from which to read the events past a version. It starts
// from a state that is not past it, and stays there if that is near.
func (r Reader) NotAfter(ctx context.Context, from *states.Folded, version uint64) *states.Folded {
	if version-from.State.Version <= near {
		return from
	}
	head, err := r.Log.Head(ctx)
	if err != nil {
		return from // The read that follows reports it, or waits.
	}
	return r.search(ctx, from, head, func(commit eventlog.Commit) bearing {
		switch before := commit.Version - 1; {
		case before > version:
			return late
		case before+uint64(len(commit.Records)) < version:
			return early
		}
		return there
	})
}
