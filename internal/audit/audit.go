// Package audit reads the requests of all sessions in order, each with its end.
//
// A first pass surveys the log: which sessions are erased or damaged, and which requests
// have no end in it. A second pass queues each request until its end has been read. When
// the queue is full, the oldest one's end is read ahead from its own session. So memory
// grows with the sessions and with what they have pending, and not with their history.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/projections"
)

// Outcomes returns those that a row can have.
func Outcomes() []string {
	return []string{
		string(fsm.Pending), string(fsm.Allowed), string(fsm.Denied), string(fsm.Cancelled),
		string(fsm.Expired), string(fsm.Abandoned), string(projections.Unasked),
	}
}

// DamageError follows the rows of all sound sessions, and names the others.
type DamageError struct {
	error
	Damaged []projections.Damage
}

func (e *DamageError) Unwrap() error { return e.error }

// Rows yields the rows that a query selects. An error ends the sequence.
func Rows(ctx context.Context, reader pass.Reader, query projections.AuditQuery) iter.Seq2[projections.AuditRow, error] {
	return func(yield func(projections.AuditRow, error) bool) {
		if err := selected(ctx, reader, query, func(e *entry) bool { return yield(e.row, nil) }); err != nil {
			yield(projections.AuditRow{}, err)
		}
	}
}

// selected passes on the entries that a query selects, until take returns false.
func selected(ctx context.Context, reader pass.Reader, query projections.AuditQuery, take func(*entry) bool) error {
	search, badSearch := listing.ParseSearch(query.Search)
	if err := cmp.Or(check(query), badSearch); err != nil {
		return err
	}
	s := scan{survey: newSurvey(reader, query.Scope), query: query, emit: func(e *entry) bool {
		if query.Outcome != "" && e.row.Outcome != query.Outcome || query.Search != "" && !found(search, e.row) {
			return true
		}
		return take(e)
	}}
	return s.run(ctx, "audit")
}

func found(search *listing.Search, row projections.AuditRow) bool {
	return search.Matches(nil, append(row.Approvers.List(), row.Session, row.Title, row.Command, row.Actor)...)
}

func check(query projections.AuditQuery) error {
	switch {
	case query.Outcome != "" && !slices.Contains(Outcomes(), string(query.Outcome)):
		return fmt.Errorf("%w: %.80q is no outcome; choose one of %s", eventlog.ErrInvalid, query.Outcome, strings.Join(Outcomes(), ", "))
	case !query.Until.IsZero() && query.Until.Before(query.Since):
		return fmt.Errorf("%w: until (%s) is before since (%s)", eventlog.ErrInvalid, query.Until.Format(time.RFC3339), query.Since.Format(time.RFC3339))
	}
	return nil
}
