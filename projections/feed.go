package projections

import (
	"context"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/pause"
)

// maxReadAhead bounds the events that are decoded while an earlier one is applied.
const maxReadAhead = 128

// entry is an event, or why its data cannot be read, and the place after it.
type entry struct {
	event  fsm.Event
	damage error
	cursor eventlog.Cursor
}

func decode(stored eventlog.Event) entry {
	event, damage := codec.Event(stored)
	return entry{event: event, damage: damage, cursor: stored.Cursor}
}

// position is that of the event's commit.
func (e *entry) position() eventlog.Position {
	if e.event.Last {
		return e.cursor.Position()
	}
	return e.cursor.Position() + 1
}

func (e *entry) erases() bool {
	_, erased := e.event.Data.(fsm.SessionErased)
	return erased
}

// feedDirectly applies the events past a cursor until the log cannot go on, and
// returns why. It serves a runner without middleware, where nobody would see a message,
// and making and routing one costs more than applying its event does.
func (r *Runner) feedDirectly(ctx context.Context, after eventlog.Cursor) error {
	entries := make(chan entry, maxReadAhead)
	var reader sync.WaitGroup
	var ended error
	reader.Go(func() {
		defer close(entries)
		ended = readAhead(ctx, r.log, after, entries)
	})
	var next entry // One for all events, since it escapes to the heap.
	for next = range entries {
		r.applyUntilDone(ctx, &next)
	}
	reader.Wait()
	return ended
}

func readAhead(ctx context.Context, log eventlog.Log, after eventlog.Cursor, to chan<- entry) error {
	for stored, err := range eventlog.Follow(ctx, log, after) {
		if err != nil {
			return err
		}
		next := decode(stored)
		if len(to) < cap(to) {
			to <- next // There is no other sender, and a select costs several times this.
			continue
		}
		select {
		case to <- next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// applyUntilDone tries an event until it works or the runner stops.
func (r *Runner) applyUntilDone(ctx context.Context, next *entry) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		err := r.try(ctx, next, r.apply)
		if err == nil {
			return
		}
		pause.Backoff(ctx, attempt, firstRetry, lastRetry)
	}
}
