package projections

import (
	"encoding/base64"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// Query filters and pages a list. The zero Query is the whole list.
type Query struct {
	// Session, Phase and Labels select sessions. All that are set must match.
	Session string
	Phase   fsm.Phase
	Labels  map[string]string

	// After is the Next of the page before. It works on any host.
	After string
	// Limit is the most items on a page, or 0 for no limit.
	Limit int
}

// Page is part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is empty on the last page.
	Next string `json:"next"`
	// Damaged names the sessions that a host's list has left out as unreadable.
	Damaged []Damage `json:"damaged,omitempty"`
}

// matches reports whether a session passes the query's filters.
func (q Query) matches(session fsm.Summary) bool {
	for key, value := range q.Labels {
		if session.Labels[key] != value {
			return false
		}
	}
	return (q.Session == "" || q.Session == session.ID) && (q.Phase == "" || q.Phase == session.Phase)
}

// start returns the sort key that the page begins after.
func (q Query) start() (string, error) {
	switch q.Phase {
	case "", fsm.Idle, fsm.Running, fsm.RequiresAction, fsm.Detached, fsm.Closed:
	default:
		return "", fmt.Errorf("%w: %.80q is not a phase; choose one of idle, running, requires_action, detached, closed",
			eventlog.ErrInvalid, string(q.Phase))
	}
	if q.Limit < 0 {
		return "", fmt.Errorf("%w: the limit %d is negative", eventlog.ErrInvalid, q.Limit)
	}
	key, err := base64.RawURLEncoding.DecodeString(q.After)
	if err != nil {
		return "", fmt.Errorf("%w: %.80q is not the token of a page", eventlog.ErrInvalid, q.After)
	}
	return string(key), nil
}

// add appends an item, or ends the page and reports false if it is full.
func (p *Page[T]) add(item T, limit int, key func(T) string) bool {
	if limit > 0 && len(p.Items) == limit {
		p.Next = base64.RawURLEncoding.EncodeToString([]byte(key(p.Items[limit-1])))
		return false
	}
	p.Items = append(p.Items, item)
	return true
}
