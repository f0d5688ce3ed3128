package projections

import (
	"cmp"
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
	// Told is what a link or a hook told its agent: an option, or "cancelled".
	Told      string    `json:"told,omitempty"`
	Requested time.Time `json:"requested"`
	Resolved  time.Time `json:"resolved,omitzero"`

	// Command is that of [fsm.Request.CommandLine].
	Command string `json:"command,omitempty"`
	// Approvers are all who answered with an allow, in order, however the request ended.
	Approvers Actors `json:"approvers,omitempty"`
	// PolicyVersion is that of the policy whose rule decided.
	PolicyVersion uint64 `json:"policyVersion,omitempty"`
	// Delivered says whether the agent was told this outcome. An allow that was not delivered ran nothing.
	Delivered Delivery `json:"delivered,omitzero"`
}

// Name returns the projection's name.
func (a *Audit) Name() string { return nameWithLimit("audit.2", a.Keep) }

// Apply takes the next event.
func (a *Audit) Apply(_ context.Context, event fsm.Event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		var entry AuditEntry
		entry.Apply(event)
		a.put(event.Session, keepLast(a.rows[event.Session], entry, a.Keep))
	case fsm.PermissionApproved:
		a.update(data.Permission, event)
	case fsm.PermissionResolved:
		a.update(data.Permission, event)
	case fsm.PermissionReleased:
		a.update(data.Permission, event)
	case fsm.AnswerUnused:
		a.update(data.Permission, event)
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

func (a *Audit) update(permission string, event fsm.Event) {
	entries := a.rows[event.Session]
	for i := range slices.Backward(entries) {
		if entries[i].ID == permission {
			entries[i].Apply(event)
			return
		}
	}
}

// Apply takes the next event about the entry's request, or that of a recorded call.
func (e *AuditEntry) Apply(event fsm.Event) {
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		*e = AuditEntry{ID: data.ID, Kind: data.Kind, Outcome: fsm.Pending, InForce: data.InForce, Requested: event.Time}
		e.describe(data.Title, data.CommandLine())
		if data.Epoch != 0 || data.Hook.Step != "" {
			e.Delivered = Undelivered
		}
	case fsm.CallRecorded:
		*e = AuditEntry{Kind: data.Kind, Outcome: Unasked, InForce: data.InForce, Requested: event.Time}
		e.describe(data.Title, data.Command)
	case fsm.PermissionApproved:
		e.Approvers = e.Approvers.with(data.Actor)
	case fsm.PermissionResolved:
		e.Outcome, e.Option, e.Via, e.Reason = data.Outcome, data.Option, data.Via, data.Reason
		e.Actor, e.InForce, e.Resolved, e.PolicyVersion = data.Actor.String(), data.InForce, event.Time, data.PolicyVersion
		if data.Allowed() && data.Via == fsm.ViaAnswer {
			e.Approvers = e.Approvers.with(data.Actor)
		}
		if data.Epoch == 0 && !data.Allowed() {
			e.Delivered = DeliveryUnknown // A hook passes on a refusal before that is on record.
		}
	case fsm.PermissionReleased:
		e.Told = cmp.Or(data.Option, string(fsm.Cancelled))
		if e.Outcome != fsm.Allowed || data.Option == e.Option {
			e.Delivered = Delivered
		}
	case fsm.AnswerUnused:
		e.Outcome, e.Option, e.Via, e.Reason = fsm.Cancelled, "", fsm.ViaCancel, data.Reason
		e.Actor, e.PolicyVersion, e.Delivered = event.Actor.String(), 0, Undelivered
	}
	intern(&e.ID, &e.Option, &e.Actor, &e.Reason, &e.Mode, &e.Model, &e.Told,
		(*string)(&e.Kind), (*string)(&e.Outcome), (*string)(&e.Via), (*string)(&e.Level), (*string)(&e.Approvers))
}

// describe keeps one copy of a command that the title holds too, as most do.
func (e *AuditEntry) describe(title, command string) {
	e.Title = strings.Clone(title)
	if i := strings.Index(e.Title, command); i >= 0 {
		e.Command = e.Title[i : i+len(command)]
	} else {
		e.Command = strings.Clone(command)
	}
}
