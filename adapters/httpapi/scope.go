package httpapi

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/projections"
)

// A command carries its sender's scope into its commit, and a list or an audit into its
// query. This file keeps the reads of one session to it.

func (x *exchange) scoped() bool { return !x.identity.Scope.IsZero() }

// errNoSession is the one answer for a session that is absent, erased or outside the scope.
func (x *exchange) errNoSession() error {
	return cause.In("read", x.sessionID(), fsm.ErrNoSession)
}

// checkScope refuses a session whose labels are outside the caller's scope.
func (x *exchange) checkScope(labels map[string]string) error {
	if !x.identity.Scope.Covers(labels) {
		return x.errNoSession()
	}
	return nil
}

// state reads the request's session, if the caller reaches it.
func (h *Handler) state(ctx context.Context, x *exchange) (fsm.State, error) {
	state, err := h.session(x).State(ctx)
	switch {
	case x.scoped() && errors.Is(err, fsm.ErrNoSession):
		return fsm.State{}, x.errNoSession()
	case err != nil:
		return fsm.State{}, err
	}
	return state, x.checkScope(state.Labels)
}

// vet takes the error of a read that has been made, and says whether the caller may have
// its result. A check before the read would miss a change of labels in between.
func (h *Handler) vet(ctx context.Context, x *exchange, read error) error {
	if !x.scoped() {
		return read
	}
	if _, err := h.state(ctx, x); err != nil {
		return err
	}
	return read
}

// conceal keeps an error about a session that cannot be read from a caller with a scope,
// unless the last labels that can be read are in it.
func (h *Handler) conceal(x *exchange, cause error) error {
	if !x.scoped() || !errors.Is(cause, eventlog.ErrCorrupt) && !errors.Is(cause, turnstile.ErrTooOld) {
		return cause
	}
	if x.sessionID() == "" {
		p := x.explain(cause)
		return refuse(p.Status, p.Code, "part of the log cannot be read; the server's log says which")
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), h.config.Timeout)
	defer cancel()
	page, err := h.host.Sessions(ctx, projections.Query{Session: x.sessionID(), Scope: x.identity.Scope})
	switch {
	case len(page.Items)+len(page.Damaged) > 0:
		return cause
	case eventlog.Transient(err):
		return err
	}
	return x.errNoSession()
}
