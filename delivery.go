package turnstile

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// ErrUndelivered means that the agent has not been told how its request was answered.
var ErrUndelivered = errors.New("the agent has not been told")

// AwaitDelivery waits until a request is settled and its link or hook has told the agent. The
// error matches [ErrUndelivered] if ctx ends first, or if the agent never will be told. The
// result is [projections.DeliveryUnknown] for a request that came through neither, and for
// a hook's refusal that the agent's own prompt may have overtaken.
func (s *Session) AwaitDelivery(ctx context.Context, permission string) (projections.Delivery, error) {
	open := func(state fsm.State) bool {
		_, settled := state.Request(permission)
		return settled == nil || state.AwaitsDelivery(permission)
	}
	for state, err := range s.States(ctx) {
		if ctx.Err() != nil {
			return projections.Undelivered, fmt.Errorf("%s is on record, but %w: %w", permission, ErrUndelivered, context.Cause(ctx))
		} else if err != nil {
			return projections.DeliveryUnknown, err
		}
		if _, err := state.Request(permission); errors.Is(err, fsm.ErrNotFound) {
			return projections.DeliveryUnknown, s.failed("await", err)
		}
		if !open(state) {
			break
		}
	}
	number, _ := strconv.ParseUint(strings.TrimPrefix(permission, "p"), 10, 64) // The state has such a request.
	page, err := s.AuditPage(context.WithoutCancel(ctx), number-1, 1)
	switch {
	case err != nil || len(page.Items) == 0:
		return projections.DeliveryUnknown, err
	case page.Items[0].Delivered == projections.Undelivered:
		return projections.Undelivered, fmt.Errorf("%s is %s, but %w, and never will be: it has gone, or a freeze or its ceiling came between", permission, page.Items[0].Outcome, ErrUndelivered)
	}
	return page.Items[0].Delivered, nil
}
