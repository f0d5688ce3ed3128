package turnstile

import (
	"context"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// Sessions lists sessions in the order of their ids.
//
// If some are damaged, the page still holds all others. Its Damaged and the error,
// which matches [eventlog.ErrCorrupt], name those that are left out.
func (h *Host) Sessions(ctx context.Context, query projections.Query) (projections.Page[fsm.Summary], error) {
	return h.models.Sessions(ctx, query)
}

// Pending lists the pending requests of all sessions, oldest first. It treats damaged
// sessions as [Host.Sessions] does.
//
// A page with a Limit also ends at about 1 MiB of requests, so only an empty Next marks
// the last one. Without a Limit, all requests are in memory at once.
func (h *Host) Pending(ctx context.Context, query projections.Query) (projections.Page[fsm.Request], error) {
	return h.models.Pending(ctx, query)
}
