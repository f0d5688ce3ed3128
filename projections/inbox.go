package projections

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
)

// Inbox is the pending requests of all sessions. The zero value is ready for use.
type Inbox struct {
	table[[]*fsm.Request]
}

// Name returns the projection's name.
func (*Inbox) Name() string { return checkpoint.BuiltIn + "inbox.2" }

// Apply takes the next event.
func (in *Inbox) Apply(_ context.Context, event fsm.Event) error {
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		in.change(event.Session, func(open []*fsm.Request) []*fsm.Request { return append(open, new(data.Request)) })
	case fsm.PermissionResolved:
		in.change(event.Session, func(open []*fsm.Request) []*fsm.Request {
			return slices.DeleteFunc(open, func(r *fsm.Request) bool { return r.ID == data.Permission })
		})
	case fsm.SessionErased:
		in.change(event.Session, func([]*fsm.Request) []*fsm.Request { return nil })
	}
	return nil
}

func (in *Inbox) change(session string, edit func([]*fsm.Request) []*fsm.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if open := edit(in.rows[session]); len(open) > 0 {
		in.put(session, open)
	} else {
		delete(in.rows, session)
	}
}

// List returns pending requests, oldest first. The inbox knows no labels or
// phases, so a query by those needs sessions; otherwise that may be nil.
func (in *Inbox) List(query Query, sessions *Sessions) (Page[fsm.Request], error) {
	page := Page[fsm.Request]{Items: []fsm.Request{}}
	after, err := query.start()
	if err != nil {
		return page, err
	}
	if sessions == nil && (query.Phase != "" || len(query.Labels) > 0) {
		return page, fmt.Errorf("%w: a query by labels or phase needs the sessions", eventlog.ErrInvalid)
	}
	type item struct {
		key     string
		request *fsm.Request
	}
	var items []item
	in.each(func(request *fsm.Request) {
		session := fsm.Summary{ID: request.Session}
		if sessions != nil {
			session, _ = sessions.Get(request.Session)
		}
		if query.matches(session) {
			if key := age(*request); key > after {
				items = append(items, item{key, request})
			}
		}
	})
	slices.SortFunc(items, func(a, b item) int { return strings.Compare(a.key, b.key) })
	for _, item := range items {
		if !page.add(item.request.Clone(), query.Limit, age) {
			break
		}
	}
	return page, nil
}

// Stats returns how many requests are pending, and when the oldest was raised.
func (in *Inbox) Stats() (pending int, oldest time.Time) {
	in.each(func(request *fsm.Request) {
		pending++
		if pending == 1 || request.Time.Before(oldest) {
			oldest = request.Time
		}
	})
	return pending, oldest
}

func (in *Inbox) each(visit func(*fsm.Request)) {
	in.mu.RLock()
	defer in.mu.RUnlock()
	for _, open := range in.rows {
		for _, request := range open {
			visit(request)
		}
	}
}

// age is a key that sorts by time, and then by id, so that p9 precedes p10.
func age(r fsm.Request) string {
	key := binary.BigEndian.AppendUint64(nil, uint64(r.Time.UnixNano()))
	return string(append(key, byte(len(r.ID)))) + r.ID + r.Session
}
