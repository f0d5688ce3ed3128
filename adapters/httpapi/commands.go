package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/traceparent"
	"github.com/turnstile/turnstile/internal/view"
)

// do runs a command as the request's identity, and as its headers qualify it.
func (x *exchange) do(ctx context.Context, session *turnstile.Session, command fsm.Command, options ...turnstile.CallOption) (turnstile.Result, error) {
	epoch, err := x.epoch()
	if err != nil {
		return turnstile.Result{}, err
	}
	options = append(append(x.terms(), options...), turnstile.Key(x.idempotencyKey()))
	if epoch != 0 {
		// Whatever its access, a caller speaks only for an agent that it has attached itself.
		options = append(options, turnstile.InEpoch(epoch), turnstile.Confined())
	}
	options = append(options, x.precondition()...)
	result, err := x.commit(ctx, session, command, options)
	if result.Repeated {
		x.w.Header().Set("Idempotent-Replayed", "true")
	}
	return result, err
}

// terms says who sends a command, what it reaches, and in which trace.
func (x *exchange) terms() []turnstile.CallOption {
	options := []turnstile.CallOption{
		turnstile.As(x.identity.Actor), turnstile.Within(x.identity.Scope), turnstile.Trace(traceparent.Parse(x.r.Header.Get("Traceparent"))),
	}
	if x.identity.Access == AccessAgent {
		options = append(options, turnstile.Confined())
	}
	return options
}

// idempotencyKey takes the key with the quotes of the IETF draft, or without.
// With the actor in it, one caller can neither use up another's key nor be told
// that another's answer was its own.
func (x *exchange) idempotencyKey() string {
	key := strings.Trim(x.r.Header.Get("Idempotency-Key"), `"`)
	if key == "" {
		return ""
	}
	return "http:" + url.QueryEscape(x.identity.Actor.Kind) + ":" + url.QueryEscape(x.identity.Actor.ID) + ":" + key
}

func (x *exchange) replySession(status int, state fsm.State) error {
	if err := state.CheckExists(); err != nil {
		return err
	}
	x.tag(state.Version)
	return x.reply(status, view.Of(state, time.Now()))
}

// command serves a route whose body is its whole command.
func command[Body interface{ command() fsm.Command }](h *Handler) func(context.Context, *exchange) error {
	return func(ctx context.Context, x *exchange) error {
		body, err := decode[Body](x)
		if err != nil {
			return err
		}
		return h.run(ctx, x, body.command())
	}
}

func (h *Handler) run(ctx context.Context, x *exchange, command fsm.Command) error {
	result, err := x.do(ctx, h.session(x), command)
	if err != nil {
		return err
	}
	return x.replySession(http.StatusOK, result.State)
}

func (h *Handler) revoke(ctx context.Context, x *exchange) error {
	return h.run(ctx, x, fsm.Revoke{Grant: x.params["grant"]})
}

func (h *Handler) recordCall(ctx context.Context, x *exchange) error {
	body, err := decode[callBody](x)
	if err != nil {
		return err
	}
	result, err := x.do(ctx, h.session(x), body.command())
	switch {
	case err != nil:
		return err
	case result.State.Version == 0:
		// The policy wants no calls, so the host has not looked at the session. The caller
		// is still owed it, or the refusal that any other command would get.
		return h.run(ctx, x, fsm.Enforce{})
	}
	return x.replySession(http.StatusOK, result.State)
}

func (h *Handler) create(ctx context.Context, x *exchange) error {
	body, err := decode[createBody](x)
	if err != nil {
		return err
	}
	init, err := body.command()
	if err != nil {
		return err
	}
	if body.ID == "" {
		if x.idempotencyKey() != "" {
			return invalid(`an Idempotency-Key belongs to a session, so the body needs an "id"`)
		}
		body.ID = "sess_" + strings.ToLower(rand.Text())
	}
	x.creating = body.ID
	result, err := x.do(ctx, h.session(x), init)
	if err != nil {
		return err
	}
	// A relative reference is right under any prefix.
	location := "sessions/" + url.PathEscape(body.ID)
	if body.ID == "." || body.ID == ".." || strings.Contains(body.ID, "/") {
		location = "sessions/-?id=" + url.QueryEscape(body.ID)
	}
	x.w.Header().Set("Location", location)
	return x.replySession(http.StatusCreated, result.State)
}

func (h *Handler) set(ctx context.Context, x *exchange) error {
	body, err := decode[setBody](x)
	if err != nil {
		return err
	}
	wait, err := x.wait()
	if err != nil {
		return err
	}
	if h.serving.Err() != nil {
		wait = 0 // The drain would otherwise end the command along with its wait.
	}
	if wait > 0 {
		waiting, stop := h.untilDrain(x.r.Context())
		defer stop()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(waiting, h.config.Timeout+wait)
		defer cancel()
	}
	set := fsm.Set{Setting: x.params["name"], Value: string(body.Value)}
	result, err := x.do(ctx, h.session(x), set, turnstile.Wait(wait))
	if wait > 0 && result.State.CheckExists() == nil {
		if err := cmp.Or(x.reauthorizeWait(), x.checkScope(result.State.Labels)); err != nil {
			return err
		}
	}
	wanted := result.State.Setting(set.Setting).Wish.ID != ""
	switch stoppedWaiting := errors.Is(err, turnstile.ErrUnconfirmed) || ctx.Err() != nil; {
	case wanted && (err == nil || stoppedWaiting):
		return x.replySession(http.StatusAccepted, result.State)
	case err != nil:
		return err
	}
	return x.replySession(http.StatusOK, result.State)
}
