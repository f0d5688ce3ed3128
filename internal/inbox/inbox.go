// Package inbox keeps the pending requests of all sessions, oldest first.
//
// Of a large request it keeps only where the log has it, so that neither its memory nor
// its checkpoint grows with what agents ask. A [Queue] is safe to read while it is fed.
package inbox

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/goccy/go-json"
	"github.com/tidwall/btree"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
)

// maxWholeBytes is the size up to which a request stays in memory. That covers most
// commands, so a usual list reads nothing from the log.
const maxWholeBytes = 4 << 10

// Entry is a pending request. It never changes.
type Entry struct {
	// Request has only its id, session, kind, time and approvals unless it is whole.
	fsm.Request
	// Position is that of the commit which holds the rest, and Bytes the size of it all.
	Position eventlog.Position `json:"position,omitempty"`
	Bytes    int               `json:"bytes,omitempty"`
}

// Whole reports whether the entry holds all of its request.
func (e *Entry) Whole() bool { return e.Position == 0 }

func (e *Entry) size() int { return max(e.Bytes, codec.RequestBytes(&e.Request)) }

// age is a key that sorts by time, and then by id, so that p9 precedes p10.
func (e *Entry) age() string {
	key := binary.BigEndian.AppendUint64(nil, uint64(e.Time.UnixNano()))
	return string(append(key, byte(len(e.ID)))) + e.ID + e.Session
}

// Queue is a projection. The zero value is ready for use.
type Queue struct {
	// Before, if it is set, is shown each event before the queue takes it.
	Before func(fsm.Event)

	mu        sync.RWMutex
	bySession map[string][]*Entry
	byAge     btree.Map[string, *Entry]
}

// Name returns the projection's name.
func (*Queue) Name() string { return checkpoint.BuiltIn + "queue.2" }

// Apply takes the next event, and keeps a request whole for want of its position.
func (q *Queue) Apply(_ context.Context, event fsm.Event) error {
	q.ApplyAt(event, 0)
	return nil
}

// ApplyAt takes the next event with the position of its commit. A runner prefers it.
func (q *Queue) ApplyAt(event fsm.Event, position eventlog.Position) {
	if q.Before != nil {
		q.Before(event)
	}
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		entry := entryOf(data.Request, position)
		q.mu.Lock()
		defer q.mu.Unlock()
		q.add(event.Session, entry)
	case fsm.PermissionApproved:
		q.approve(event.Session, data)
	case fsm.PermissionResolved:
		q.remove(event.Session, func(e *Entry) bool { return e.ID == data.Permission })
	case fsm.SessionErased:
		q.remove(event.Session, func(*Entry) bool { return true })
	}
}

func entryOf(r fsm.Request, position eventlog.Position) *Entry {
	size := codec.RequestBytes(&r)
	if size <= maxWholeBytes || position == 0 {
		return &Entry{Request: r}
	}
	// A decoded string would keep the whole request in memory.
	summary := fsm.Request{ID: strings.Clone(r.ID), Session: strings.Clone(r.Session), Kind: fsm.ToolKind(strings.Clone(string(r.Kind))), Time: r.Time}
	return &Entry{Request: summary, Position: position, Bytes: size}
}

// add needs the lock.
func (q *Queue) add(session string, entry *Entry) {
	if q.bySession == nil {
		q.bySession = map[string][]*Entry{}
	}
	q.bySession[strings.Clone(session)] = append(q.bySession[session], entry)
	q.byAge.Set(entry.age(), entry)
}

func (q *Queue) approve(session string, approved fsm.PermissionApproved) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, entry := range q.bySession[session] {
		if entry.ID == approved.Permission {
			next := *entry
			next.Request = entry.Approved(approved.Approval)
			q.bySession[session][i] = &next
			q.byAge.Set(next.age(), &next)
		}
	}
}

func (q *Queue) remove(session string, ended func(*Entry) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	open := q.bySession[session]
	for _, entry := range open {
		if ended(entry) {
			q.byAge.Delete(entry.age())
		}
	}
	open = slices.DeleteFunc(open, ended)
	if len(open) == 0 {
		delete(q.bySession, session)
	} else {
		q.bySession[strings.Clone(session)] = open
	}
}

// Find returns the entry of a pending request, or nil.
func (q *Queue) Find(session, permission string) *Entry {
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, entry := range q.bySession[session] {
		if entry.ID == permission {
			return entry
		}
	}
	return nil
}

// Stats returns how many requests are pending, and when the oldest was raised.
func (q *Queue) Stats() (pending int, oldest time.Time) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if _, first, ok := q.byAge.Min(); ok {
		oldest = first.Time
	}
	return q.byAge.Len(), oldest
}

// Checkpoint returns the state.
func (q *Queue) Checkpoint() ([]byte, error) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if len(q.bySession) == 0 {
		return []byte("{}"), nil
	}
	return json.MarshalWithOption(q.bySession, json.UnorderedMap(), json.DisableHTMLEscape())
}

// Restore replaces the state with a checkpoint's, or empties it if data is nil.
func (q *Queue) Restore(data []byte) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bySession = nil
	q.byAge.Clear()
	if data == nil {
		return nil
	}
	var saved map[string][]*Entry
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	for session, open := range saved {
		for _, entry := range open {
			if entry == nil {
				return errors.New("the checkpoint has an empty entry")
			}
			q.add(session, entry)
		}
	}
	return nil
}
