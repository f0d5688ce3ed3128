package history

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

const (
	// firstCommits is what an audit fetches at first, since it cannot know how many it needs.
	firstCommits = 32
	// patience is how many events are read past a page before its late answers are searched for.
	patience = 64
)

// Audit returns up to limit of the requests that follow the first few, as of the
// session's current state. It reads on from the last of them until it has seen each end.
func (r Reader) Audit(ctx context.Context, now *states.Folded, after uint64, limit int) (projections.Page[projections.AuditEntry], error) {
	w := newWindow(now.State, after, limit)
	if err := r.complete(ctx, w, now.Position); err != nil {
		return projections.Page[projections.AuditEntry]{}, err
	}
	page := projections.Page[projections.AuditEntry]{Items: w.audit.Of(r.Session)}
	if w.hasNext() {
		page.Next = strconv.FormatUint(w.last, 10)
	}
	return page, nil
}

// complete finds a window's place, and reads all that it needs.
func (r Reader) complete(ctx context.Context, w *window, end eventlog.Position) (err error) {
	from := &states.Folded{}
	if w.after > 0 && !w.full {
		from = r.search(ctx, from, end, bearingOfRequest(w.after+1, raisedBy(w.now, w.after+1)))
	}
	for err == nil && !w.complete() {
		from, err = r.fill(ctx, w, from, end)
	}
	return err
}

// fill reads into a window until it is complete, or returns a later place to go on from.
func (r Reader) fill(ctx context.Context, w *window, from *states.Folded, end eventlog.Position) (*states.Folded, error) {
	for event, err := range r.eventsUnlessErased(readahead.Expect(ctx, firstCommits), from) {
		if err == nil {
			err = w.apply(ctx, event)
		}
		if err != nil || w.complete() {
			return nil, err
		}
		if w.full && w.idle == patience {
			if moment, known := w.nextAnswer(); known {
				if later := r.search(ctx, from, end, bearingOfTime(moment)); later.State.Version > event.Version {
					return later, nil
				}
			}
		}
	}
	return nil, errBehind
}

// errBehind is met only on a leader that has just been deposed.
var errBehind = fmt.Errorf("%w: the history ends before the session's state", eventlog.ErrUnavailable)

// bearingOfRequest seeks the commit that raises the request with a number, no later than
// a moment.
func bearingOfRequest(sought uint64, latest time.Time) func(eventlog.Commit) bearing {
	return func(commit eventlog.Commit) bearing {
		if commit.Time.After(latest) {
			return late
		}
		// What cannot be decoded tells nothing, and fails the page if it lies on it.
		events, _ := codec.Events(commit, commit.Version-1)
		for _, event := range events {
			if request, ok := event.Data.(fsm.PermissionRequested); ok {
				switch n := number(request.ID); {
				case n < sought:
					return early
				case n > sought:
					return late
				}
				return there
			}
		}
		return unknown
	}
}

// raisedBy returns the earliest time by which a state knows a request to have been raised.
func raisedBy(state fsm.State, n uint64) time.Time {
	if request, err := state.Request(permissionID(n)); err == nil {
		return request.Time
	}
	if resolution, ok := state.Resolution(permissionID(n)); ok {
		return resolution.Time
	}
	return state.Updated
}

// bearingOfTime seeks the last commit before a moment.
func bearingOfTime(moment time.Time) func(eventlog.Commit) bearing {
	return func(commit eventlog.Commit) bearing {
		if commit.Time.Before(moment) {
			return early
		}
		return late
	}
}

// number returns a request's place in its session, from 1.
func number(permission string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimPrefix(permission, "p"), 10, 64)
	return n
}

func permissionID(n uint64) string { return "p" + strconv.FormatUint(n, 10) }
