package readmodels

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/projections"
)

// synced returns the host's projection of a type once it has seen every write so
// far, and the sessions that it has set aside. Each runner feeds a projection of its
// own, so a rebuild never empties one under a reader.
func synced[V projections.Projection](ctx context.Context, s *Set, empty V) (V, []projections.Damage, error) {
	running, err := s.run(empty)
	if err == nil && s.outlived(ctx, running.runner.Damaged()) {
		_ = running.runner.Close() // It writes no checkpoint beside damage.
		running, err = s.run(empty)
	}
	if err != nil {
		return empty, nil, err
	}
	damaged, err := syncPastErasures(ctx, running.runner)
	return running.model.(V), damaged, err
}

// outlived reports whether some damage that names no session is gone from the log. No
// tombstone can clear that from a runner.
func (s *Set) outlived(ctx context.Context, damaged []projections.Damage) bool {
	i := slices.IndexFunc(damaged, func(d projections.Damage) bool { return d.Session == "" })
	if i < 0 {
		return false
	}
	// A follower would wait out an outage, which a list reports.
	if _, err := s.log.Head(ctx); err != nil {
		return false
	}
	for _, err := range s.log.Follow(ctx, damaged[i].Position-1, nil) {
		return err == nil
	}
	return false
}

// retryStopped lists again if the list's runner was stopped under it, as a rebuild
// does. On a closed host the next try fails with [lifetime.ErrClosed].
func retryStopped[T any](list func() (projections.Page[T], error)) (projections.Page[T], error) {
	for {
		if page, err := list(); !errors.Is(err, projections.ErrStopped) {
			return page, err
		}
	}
}

// Sessions lists sessions. If some are damaged, it returns the others beside an error.
func (s *Set) Sessions(ctx context.Context, query projections.Query) (projections.Page[fsm.Summary], error) {
	return retryStopped(func() (page projections.Page[fsm.Summary], err error) {
		sessions, damaged, err := synced(ctx, s, &projections.Sessions{})
		if err != nil {
			return page, fmt.Errorf("list sessions: %w", err)
		}
		page, err = sessions.List(query)
		if err != nil {
			return page, err
		}
		page = withoutDamaged(page, query, damaged, func(summary fsm.Summary) string { return summary.ID })
		page.Damaged = inScope(page.Damaged, query.Scope, sessions, damagedSession)
		return page, corruption.LeftOut("list sessions", page.Damaged)
	})
}

// inScope returns the items whose sessions are in a scope, as far as those can be read.
func inScope[T any](items []T, scope fsm.Scope, sessions *projections.Sessions, session func(T) string) []T {
	if scope.IsZero() {
		return items
	}
	return slices.DeleteFunc(items, func(item T) bool {
		summary, _ := sessions.Get(session(item))
		return !scope.Covers(summary.Labels)
	})
}

func damagedSession(d projections.Damage) string { return d.Session }

// withoutDamaged moves damaged sessions from a page's items to its Damaged. Their
// phases and labels are unknown, so only a query for another session rules them out.
func withoutDamaged[T any](page projections.Page[T], query projections.Query, damaged []projections.Damage, session func(T) string) projections.Page[T] {
	named := map[string]bool{}
	for _, damage := range damaged {
		if !named[damage.Session] && (query.Session == "" || damage.Session == "" || damage.Session == query.Session) {
			named[damage.Session] = true
			page.Damaged = append(page.Damaged, damage)
		}
	}
	page.Items = slices.DeleteFunc(page.Items, func(item T) bool { return named[session(item)] })
	return page
}
