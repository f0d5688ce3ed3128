package webhook

import (
	"context"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
)

// pulse is what has been seen of the host that holds a request's agent. The request of
// a dead host stays pending until a sweeper has watched its lease for a term, be it in
// a store that nobody has opened for weeks or in a backup that was just imported.
type pulse struct {
	seen  leases.Sighting
	alive bool
}

// beats reports whether the agent is known to have been there of late. For a request
// older than the lease, that takes two looks with a renewal between them.
func (p *pulse) beats(ctx context.Context, store leases.Store, link fsm.Link, request fsm.Request) bool {
	if p.alive || request.Epoch == 0 {
		return true
	}
	before := p.seen
	p.seen = store.Look(ctx, link.Owner, link.Lease, before)
	held := p.seen.Revision != 0
	renewed := held && before.Revision != 0 && before.Revision != p.seen.Revision
	recent := time.Since(request.Time) < link.Lease
	// A remote agent reaches any host, and so outlives its owner for a term.
	p.alive = renewed || recent && (held || link.Remote)
	return p.alive
}
