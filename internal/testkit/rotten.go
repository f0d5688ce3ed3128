package testkit

import (
	"context"
	"errors"
	"iter"

	"github.com/turnstile/turnstile/eventlog"
)

// Rotten returns a log whose followers cannot read the commit at one position.
func Rotten(log eventlog.Log, position eventlog.Position) eventlog.Log {
	return rotten{log, position}
}

type rotten struct {
	eventlog.Log
	position eventlog.Position
}

func (l rotten) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for commit, err := range l.Log.Follow(ctx, after, want) {
			if err == nil && commit.Position == l.position {
				yield(eventlog.Commit{}, &eventlog.CorruptError{Position: l.position, Session: commit.Session, Cause: errors.New("rot")})
				return
			}
			if !yield(commit, err) {
				return
			}
		}
	}
}

// Unreadable returns a log in which every read of one session meets damage.
func Unreadable(log eventlog.Log, session string) eventlog.Log { return unreadable{log, session} }

type unreadable struct {
	eventlog.Log
	session string
}

func (l unreadable) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	if session != l.session {
		return l.Log.Read(ctx, session, after)
	}
	return func(yield func(eventlog.Commit, error) bool) {
		yield(eventlog.Commit{}, &eventlog.CorruptError{Position: after + 1, Session: session, Cause: errors.New("rot")})
	}
}
