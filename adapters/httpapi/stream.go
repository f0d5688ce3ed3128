package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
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

// stream writes a source's frames as server-sent events, after an opening that may be empty.
// If check is not nil, its error ends the stream at a heartbeat.
func (h *Handler) stream(x *exchange, opening string, check func() error, read source) error {
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no")
	// By this a client tells a quiet stream from one that the network has lost.
	x.w.Header().Set("Turnstile-Heartbeat", fmt.Sprint(x.config.Heartbeat.Seconds()))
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
				return f.err == nil
			case <-ctx.Done():
				return false
			}
		})
	})

	if x.push([]byte(opening+"retry: 1000\n\n"), true) {
		if err := h.relay(ctx, x, frames, check); err != nil && ctx.Err() == nil {
			x.push(frameOf("problem", "", h.problemOf(x, err), nil).text, true)
		}
	}
	return nil
}

// relay returns nil when the client has gone or ctx has ended, and otherwise the
// error to tell the client.
func (h *Handler) relay(ctx context.Context, x *exchange, frames <-chan frame, check func() error) error {
	heartbeat := time.NewTicker(x.config.Heartbeat)
	defer heartbeat.Stop()
	for connected := true; connected; {
		select {
		case f := <-frames:
			if f.err != nil {
				return f.err
			}
			connected = x.push(f.text, len(frames) == 0)
		case <-x.recheck:
			x.recheck = *h.rechecks.Load()
			if err := x.reauthorize(); err != nil {
				return err
			}
		case <-heartbeat.C:
			err := x.reauthorize()
			if err == nil && check != nil {
				err = check()
			}
			if err != nil {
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
