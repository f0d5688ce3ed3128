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
	"github.com/turnstile/turnstile/projections"
)

// Eraser deletes from a log, its snapshots and its checkpoints.
type Eraser struct {
	Reader pass.Reader
	States *states.Cache
}

// Purge deletes a session's commits before its tombstone, and the text in its snapshot.
func (e Eraser) Purge(ctx context.Context, session string, tombstone *states.Folded) error {
	if err := e.Reader.Log.Purge(ctx, session, tombstone.Position); err != nil {
		return unfinished(err)
	}
	// A snapshot never replaces a later one, so no slow host can bring back the text.
	return unfinished(e.States.WriteSnapshot(ctx, tombstone))
}

// DropCheckpoints deletes every checkpoint that may hold what was erased before a
// position. The host's own are brought up to date first, which spares a rebuild.
func (e Eraser) DropCheckpoints(ctx context.Context, erased eventlog.Position) error {
	checkpoints := checkpoint.ForProjections(e.Reader.Log)
	for _, model := range readmodels.BuiltIn(e.States) {
		if checkpoints.Has(ctx, model.Name()) {
			// If this fails, the checkpoint is dropped with the others.
			_, _ = readmodels.Refresh(ctx, e.Reader.Log, projections.Config{}, model)
		}
	}
	if err := checkpoints.DropRetired(ctx); err != nil {
		return unfinished(err)
	}
	if err := checkpoints.Drop(ctx, erased); err != nil {
		return unfinished(err)
	}
	return unfinished(e.States.Snapshots().DropUnusedParts(ctx))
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
