package view

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/parallel"
	"github.com/turnstile/turnstile/projections"
)

// maxStateReads is how many sessions one page reads at a time.
const maxStateReads = 4

// share is one session's part of a page.
type share struct {
	permissions []string
	// details lacks the requests that have gone since they were listed.
	details map[string]Detail
	damage  *projections.Damage
}

// Pending returns a page of pending requests in detail, with its total. Damaged sessions
// are named in the page, and are no error.
func (r *Reader) Pending(ctx context.Context, query projections.Query, caller Caller) (projections.Page[Detail], error) {
	var page projections.Page[Detail]
	listed, err := r.count(ctx, query)
	if err != nil {
		return page, err
	}
	shares, err := r.readShares(ctx, listed.Items, caller)
	if err != nil {
		return page, fmt.Errorf("list pending requests: %w", err)
	}
	page.Next, page.Total, page.Damaged = listed.Next, listed.Total, listed.Damaged
	for _, request := range listed.Items {
		if detail, ok := shares[request.Session].details[request.ID]; ok {
			page.Items = append(page.Items, detail)
		}
	}
	for _, session := range slices.Sorted(maps.Keys(shares)) {
		if damage := shares[session].damage; damage != nil {
			if err := r.setAside(ctx, &page, query, *damage); err != nil {
				return projections.Page[Detail]{}, err
			}
		}
	}
	return page, nil
}

// count lists a page with its total.
func (r *Reader) count(ctx context.Context, query projections.Query) (projections.Page[fsm.Request], error) {
	query.Count = true
	page, err := r.host.Pending(ctx, query)
	if len(page.Damaged) > 0 {
		return page, nil
	}
	return page, err
}

// setAside names a session whose damage the list has not met, and takes it out of the total.
func (r *Reader) setAside(ctx context.Context, page *projections.Page[Detail], query projections.Query, damage projections.Damage) error {
	query.Session, query.After, query.Limit = damage.Session, "", 1
	own, err := r.count(ctx, query)
	if err != nil {
		return err
	}
	page.Total = new(max(*page.Total-*own.Total, len(page.Items)))
	page.Damaged = append(page.Damaged, damage)
	return nil
}

// readShares reads each session of some requests once.
func (r *Reader) readShares(ctx context.Context, requests []fsm.Request, caller Caller) (map[string]*share, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	rehearsal, err := r.rehearse(ctx, caller)
	if err != nil {
		return nil, err
	}
	shares := map[string]*share{}
	for _, request := range requests {
		if shares[request.Session] == nil {
			shares[request.Session] = &share{details: map[string]Detail{}}
		}
		s := shares[request.Session]
		s.permissions = append(s.permissions, request.ID)
	}
	return shares, parallel.Each(ctx, maxStateReads, slices.Collect(maps.Keys(shares)), func(ctx context.Context, session string) error {
		return r.readShare(ctx, session, shares[session], rehearsal)
	})
}

func (r *Reader) readShare(ctx context.Context, session string, s *share, rehearsal rehearsal) error {
	state, err := r.host.Session(session).State(ctx)
	switch {
	case errors.Is(err, fsm.ErrNoSession):
		return nil
	case errors.Is(err, eventlog.ErrCorrupt):
		s.damage = new(damageOf(session, err))
		return nil
	case err != nil:
		return err
	case !rehearsal.caller.Scope.Covers(state.Labels):
		return nil
	}
	for _, permission := range s.permissions {
		if err := ctx.Err(); err != nil {
			return err
		}
		if request, err := state.Request(permission); err == nil {
			s.details[permission] = rehearsal.detail(state, request)
		}
	}
	return nil
}

func damageOf(session string, err error) projections.Damage {
	if placed, ok := errors.AsType[*eventlog.CorruptError](err); ok {
		return projections.Damage{Session: session, Position: placed.Position, Cause: fmt.Sprint(placed.Cause)}
	}
	return projections.Damage{Session: session, Cause: corruption.Cause(err)}
}
