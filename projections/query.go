package projections

import (
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/listing"
)

// Query filters and pages a list. The zero Query is the whole list.
type Query struct {
	// Session, Phase and Labels select sessions. All that are set must match.
	Session string
	Phase   fsm.Phase
	Labels  map[string]string
	// Scope selects as Labels do, and also keeps a page from naming damaged sessions whose
	// last readable labels are outside it.
	Scope fsm.Scope
	// Search is up to 16 words. Each must be part of a session's id, directory or agent,
	// or of one of its labels, in any case. A word such as team=red names a whole label,
	// and team= any with that key.
	Search string
	// Kind selects requests. A list of sessions passes over it.
	Kind fsm.ToolKind

	// After is the Next of the page before. It works on any host.
	After string
	// Limit is the most items on a page, or 0 for no limit.
	Limit int
	// Count asks a list of requests for its Total, which takes a look at each of them.
	Count bool
}

// Page is part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is empty on the last page.
	Next string `json:"next"`
	// Total is the number of items on all pages, if they were counted.
	Total *int `json:"total,omitempty"`
	// Damaged names the sessions that a host's list has left out as unreadable.
	Damaged []Damage `json:"damaged,omitempty"`
}

// start returns the sort key that the page begins after.
func (q Query) start() (string, error) { return listing.Query(q).Start() }

// add appends an item, or ends the page and reports false if it is full.
func (p *Page[T]) add(item T, limit int, key func(T) string) bool {
	if limit > 0 && len(p.Items) == limit {
		p.Next = listing.Token(key(p.Items[limit-1]))
		return false
	}
	p.Items = append(p.Items, item)
	return true
}
