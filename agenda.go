package turnstile

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
)

// agenda is the projection that a host sweeps by: the deadlines of pending
// requests, and the live links.
type agenda struct {
	// erased is told of each erased session, so that the cache can drop it.
	erased func(session string)

	mu sync.Mutex
	agendaState
	// earliest is at or before every deadline.
	earliest time.Time
}

type agendaState struct {
	// Deadlines holds the deadline of each request, by session and permission.
	Deadlines map[string]map[string]time.Time `json:"deadlines"`
	Links     map[string]fsm.Link             `json:"links"`
}

func (*agenda) Name() string { return checkpoint.BuiltIn + "agenda.2" }

func (a *agenda) Apply(_ context.Context, event fsm.Event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		a.addDeadline(event.Session, data.ID, data.Deadline)
	case fsm.PermissionResolved:
		if delete(a.Deadlines[event.Session], data.Permission); len(a.Deadlines[event.Session]) == 0 {
			delete(a.Deadlines, event.Session)
		}
	case fsm.AgentAttached:
		a.Links[strings.Clone(event.Session)] = data.Link
	case fsm.AgentDetached, fsm.SessionClosed:
		delete(a.Links, event.Session)
	case fsm.SessionErased:
		delete(a.Links, event.Session)
		delete(a.Deadlines, event.Session)
		a.erased(event.Session)
	}
	return nil
}

func (a *agenda) addDeadline(session, permission string, deadline time.Time) {
	if deadline.IsZero() {
		return
	}
	if a.Deadlines[session] == nil {
		a.Deadlines[strings.Clone(session)] = map[string]time.Time{}
	}
	a.Deadlines[session][strings.Clone(permission)] = deadline
	if deadline.Before(a.earliest) {
		a.earliest = deadline
	}
}

func (a *agenda) Checkpoint() ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return json.Marshal(a.agendaState)
}

func (a *agenda) Restore(data []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.agendaState = agendaState{Deadlines: map[string]map[string]time.Time{}, Links: map[string]fsm.Link{}}
	if a.earliest = (time.Time{}); data == nil {
		return nil
	}
	return json.Unmarshal(data, &a.agendaState)
}

// overdue returns the sessions that have a request past its deadline.
func (a *agenda) overdue(now time.Time) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Before(a.earliest) {
		return nil
	}
	var sessions []string
	a.earliest = now.Add(time.Hour)
	for session, deadlines := range a.Deadlines {
		due := false
		for _, deadline := range deadlines {
			if due = due || !now.Before(deadline); deadline.Before(a.earliest) {
				a.earliest = deadline
			}
		}
		if due {
			sessions = append(sessions, session)
		}
	}
	return sessions
}

// owners returns the lease term of each host that holds a live link.
func (a *agenda) owners() map[string]time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	terms := map[string]time.Duration{}
	for _, link := range a.Links {
		terms[link.Owner] = link.Lease
	}
	return terms
}

// ownedBy returns the epoch of each session that a host holds.
func (a *agenda) ownedBy(owner string) map[string]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	epochs := map[string]uint64{}
	for session, link := range a.Links {
		if link.Owner == owner {
			epochs[session] = link.Epoch
		}
	}
	return epochs
}
