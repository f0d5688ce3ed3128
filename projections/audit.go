package projections

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// Audit is every session's requests in order, with how each one ended. The zero
// value is ready for use.
type Audit struct {
	// Keep limits each session to its newest entries. 0 keeps all, so memory
	// then grows with the log.
	Keep int

	table[[]AuditEntry]
}

// AuditEntry is one request and its end.
type AuditEntry struct {
	ID      string       `json:"id"`
	Title   string       `json:"title"`
	Kind    fsm.ToolKind `json:"kind"`
	Outcome fsm.Outcome  `json:"outcome"`
	Option  string       `json:"option,omitempty"`
	Via     fsm.Via      `json:"via,omitempty"`
	// Actor is who settled the request, as "kind:id".
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
	// InForce is as of the resolution, or of the request while that is pending.
	fsm.InForce
	// Told is what a link told its agent: an option, or "cancelled".
	Told      string    `json:"told,omitempty"`
	Requested time.Time `json:"requested"`
	Resolved  time.Time `json:"resolved,omitzero"`
}

// Name returns the projection's name.
func (a *Audit) Name() string { return nameWithLimit("audit.2", a.Keep) }

// Apply takes the next event.
func (a *Audit) Apply(_ context.Context, event fsm.Event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		entry := AuditEntry{
			ID: data.ID, Title: strings.Clone(data.Title), Kind: data.Kind,
			Outcome: fsm.Pending, InForce: data.InForce, Requested: event.Time,
		}
		entry.intern()
		a.put(event.Session, keepLast(a.rows[event.Session], entry, a.Keep))
	case fsm.PermissionResolved:
		if entry := a.find(event.Session, data.Permission); entry != nil {
			entry.Outcome, entry.Option, entry.Via, entry.Reason = data.Outcome, data.Option, data.Via, data.Reason
			entry.Actor, entry.InForce, entry.Resolved = data.Actor.String(), data.InForce, event.Time
			entry.intern()
		}
	case fsm.PermissionReleased:
		if entry := a.find(event.Session, data.Permission); entry != nil {
			entry.Told = data.Option
			if data.Option == "" {
				entry.Told = string(fsm.Cancelled)
			}
			intern(&entry.Told)
		}
	case fsm.SessionErased:
		delete(a.rows, event.Session)
	}
	return nil
}

// Of returns a session's entries, oldest first.
func (a *Audit) Of(session string) []AuditEntry {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return append([]AuditEntry{}, a.rows[session]...)
}

func (a *Audit) find(session, permission string) *AuditEntry {
	entries := a.rows[session]
	for i := range slices.Backward(entries) {
		if entries[i].ID == permission {
			return &entries[i]
		}
	}
	return nil
}

func (e *AuditEntry) intern() {
	intern(&e.ID, &e.Option, &e.Actor, &e.Reason, &e.Mode, &e.Model,
		(*string)(&e.Kind), (*string)(&e.Outcome), (*string)(&e.Via), (*string)(&e.Level))
}
