// Package memlog is an [eventlog.Log] in memory, for unit tests.
//
// It keeps commits in their stored form, so it enforces the same limits as the
// durable logs. It starts no goroutine and reads no clock, and so works inside
// [testing/synctest]. Nothing outlives the process.
package memlog

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
)

// Log is an [eventlog.Log] in memory. Make one with [New].
type Log struct {
	id string

	mu       sync.Mutex
	closed   bool
	changed  chan struct{} // closed and replaced on each append; closed for good on Close
	entries  []entry       // the commit at position p is entries[p-1]
	sessions map[string][]eventlog.Position
	values   map[bucketKey]value
	revision uint64
}

var _ eventlog.Log = (*Log)(nil)

// entry is a stored commit. It is zero once the commit is purged.
type entry struct {
	id, session string
	data        []byte
}

// New returns an empty log.
func New() *Log {
	return &Log{
		id:       rand.Text(),
		changed:  make(chan struct{}),
		sessions: map[string][]eventlog.Position{},
		values:   map[bucketKey]value{},
	}
}

// ID implements [eventlog.Log].
func (l *Log) ID() string { return l.id }

// Append implements [eventlog.Log].
func (l *Log) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	data, err := eventlog.Encode(commit)
	if err != nil {
		return 0, err
	}
	if err := l.lock(ctx); err != nil {
		return 0, err
	}
	defer l.mu.Unlock()

	positions := l.sessions[commit.Session]
	if newest(positions) != after {
		if later := past(positions, after); len(later) > 0 && l.entries[later[0]-1].id == commit.ID {
			return later[0], nil
		}
		return 0, fmt.Errorf("append to %q after position %d: %w", commit.Session, after, eventlog.ErrConflict)
	}
	l.entries = append(l.entries, entry{id: commit.ID, session: commit.Session, data: data})
	position := eventlog.Position(len(l.entries))
	l.sessions[commit.Session] = append(positions, position)
	close(l.changed)
	l.changed = make(chan struct{})
	return position, nil
}

// Read implements [eventlog.Log].
func (l *Log) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		positions, err := l.positions(ctx, session, after)
		if err != nil {
			yield(eventlog.Commit{}, err)
			return
		}
		for _, position := range positions {
			stored, err := l.await(ctx, position)
			if err != nil {
				yield(eventlog.Commit{}, err)
				return
			}
			if stored.data != nil && !stored.send(position, yield) {
				return
			}
		}
	}
}

// Follow implements [eventlog.Log].
func (l *Log) Follow(ctx context.Context, after eventlog.Position, want func(session string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for position := after + 1; ; position++ {
			stored, err := l.await(ctx, position)
			if err != nil {
				yield(eventlog.Commit{}, err)
				return
			}
			if stored.data != nil && (want == nil || want(stored.session)) && !stored.send(position, yield) {
				return
			}
		}
	}
}

// Head implements [eventlog.Log].
func (l *Log) Head(ctx context.Context) (eventlog.Position, error) {
	if err := l.lock(ctx); err != nil {
		return 0, err
	}
	defer l.mu.Unlock()
	return eventlog.Position(len(l.entries)), nil
}

// Purge implements [eventlog.Log].
func (l *Log) Purge(ctx context.Context, session string, before eventlog.Position) error {
	if err := eventlog.CheckSession(session); err != nil {
		return err
	}
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer l.mu.Unlock()
	for positions := l.sessions[session]; len(positions) > 1 && positions[0] < before; positions = positions[1:] {
		l.entries[positions[0]-1] = entry{}
		l.sessions[session] = positions[1:]
	}
	return nil
}

// Close implements [eventlog.Log].
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.closed = true
		close(l.changed)
	}
	return nil
}

// lock takes the mutex, unless the call must fail instead.
func (l *Log) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return eventlog.ErrClosed
	}
	return nil
}

func (l *Log) positions(ctx context.Context, session string, after eventlog.Position) ([]eventlog.Position, error) {
	if err := eventlog.CheckSession(session); err != nil {
		return nil, err
	}
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	positions := l.sessions[session]
	if head := newest(positions); head < after {
		return nil, fmt.Errorf("%w: session %q ends at position %d, before %d", eventlog.ErrCorrupt, session, head, after)
	}
	return past(positions, after), nil
}

// await returns the entry at a position, once there is one.
func (l *Log) await(ctx context.Context, position eventlog.Position) (entry, error) {
	for {
		if err := l.lock(ctx); err != nil {
			return entry{}, err
		}
		entries, changed := l.entries, l.changed
		if position <= eventlog.Position(len(entries)) {
			stored := entries[position-1]
			l.mu.Unlock()
			return stored, nil
		}
		l.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// send yields the entry's commit, and reports whether to go on.
func (e entry) send(position eventlog.Position, yield func(eventlog.Commit, error) bool) bool {
	commit, err := eventlog.Decode(e.data)
	if err != nil {
		yield(eventlog.Commit{}, &eventlog.CorruptError{Position: position, Session: e.session, Cause: err})
		return false
	}
	commit.Position = position
	return yield(commit, nil)
}

func newest(positions []eventlog.Position) eventlog.Position {
	if len(positions) == 0 {
		return 0
	}
	return positions[len(positions)-1]
}

func past(positions []eventlog.Position, after eventlog.Position) []eventlog.Position {
	i, _ := slices.BinarySearch(positions, after+1)
	return positions[i:]
}
