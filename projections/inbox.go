package projections

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/internal/listing"
)

// Inbox is the pending requests of all sessions, each whole in memory. The zero value
// is ready for use.
type Inbox struct {
	queue inbox.Queue
}

// Name returns the projection's name.
func (*Inbox) Name() string { return checkpoint.BuiltIn + "inbox.3" }

// Apply takes the next event.
func (in *Inbox) Apply(ctx context.Context, event fsm.Event) error { return in.queue.Apply(ctx, event) }

// Checkpoint returns the state.
func (in *Inbox) Checkpoint() ([]byte, error) { return in.queue.Checkpoint() }

// Restore replaces the state with a checkpoint's, or empties it if data is nil.
func (in *Inbox) Restore(data []byte) error { return in.queue.Restore(data) }

// List returns pending requests, oldest first. The inbox knows no labels or phases,
// so a query by those, or a search, needs sessions; otherwise that may be nil.
func (in *Inbox) List(query Query, sessions *Sessions) (Page[fsm.Request], error) {
	page := Page[fsm.Request]{Items: []fsm.Request{}}
	wanted, err := filterOf(query, sessions)
	if err != nil {
		return page, err
	}
	entries, next, err := in.queue.Page(listing.Query(query), math.MaxInt, wanted)
	for _, entry := range entries {
		page.Items = append(page.Items, entry.Clone())
	}
	page.Next, page.Total = next, in.queue.Total(listing.Query(query), wanted)
	return page, err
}

func filterOf(query Query, sessions *Sessions) (func(session string) bool, error) {
	switch {
	case !listing.Query(query).NeedsSummaries():
		return func(string) bool { return true }, nil
	case sessions == nil:
		return nil, fmt.Errorf("%w: a query by labels or phase needs the sessions, and so does a search", eventlog.ErrInvalid)
	}
	return sessions.Filter(query)
}

// Stats returns how many requests are pending, and when the oldest was raised.
func (in *Inbox) Stats() (pending int, oldest time.Time) { return in.queue.Stats() }
