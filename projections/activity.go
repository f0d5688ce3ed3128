package projections

import (
	"context"
	"strconv"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
)

// Activity is what every session's sub-agents have reported. The zero value is
// ready for use.
type Activity struct {
	// Keep limits each session to its newest entries. 0 keeps all, so memory
	// then grows with the log.
	Keep int

	table[[]ActivityEntry]
}

// ActivityEntry is one report of activity.
type ActivityEntry struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	Content string    `json:"content"`
	Thought string    `json:"thought,omitempty"`
}

// Name returns the projection's name.
func (a *Activity) Name() string { return nameWithLimit("activity.2", a.Keep) }

// Apply takes the next event.
func (a *Activity) Apply(_ context.Context, event fsm.Event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch data := event.Data.(type) {
	case fsm.ActivityReported:
		entry := ActivityEntry{Version: event.Version, Time: event.Time, Content: data.Content, Thought: data.Thought}
		a.put(event.Session, keepLast(a.rows[event.Session], entry, a.Keep))
	case fsm.SessionErased:
		delete(a.rows, event.Session)
	}
	return nil
}

// Of returns a session's entries, oldest first.
func (a *Activity) Of(session string) []ActivityEntry {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return append([]ActivityEntry{}, a.rows[session]...)
}

// nameWithLimit keeps apart the checkpoints of projections that keep different amounts.
func nameWithLimit(name string, keep int) string {
	return checkpoint.BuiltIn + name + ".keep" + strconv.Itoa(keep)
}
