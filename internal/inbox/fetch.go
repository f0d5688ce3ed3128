package inbox

import (
	"context"
	"errors"
	"slices"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/internal/states"
)

var errLost = errors.New("the commit of a pending request is missing")

// Fetch reads the request of an entry that is not whole. One that has been settled since
// is still in the log. For one that has been erased the error is [fsm.ErrErased].
func (e *Entry) Fetch(ctx context.Context, log eventlog.Log) (fsm.Request, error) {
	request, err := e.read(readahead.Probe(ctx), log)
	if errors.Is(err, errLost) {
		// Only a full read waits for a leader that is behind.
		return e.read(ctx, log)
	}
	return request, err
}

func (e *Entry) read(ctx context.Context, log eventlog.Log) (fsm.Request, error) {
	for commit, err := range log.Read(ctx, e.Session, e.Position-1) {
		if err != nil {
			return fsm.Request{}, err
		}
		if commit.Position != e.Position {
			return fsm.Request{}, e.whyGone(ctx, log)
		}
		events, err := codec.Events(commit, commit.Version-1)
		if err != nil {
			return fsm.Request{}, err
		}
		for _, event := range events {
			if raised, ok := event.Data.(fsm.PermissionRequested); ok && raised.ID == e.ID {
				raised.Approvals = slices.Clone(e.Approvals)
				return raised.Request, nil
			}
		}
		break
	}
	return fsm.Request{}, e.lost()
}

// whyGone tells a purge from a loss. Only a tombstone comes before a purge.
func (e *Entry) whyGone(ctx context.Context, log eventlog.Log) error {
	for commit, err := range log.Read(ctx, e.Session, e.Position) {
		if err != nil {
			return err
		}
		if states.IsTombstone(commit) {
			return fsm.ErrErased
		}
	}
	return e.lost()
}

func (e *Entry) lost() error {
	return &eventlog.CorruptError{Session: e.Session, Position: e.Position, Cause: errLost}
}
