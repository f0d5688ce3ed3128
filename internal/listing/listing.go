// Package listing holds what all lists share: their filters, the tokens of their pages,
// and how much a page holds.
package listing

import (
	"encoding/base64"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// PageBytes is the size at which a page takes no further item.
const PageBytes = 1 << 20

// Query is the query of package projections, which converts to it.
type Query struct {
	Session string
	Phase   fsm.Phase
	Labels  map[string]string
	Scope   fsm.Scope
	Search  string
	Kind    fsm.ToolKind
	After   string
	Limit   int
	Count   bool
}

// NeedsSummaries reports whether the filters ask for more than a session's id.
func (q Query) NeedsSummaries() bool {
	return q.Phase != "" || len(q.Labels) > 0 || !q.Scope.IsZero() || q.Search != ""
}

// Matches reports whether a session passes the filters, other than the [Search].
func (q Query) Matches(session fsm.Summary) bool {
	for key, value := range q.Labels {
		if session.Labels[key] != value {
			return false
		}
	}
	return q.Scope.Covers(session.Labels) && (q.Session == "" || q.Session == session.ID) && (q.Phase == "" || q.Phase == session.Phase)
}

// Start checks the query, and returns the sort key that its page begins after.
func (q Query) Start() (string, error) {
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

// Token returns the After of the page that follows a sort key.
func Token(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }
