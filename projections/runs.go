package projections

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// maxRun bounds the events in one message, and those that are read ahead of it.
const maxRun = 64

// entry is an event, or why its data cannot be read, and the place after it.
type entry struct {
	event  fsm.Event
	damage error
	cursor eventlog.Cursor
}

// position is that of the event's commit.
func (e *entry) position() eventlog.Position {
	if e.event.Last {
		return e.cursor.Position()
	}
	return e.cursor.Position() + 1
}

// runs is the log as a Watermill subscriber for one subscription, whose messages
// are runs of events: all that have piled up, so that none is held back. The
// router starts a goroutine for each message, which costs more than an event does.
type runs struct {
	log   eventlog.Log
	after eventlog.Cursor

	running sync.WaitGroup
	// err is what ended the subscription. It is set once Close has returned.
	err error
}

type runKey struct{}

// runOf returns the events of a message, which are valid until it is acked.
func runOf(msg *message.Message) []entry {
	run, _ := msg.Context().Value(runKey{}).([]entry)
	return run
}

// Subscribe delivers until ctx ends or the log cannot go on.
func (s *runs) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	entries, messages := make(chan entry, maxRun), make(chan *message.Message)
	s.running.Go(func() {
		defer close(entries)
		s.err = s.read(ctx, entries)
	})
	s.running.Go(func() {
		defer close(messages)
		deliver(ctx, entries, messages)
	})
	return messages, nil
}

// Close waits for the subscription to end.
func (s *runs) Close() error {
	s.running.Wait()
	return nil
}

func (s *runs) read(ctx context.Context, to chan<- entry) error {
	for stored, err := range eventlog.Follow(ctx, s.log, s.after) {
		if err != nil {
			return err
		}
		next := entry{cursor: stored.Cursor}
		next.event, next.damage = codec.Event(stored)
		select {
		case to <- next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// deliver sends each run after the last was acked. The handler nacks only once ctx
// has ended.
func deliver(ctx context.Context, entries <-chan entry, to chan<- *message.Message) {
	run := make([]entry, 0, maxRun)
	for first := range entries {
		for run = append(run[:0], first); len(run) < maxRun && len(entries) > 0; {
			run = append(run, <-entries)
		}
		msg := message.NewMessage("", nil)
		msg.SetContext(context.WithValue(ctx, runKey{}, run))
		select {
		case to <- msg:
		case <-ctx.Done():
			return
		}
		select {
		case <-msg.Acked():
		case <-ctx.Done():
			return
		}
	}
}
