package sweep

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/states"
)

// Watchlist is the projection of what a sweep may have to end: the pending requests
// that have a deadline, and the live links.
type Watchlist struct {
	// Cache, if there is one, is made to forget each session that is erased.
	Cache *states.Cache

	mu   sync.Mutex
	open watched
	// byOwner holds the sessions of open.Links by the host that holds them.
	byOwner map[string]map[string]struct{}
	// earliest is at or before every deadline.
	earliest time.Time
}

// watched is what is open.
type watched struct {
	// Deadlines holds the deadline of each request, by session and permission.
	Deadlines map[string]map[string]time.Time
	Links     map[string]fsm.Link
}

// row is what a checkpoint holds of one session, so that an erasure can take it out.
type row struct {
	Deadlines map[string]time.Time `json:"deadlines,omitempty"`
	Link      *fsm.Link            `json:"link,omitempty"`
}

// Name implements [projections.Projection].
func (*Watchlist) Name() string { return checkpoint.BuiltIn + "watchlist.3" }

// Apply implements [projections.Projection].
func (w *Watchlist) Apply(_ context.Context, event fsm.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		w.addDeadline(event.Session, data.ID, data.Deadline)
	case fsm.PermissionResolved:
		delete(w.open.Deadlines[event.Session], data.Permission)
		if len(w.open.Deadlines[event.Session]) == 0 {
			delete(w.open.Deadlines, event.Session)
		}
	case fsm.AgentAttached:
		w.removeLink(event.Session)
		w.addLink(strings.Clone(event.Session), data.Link)
	case fsm.AgentDetached, fsm.SessionClosed:
		w.removeLink(event.Session)
	case fsm.SessionErased:
		w.removeLink(event.Session)
		delete(w.open.Deadlines, event.Session)
		if w.Cache != nil {
			w.Cache.Forget(event.Session)
		}
	}
	return nil
}

func (w *Watchlist) addLink(session string, link fsm.Link) {
	w.open.Links[session] = link
	if w.byOwner[link.Owner] == nil {
		w.byOwner[strings.Clone(link.Owner)] = map[string]struct{}{}
	}
	w.byOwner[link.Owner][session] = struct{}{}
}

func (w *Watchlist) removeLink(session string) {
	owner := w.open.Links[session].Owner
	delete(w.open.Links, session)
	delete(w.byOwner[owner], session)
	if len(w.byOwner[owner]) == 0 {
		delete(w.byOwner, owner)
	}
}

func (w *Watchlist) addDeadline(session, permission string, deadline time.Time) {
	if deadline.IsZero() {
		return
	}
	if w.open.Deadlines[session] == nil {
		w.open.Deadlines[strings.Clone(session)] = map[string]time.Time{}
	}
	w.open.Deadlines[session][strings.Clone(permission)] = deadline
	if deadline.Before(w.earliest) {
		w.earliest = deadline
	}
}

// Checkpoint implements [projections.Checkpointer].
func (w *Watchlist) Checkpoint() ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rows := map[string]row{}
	for session, deadlines := range w.open.Deadlines {
		rows[session] = row{Deadlines: deadlines}
	}
	for session, link := range w.open.Links {
		rows[session] = row{Deadlines: w.open.Deadlines[session], Link: &link}
	}
	return json.Marshal(rows)
}

// Restore implements [projections.Checkpointer].
func (w *Watchlist) Restore(data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = watched{Deadlines: map[string]map[string]time.Time{}, Links: map[string]fsm.Link{}}
	w.byOwner = map[string]map[string]struct{}{}
	w.earliest = time.Time{}
	if data == nil {
		return nil
	}
	var rows map[string]row
	err := json.Unmarshal(data, &rows)
	for session, row := range rows {
		if row.Deadlines != nil {
			w.open.Deadlines[session] = row.Deadlines
		}
		if row.Link != nil {
			w.addLink(session, *row.Link)
		}
	}
	return err
}

// overdue returns the sessions that have a request past its deadline.
func (w *Watchlist) overdue(now time.Time) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Before(w.earliest) {
		return nil
	}
	var sessions []string
	w.earliest = now.Add(time.Hour)
	for session, deadlines := range w.open.Deadlines {
		due := false
		for _, deadline := range deadlines {
			due = due || !now.Before(deadline)
			if deadline.Before(w.earliest) {
				w.earliest = deadline
			}
		}
		if due {
			sessions = append(sessions, session)
		}
	}
	return sessions
}

// owners returns the lease term of each host that holds a live link.
func (w *Watchlist) owners() map[string]time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	terms := map[string]time.Duration{}
	for owner, sessions := range w.byOwner {
		for session := range sessions {
			terms[owner] = w.open.Links[session].Lease
			break // A host has one term.
		}
	}
	return terms
}

// ownedBy returns the epoch of each session that a host holds.
func (w *Watchlist) ownedBy(owner string) map[string]uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	epochs := map[string]uint64{}
	for session := range w.byOwner[owner] {
		epochs[session] = w.open.Links[session].Epoch
	}
	return epochs
}
