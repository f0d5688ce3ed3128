// Package projections builds read models from the log.
//
// A [Runner] feeds every event, in the log's order, to each of its projections.
// An event that fails is reported and tried again. It is never skipped, unless
// Watermill middleware in [Config.Middleware] decides so. [Runner.Wait] tells
// when a write has been seen.
//
// The built-in read models are [Sessions] (phase, current mode and model state),
// [Inbox], [Audit] and [Activity]. They are safe to read while they are fed.
package projections

import (
	"context"

	"github.com/turnstile/turnstile/fsm"
)

// Projection is a read model. Unless it is also a [Checkpointer] or a
// [CursorKeeper], it is fed from the start of the log each time that it is run.
type Projection interface {
	// Name identifies the projection in errors, and names its checkpoint. Change
	// it when an old checkpoint would no longer be right.
	Name() string
	// Apply takes the next event. It is never called concurrently. On
	// [fsm.SessionErased] it should drop all that it holds of the session.
	Apply(ctx context.Context, event fsm.Event) error
}

// Checkpointer is a projection that resumes where it left off.
//
// Its checkpoint is stored beside the log. One that keeps its state elsewhere, such
// as in a database, should be a [CursorKeeper]. It can return no data instead, but
// then sees the events since its last checkpoint again after a crash, and is not fed
// the earlier ones if its database is replaced.
type Checkpointer interface {
	Projection
	// Checkpoint returns the state. It is never called during Apply.
	Checkpoint() ([]byte, error)
	// Restore replaces the state with a checkpoint's. Nil data means that the
	// projection starts again from zero.
	Restore(data []byte) error
}
