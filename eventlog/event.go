package eventlog

import (
	"context"
	"encoding/json"
	"iter"
	"time"
)

// Event is one record with its commit's envelope.
type Event struct {
	Session string          `json:"session"`
	Version uint64          `json:"version"`
	Type    string          `json:"type"`
	Time    time.Time       `json:"time"`
	Actor   Actor           `json:"actor"`
	Trace   string          `json:"trace,omitempty"`
	Data    json.RawMessage `json:"data"`

	// Commit is the id of the event's commit, and Last marks its last event.
	Commit string `json:"-"`
	Last   bool   `json:"-"`
	// Meta is the commit's note. Only its last event has it.
	Meta json.RawMessage `json:"-"`
	// Cursor is the place just after the event. [Follow] sets it.
	Cursor Cursor `json:"-"`
}

// Event returns the commit's i-th event, counting from 0.
func (c Commit) Event(i int) Event {
	record := c.Records[i]
	e := Event{
		Session: c.Session, Version: c.Version + uint64(i), Type: record.Type, Time: c.Time,
		Actor: c.Actor, Trace: c.Trace, Data: record.Data, Commit: c.ID,
	}
	if record.Actor != (Actor{}) {
		e.Actor = record.Actor
	}
	if i == len(c.Records)-1 {
		e.Last, e.Meta = true, c.Meta
	}
	return e
}

// Follow yields every event past a cursor, in order, and then waits for more.
// It ends as [Log.Follow] does.
func Follow(ctx context.Context, log Log, after Cursor) iter.Seq2[Event, error] {
	return follow(ctx, log, after, nil)
}

func follow(ctx context.Context, log Log, after Cursor, want func(session string) bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := after.Check(log); err != nil {
			yield(Event{}, err)
			return
		}
		id := log.ID()
		for commit, err := range log.Follow(ctx, after.Position(), want) {
			if err != nil {
				yield(Event{}, err)
				return
			}
			first := 0
			if commit.Position == after.position {
				first = after.read
			}
			for i := first; i < len(commit.Records); i++ {
				event := commit.Event(i)
				event.Cursor = Cursor{log: id, position: commit.Position, read: (i + 1) % len(commit.Records)}
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}
