package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	// openingPatience is how long a stream's status waits for the log.
	openingPatience = 3 * time.Second
	// bookmarkAfter is how many events a stream passes over before it says how far it is,
	// so that a reader who resumes does not have them all read again.
	bookmarkAfter = 1000
)

// resumeFrom prefers the header, which a reconnecting client adds to its first URL.
func (x *exchange) resumeFrom() string {
	return cmp.Or(x.r.Header.Get("Last-Event-ID"), x.query("after"))
}

// locator finds where a stream starts, and returns that id and the events after it.
type locator func(context.Context, *exchange) (start string, read source, err error)

// follow serves a stream that can be resumed. While the log is out of reach it opens the
// stream and waits, since an EventSource gives up for good on any status but 200.
func (h *Handler) follow(locate locator) func(context.Context, *exchange) error {
	return func(ctx context.Context, x *exchange) error {
		if err := x.hold(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, openingPatience)
		defer cancel()
		start, read, err := locate(ctx, x)
		switch {
		case err == nil:
			return h.stream(x, x.bookmarkOfNow(start), nil, read)
		case !eventlog.Transient(err) && !errors.Is(err, eventlog.ErrClosed) && !errors.Is(err, turnstile.ErrClosed):
			return err
		}
		return h.stream(x, "", nil, func(ctx context.Context, send func(frame) bool) {
			err := pause.Retry(ctx, eventlog.Transient, func() (err error) {
				start, read, err = locate(ctx, x)
				return err
			})
			if send(frame{[]byte(x.bookmarkOfNow(start) + "\n"), err}) {
				read(ctx, send)
			}
		})
	}
}

// bookmarkOfNow keeps a client that is cut off before its first event from starting at a later now.
func (x *exchange) bookmarkOfNow(start string) string {
	if x.resumeFrom() != "now" {
		return ""
	}
	return "id: " + start + "\n"
}

func (h *Handler) locateInLog(ctx context.Context, x *exchange) (_ string, _ source, err error) {
	var cursor eventlog.Cursor
	from := x.resumeFrom()
	if from != "now" {
		if cursor, err = eventlog.ParseCursor(from); err != nil {
			return "", nil, err
		}
	}
	log := h.host.Log()
	head, err := log.Head(ctx)
	if err != nil {
		return "", nil, err
	}
	if from == "now" {
		cursor = eventlog.CursorAt(log, head)
	}
	if err := cursor.Check(log); err != nil {
		return "", nil, err
	}
	if cursor.Position() > head {
		return "", nil, invalid("the cursor %.80q lies past the end of the log; start again without it", cursor)
	}
	return cursor.String(), h.eventsOfLog(x.identity.Scope, cursor, head), nil
}

func (h *Handler) eventsOfLog(scope fsm.Scope, after eventlog.Cursor, opened eventlog.Position) source {
	return func(ctx context.Context, send func(frame) bool) {
		passed := 0
		for entry, err := range h.host.Watch(ctx, after) {
			var shown bool
			if err == nil {
				shown, err = h.placements.shows(ctx, scope, entry, opened)
			}
			var next frame
			switch {
			case shown || err != nil:
				next = frameOf("", entry.Cursor.String(), entry.Event, err)
			case passed < bookmarkAfter:
				passed++
				continue
			default:
				next.text = fmt.Appendf(nil, "id: %s\n\n", entry.Cursor)
			}
			passed = 0
			if !send(next) {
				return
			}
		}
	}
}

func (h *Handler) locateInSession(ctx context.Context, x *exchange) (_ string, _ source, err error) {
	var after uint64
	from := x.resumeFrom()
	if from != "now" {
		if after, err = parseCount("the version to resume from", from); err != nil {
			return "", nil, err
		}
	}
	state, err := h.state(ctx, x)
	switch {
	case err != nil:
		return "", nil, err
	case from == "now":
		after = state.Version
	case after > state.Version:
		return "", nil, invalid("the session is at version %d, so nothing can resume from %d", state.Version, after)
	}
	return strconv.FormatUint(after, 10), h.eventsOfSession(x, after, state.Version), nil
}

// eventsOfSession takes a version at which the session was in the caller's scope, and ends
// with the first event past it that takes the session out.
func (h *Handler) eventsOfSession(x *exchange, after, checked uint64) source {
	return func(ctx context.Context, send func(frame) bool) {
		for event, err := range h.session(x).Watch(ctx, after) {
			if !send(frameOf("", strconv.FormatUint(event.Version, 10), event, err)) {
				return
			}
			if changed, ok := event.Data.(fsm.LabelsChanged); ok && event.Version > checked && !x.identity.Scope.Covers(changed.Labels) {
				send(frame{err: x.errNoSession()})
				return
			}
		}
	}
}
