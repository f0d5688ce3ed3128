// Package erase deletes what is stored of a session once it has a tombstone, and finds
// the sessions to prune.
//
// Each step can be repeated. One that fails after a tombstone gives an error that
// matches [eventlog.ErrUnknownOutcome], and any later prune finishes the work.
package erase

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
)

// Eraser deletes from a log, its snapshots and its checkpoints.
type Eraser struct {
	Reader pass.Reader
	States *states.Cache
}

// Session deletes all that is stored of a session but its tombstone.
func (e Eraser) Session(ctx context.Context, tombstone *states.Folded) error {
	// Only the history can tell, so this comes before its purge.
	large := e.mayHaveParts(ctx, tombstone)
	if err := e.Purge(ctx, tombstone); err != nil {
		return err
	}
	return e.clean(ctx, checkpoint.Tombstones{tombstone.State.ID: tombstone.Position}, large)
}

// Purge deletes a session's commits before its tombstone, and the text in its snapshot.
func (e Eraser) Purge(ctx context.Context, tombstone *states.Folded) error {
	if err := e.Reader.Log.Purge(ctx, tombstone.State.ID, tombstone.Position); err != nil {
		return unfinished(err)
	}
	if !mayHaveSnapshot(tombstone.State.Version) {
		return nil
	}
	// A snapshot never replaces a later one, so no slow host can bring back the text.
	return unfinished(e.States.WriteSnapshot(ctx, tombstone))
}

// clean takes erased sessions out of every checkpoint, and if asked deletes the parts
// that unfinished writes of snapshots have left.
func (e Eraser) clean(ctx context.Context, erased checkpoint.Tombstones, snapshotParts bool) error {
	err := checkpoint.ForProjections(e.Reader.Log).Erase(ctx, erased, readmodels.Names())
	if err == nil && snapshotParts {
		err = e.States.Snapshots().DropUnusedParts(ctx)
	}
	return unfinished(err)
}

func unfinished(cause error) error {
	if cause == nil {
		return nil
	}
	return unfinishedError{cause}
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
