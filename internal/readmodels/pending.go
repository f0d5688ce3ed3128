package readmodels

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/projections"
)

// A host reads the large requests of maxFilling pages at a time, and maxFetches for each.
// More callers wait, and hold nothing meanwhile.
const (
	maxFilling = 4
	maxFetches = 4
)

// Pending lists pending requests, and treats damaged sessions as [Set.Sessions] does.
func (s *Set) Pending(ctx context.Context, query projections.Query) (projections.Page[fsm.Request], error) {
	return retryStopped(func() (page projections.Page[fsm.Request], err error) {
		var sessions *projections.Sessions
		queue, damaged, err := synced(ctx, s, &inbox.Queue{})
		if err == nil && listing.Query(query).NeedsSummaries() {
			var more []projections.Damage
			sessions, more, err = synced(ctx, s, &projections.Sessions{})
			damaged = append(damaged, more...)
		}
		if err != nil {
			return page, fmt.Errorf("list pending requests: %w", err)
		}
		passes, err := filterOf(query, sessions)
		if err != nil {
			return page, err
		}
		entries, next, err := queue.Page(listing.Query(query), listing.PageBytes, unlessDamaged(passes, damaged))
		if err != nil {
			return page, err
		}
		requests, unreadable, err := s.fetch(ctx, entries)
		if err == nil && !query.Scope.IsZero() {
			// The queue has moved on meanwhile, and may hold a request that followed a change of labels.
			sessions, _, err = synced(ctx, s, &projections.Sessions{})
		}
		if err != nil {
			return page, fmt.Errorf("list pending requests: %w", err)
		}
		session := func(r fsm.Request) string { return r.Session }
		page.Items, page.Next = inScope(requests, query.Scope, sessions, session), next
		damaged = append(damaged, unreadable...)
		page.Total = queue.Total(listing.Query(query), unlessDamaged(passes, damaged))
		page = withoutDamaged(page, query, damaged, session)
		page.Damaged = inScope(page.Damaged, query.Scope, sessions, damagedSession)
		return page, corruption.LeftOut("list pending requests", page.Damaged)
	})
}

// filterOf returns the test of a session's id for a query. sessions is nil unless that
// needs summaries.
func filterOf(query projections.Query, sessions *projections.Sessions) (func(string) bool, error) {
	if sessions == nil {
		return func(string) bool { return true }, nil
	}
	return sessions.Filter(query)
}

// unlessDamaged returns a test that damaged sessions fail too.
func unlessDamaged(passes func(string) bool, damaged []projections.Damage) func(string) bool {
	return func(id string) bool {
		return !slices.ContainsFunc(damaged, func(d projections.Damage) bool { return d.Session == id }) && passes(id)
	}
}

// fetch returns the requests of some entries, but for those of sessions that have been
// erased since. It names the sessions in which it has met damage.
func (s *Set) fetch(ctx context.Context, entries []*inbox.Entry) ([]fsm.Request, []projections.Damage, error) {
	if slices.ContainsFunc(entries, func(e *inbox.Entry) bool { return !e.Whole() }) {
		select {
		case s.filling <- struct{}{}:
			defer func() { <-s.filling }()
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	requests, failures := make([]fsm.Request, len(entries)), make([]error, len(entries))
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(maxFetches)
	for i, entry := range entries {
		if entry.Whole() {
			requests[i] = entry.Clone()
			continue
		}
		fetches.Go(func() error {
			requests[i], failures[i] = entry.Fetch(ctx, s.log)
			if errors.Is(failures[i], fsm.ErrErased) || errors.Is(failures[i], eventlog.ErrCorrupt) {
				return nil
			}
			return failures[i]
		})
	}
	if err := fetches.Wait(); err != nil {
		return nil, nil, err
	}
	var damaged []projections.Damage
	for i, err := range failures {
		if errors.Is(err, eventlog.ErrCorrupt) {
			damaged = append(damaged, projections.Damage{Session: entries[i].Session, Position: entries[i].Position, Cause: corruption.Cause(err)})
		}
	}
	return slices.DeleteFunc(requests, func(r fsm.Request) bool { return r.ID == "" }), damaged, nil
}
