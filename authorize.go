package turnstile

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/fsm"
)

// Request gives an authorizer the pending request that an [fsm.Answer] is for, with its
// command. Without one, the answer settles nothing. It must not be changed.
func (c Call) Request() (fsm.Request, bool) {
	if c.request == nil {
		return fsm.Request{}, false
	}
	return *c.request, true
}

func (h *Host) admit(ctx context.Context, call *Call) error {
	if err := h.check(call.Session); err != nil || !h.authorizes(call) {
		return err
	}
	if _, answering := call.Command.(fsm.Answer); answering {
		at, _ := h.states.Cached(call.Session)
		call.request = call.answered(at.State)
		if call.request == nil {
			// If this fails, so will the command; or it finds the request, and is checked again.
			if at, err := h.states.Current(ctx, call.Session); err == nil {
				call.request = call.answered(at.State)
			}
		}
	}
	return h.authorize(ctx, *call)
}

// readmit checks an answer again if it is about to meet a request that its authorizer
// has not seen.
func (h *Host) readmit(ctx context.Context, state fsm.State, call *Call) error {
	if !h.authorizes(call) {
		return nil
	}
	request := call.answered(state)
	if request == nil || call.request != nil && call.request.ID == request.ID {
		return nil
	}
	checked := *call
	checked.request = request
	if err := h.authorize(ctx, checked); err != nil {
		return err
	}
	call.request = request
	return nil
}

func (h *Host) authorizes(call *Call) bool { return h.config.authorize != nil && !call.own }

func (h *Host) authorize(ctx context.Context, call Call) error {
	if err := h.config.authorize(ctx, call); err != nil {
		return fmt.Errorf("%w for %s: %w", ErrForbidden, call.Actor, err)
	}
	return nil
}

// answered returns the pending request that the call answers, or nil.
func (c *Call) answered(state fsm.State) *fsm.Request {
	answer, ok := c.Command.(fsm.Answer)
	i := slices.IndexFunc(state.Pending, func(r fsm.Request) bool {
		return r.ID == answer.Permission || answer.Permission == "" && r.Key == answer.Key && r.Epoch == c.epoch
	})
	if !ok || i < 0 || !c.scope.Covers(state.Labels) {
		return nil
	}
	return &state.Pending[i]
}
