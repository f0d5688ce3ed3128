package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

// streamBacklog is how many events are read ahead of a client. The log holds the
// rest, so a slow client misses nothing.
const streamBacklog = 16

// frame is one event of a stream, or the error that ends the stream.
type frame struct {
	text []byte
	err  error
}

// frameOf returns an event with a name or an id, unless there is an error.
func frameOf[T any](name, id string, value T, err error) frame {
	if err != nil {
		return frame{err: err}
	}
	field := "id: " + id
	if name != "" {
		field = "event: " + name
	}
	// JSON has no raw line break, so no text of an agent's can start a field.
	data, err := json.Marshal(value)
	return frame{fmt.Appendf(nil, "%s\ndata: %s\n\n", field, data), err}
}

// source sends frames until send returns false or a frame has an error.
type source func(ctx context.Context, send func(frame) bool)

// resumeFrom prefers the header, which a reconnecting client adds to its first URL.
func (x *exchange) resumeFrom() string {
	return cmp.Or(x.r.Header.Get("Last-Event-ID"), x.query("after"))
}

func (h *Handler) streamAll(ctx context.Context, x *exchange) error {
	log := h.host.Log()
	head, err := log.Head(ctx)
	if err != nil {
		return err
	}
	cursor := eventlog.CursorAt(log, head)
	if from := x.resumeFrom(); from != "now" {
		if cursor, err = eventlog.ParseCursor(from); err != nil {
			return err
		}
	}
	if err := cursor.Check(log); err != nil {
		return err
	}
	if cursor.Position() > head {
		return invalid("the cursor %.80q lies past the end of the log; start again without it", cursor)
	}
	return h.stream(x, cursor.String(), func(ctx context.Context, send func(frame) bool) {
		for entry, err := range h.host.Watch(ctx, cursor) {
			if !send(frameOf("", entry.Cursor.String(), entry.Event, err)) {
				return
			}
		}
	})
}

func (h *Handler) streamSession(ctx context.Context, x *exchange) error {
	session := h.session(x)
	state, err := session.State(ctx)
	if err != nil {
		return err
	}
	after := state.Version
	if from := x.resumeFrom(); from != "now" {
		if after, err = parseCount("the version to resume from", from); err != nil {
			return err
		}
	}
	if after > state.Version {
		return invalid("the session is at version %d, so nothing can resume from %d", state.Version, after)
	}
	return h.stream(x, strconv.FormatUint(after, 10), func(ctx context.Context, send func(frame) bool) {
		for event, err := range session.Watch(ctx, after) {
			if !send(frameOf("", strconv.FormatUint(event.Version, 10), event, err)) {
				return
			}
		}
	})
}

// stream writes a source's frames as server-sent events, starting at an id.
func (h *Handler) stream(x *exchange, start string, read source) error {
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no")
	if x.r.Method == http.MethodHead {
		return nil
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := h.untilDrain(x.r.Context())
	defer stop()
	frames := make(chan frame, streamBacklog)
	running.Go(func() {
		read(ctx, func(f frame) bool {
			select {
			case frames <- f:
				return true
			case <-ctx.Done():
				return false
			}
		})
	})

	opening := "retry: 1000\n\n"
	if start != "" && x.resumeFrom() == "now" {
		// A client that is cut off before its first event must not start at a later now.
		opening = "id: " + start + "\n" + opening
	}
	if x.push([]byte(opening), true) {
		if err := x.relay(ctx, frames); err != nil && ctx.Err() == nil {
			x.push(frameOf("problem", "", x.explain(err), nil).text, true)
		}
	}
	return nil
}

// relay returns nil when the client has gone or ctx has ended, and otherwise the
// error to tell the client.
func (x *exchange) relay(ctx context.Context, frames <-chan frame) error {
	heartbeat := time.NewTicker(x.config.Heartbeat)
	defer heartbeat.Stop()
	for connected := true; connected; {
		select {
		case f := <-frames:
			if f.err != nil {
				return f.err
			}
			connected = x.push(f.text, len(frames) == 0)
		case <-heartbeat.C:
			if _, err := x.authenticate(); err != nil {
				return err
			}
			connected = x.push([]byte(": alive\n\n"), true)
		case <-ctx.Done():
			connected = false
		}
	}
	return nil
}

// push reports false if the client has gone, or has stalled for too long.
func (x *exchange) push(text []byte, flush bool) bool {
	x.limitWrite()
	_, err := x.w.Write(text)
	if err == nil && flush {
		if err = x.control.Flush(); err == nil {
			// Under HTTP/2 a deadline would also end a stream that is only idle.
			_ = x.control.SetWriteDeadline(time.Time{})
		}
	}
	return err == nil
}
