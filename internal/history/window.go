package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/projections"
)

// awaiting is the event that an entry of an audit still lacks.
type awaiting int

const (
	resolution awaiting = iota + 1
	release
	// approval is any answer to a request that needs several. No state tells when each came.
	approval
	// use is the resolution of a hook's request, which is followed by what became of it.
	use
)

// window is a page of an audit in the making. The session's current state spares it
// the search for events that have not happened.
type window struct {
	now fsm.State
	// The page holds the requests with numbers past after, through last.
	after, last uint64
	limit       int

	audit   projections.Audit
	bytes   int
	full    bool
	awaited map[string]awaiting
	// version is that of the last event, and idle counts those since one that was awaited.
	version uint64
	idle    int
	// story, if there is one, is that of the first request.
	story *Story
}

func newWindow(now fsm.State, after uint64, limit int) *window {
	w := &window{now: now, after: after, last: after, limit: limit, awaited: map[string]awaiting{}}
	w.full = !w.hasNext()
	return w
}

func (w *window) apply(ctx context.Context, event fsm.Event) error {
	if w.story != nil {
		w.story.apply(permissionID(w.after+1), event)
	}
	w.version = event.Version
	w.idle++
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		if w.full || number(data.ID) <= w.after {
			return nil
		}
		w.add(data.Request)
	case fsm.PermissionApproved:
		w.approve(data)
	case fsm.PermissionResolved:
		w.resolve(data.Resolution)
	case fsm.PermissionReleased:
		w.finish(data.Permission)
	case fsm.AnswerUnused:
		w.finish(data.Permission)
	case fsm.AgentAttached:
		if !data.Continued {
			w.endLink()
		}
	case fsm.AgentDetached:
		w.endLink()
	}
	return w.audit.Apply(ctx, event)
}

func (w *window) add(request fsm.Request) {
	w.last++
	w.idle = 0
	w.bytes += len(request.Title) + len(request.CommandLine())
	w.full = w.last-w.after == uint64(w.limit) || w.bytes >= listing.PageBytes || !w.hasNext()
	switch pending, settled := w.now.Request(request.ID); {
	case settled != nil && request.Hook.Step != "":
		w.awaited[strings.Clone(request.ID)] = use
	case len(pending.Approvals) > 0, settled != nil && request.Needs() > 1:
		w.awaited[strings.Clone(request.ID)] = approval
	case settled != nil:
		w.awaited[strings.Clone(request.ID)] = resolution
	}
}

// approve stops waiting at the newest approval of a request that is still pending.
func (w *window) approve(a fsm.PermissionApproved) {
	pending, _ := w.now.Request(a.Permission)
	if n := len(pending.Approvals); n > 0 && pending.Approvals[n-1].Actor == a.Actor {
		w.finish(a.Permission)
	}
}

func (w *window) resolve(r fsm.Resolution) {
	lacking := w.awaited[r.Permission]
	if lacking == 0 || lacking == release {
		return
	}
	w.finish(r.Permission)
	untold := slices.ContainsFunc(w.now.Undelivered, func(u fsm.Resolution) bool { return u.Permission == r.Permission })
	answered := r.Outcome != fsm.Cancelled && r.Outcome != fsm.Abandoned
	if r.Epoch != 0 && !untold || lacking == use && answered {
		w.awaited[r.Permission] = release
	}
}

func (w *window) finish(permission string) {
	if w.awaited[permission] != 0 {
		delete(w.awaited, permission)
		w.idle = 0
	}
}

// endLink gives up on releases, since only the link that raised a request can send one.
func (w *window) endLink() {
	for permission, lacking := range w.awaited {
		if lacking == release {
			w.finish(permission)
		}
	}
}

// hasNext reports whether the session has a request past the page.
func (w *window) hasNext() bool {
	_, err := w.now.Request(permissionID(w.last + 1))
	return !errors.Is(err, fsm.ErrNoPermission)
}

func (w *window) complete() bool {
	return w.full && len(w.awaited) == 0 || w.version >= w.now.Version
}

// nextAnswer returns the time of the next awaited event, if the state remembers all of them.
func (w *window) nextAnswer() (time.Time, bool) {
	earliest := w.now.Updated
	for permission, lacking := range w.awaited {
		r, remembered := w.now.Resolution(permission)
		if !remembered || lacking != resolution {
			return time.Time{}, false
		}
		if r.Time.Before(earliest) {
			earliest = r.Time
		}
	}
	return earliest, true
}
