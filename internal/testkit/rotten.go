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
