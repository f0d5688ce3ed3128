package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
)

func (h *Handler) allow(ctx context.Context, x *exchange) error { return h.answer(ctx, x, fsm.Allow) }
func (h *Handler) deny(ctx context.Context, x *exchange) error  { return h.answer(ctx, x, fsm.Deny) }

func (h *Handler) answer(ctx context.Context, x *exchange, effect fsm.Effect) error {
	body, err := decode[answerBody](x)
	if err != nil {
		return err
	}
	return h.settle(ctx, x, fsm.Answer{
		Permission: x.params["permission"], Effect: effect, Option: body.Option, Reason: body.Reason,
		Remember: body.Remember, RememberFor: time.Duration(body.RememberFor),
	})
}

func (h *Handler) cancel(ctx context.Context, x *exchange) error {
	body, err := decode[reasonBody](x)
	if err != nil {
		return err
	}
	return h.settle(ctx, x, fsm.Cancel{Permission: x.params["permission"], Reason: body.Reason})
}

func (h *Handler) settle(ctx context.Context, x *exchange, command fsm.Command) error {
	result, err := x.do(ctx, h.session(x), command)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if _, err := result.State.Request(x.params["permission"]); err == nil {
		status = http.StatusAccepted // An approval that is not the last.
	}
	return h.replyPermission(ctx, x, status, result.State, x.params["permission"], 0)
}

// ask leaves the request open if the client goes away, since the client may come
// back for it on another instance. Its deadline ends it otherwise.
func (h *Handler) ask(ctx context.Context, x *exchange) error {
	body, err := decode[askBody](x)
	if err != nil {
		return err
	}
	ask, err := body.command()
	if err != nil {
		return err
	}
	wait, err := x.wait()
	if err != nil {
		return err
	}
	if wait > 0 && x.r.Header.Get(epochHeader) != "" {
		return invalid("a linked agent gets its answer on the link's stream, once that is released; leave out wait")
	}
	result, err := x.do(ctx, h.session(x), ask)
	if err != nil {
		return err
	}
	return h.replyPermission(ctx, x, http.StatusCreated, result.State, result.Permission, wait)
}

func (h *Handler) showPermission(ctx context.Context, x *exchange) error {
	wait, err := x.wait()
	if err != nil {
		return err
	}
	state, err := h.state(ctx, x)
	if err != nil {
		return err
	}
	return h.replyPermission(ctx, x, http.StatusOK, state, x.params["permission"], wait)
}

func (h *Handler) replyPermission(ctx context.Context, x *exchange, status int, state fsm.State, id string, wait time.Duration) error {
	if err := state.CheckExists(); err != nil {
		return err
	}
	request, err := state.Request(id)
	resolution, remembered := state.Resolution(id)
	switch {
	case remembered:
		err = nil
	case errors.Is(err, fsm.ErrSettled):
		// It has left the state, so this reads it from the log.
		resolution, err = h.session(x).Await(ctx, id)
	case err == nil && wait > 0:
		resolution, err = h.await(x, id, wait)
	}
	if err != nil {
		return err
	}
	if wait == 0 {
		x.tag(state.Version)
	}
	if resolution.Outcome == "" {
		return x.reply(status, view.Pending(request))
	}
	return x.reply(status, view.Settled(state.ID, resolution))
}

// await returns no resolution if the wait is over first.
func (h *Handler) await(x *exchange, id string, wait time.Duration) (fsm.Resolution, error) {
	ctx, stop := h.untilDrain(x.r.Context())
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	resolution, err := h.session(x).Await(ctx, id)
	if ctx.Err() != nil {
		err = nil
	}
	if refusal := x.reauthorizeWait(); refusal != nil {
		return fsm.Resolution{}, refusal
	}
	if resolution.Outcome == "" && err == nil {
		return resolution, nil // The caller gets only what was read before the wait.
	}
	ctx, cancel = context.WithTimeout(x.r.Context(), h.config.Timeout)
	defer cancel()
	return resolution, h.vet(ctx, x, err)
}
