package sweep

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

// leaseReadsPerTerm is how often the sweeper reads each owner's lease.
const leaseReadsPerTerm = 4

// watchLeases watches each owner side by side. In turn, the reads of a large fleet
// would lie so far apart that no lease was ever seen for a full term.
func (s *Sweeper) watchLeases(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	stops := map[string]context.CancelFunc{}
	for pause.For(ctx, interval) {
		terms := s.Watchlist.owners()
		for owner, stop := range stops {
			if terms[owner] == 0 {
				stop()
				delete(stops, owner)
			}
		}
		for owner, term := range terms {
			if stops[owner] == nil && owner != s.Self && term > 0 {
				ctx, stop := context.WithCancel(ctx)
				stops[owner] = stop
				watching.Go(func() { s.watchLease(ctx, owner, term) })
			}
		}
	}
}

// watchLease detaches an owner's sessions whenever its lease has lapsed.
func (s *Sweeper) watchLease(ctx context.Context, owner string, term time.Duration) {
	between := term / leaseReadsPerTerm
	var seen leases.Sighting
	// The first wait spreads a new sweeper's reads.
	for next := rand.N(between/4 + 1); pause.For(ctx, next); next = between {
		seen = s.Leases.Look(ctx, owner, term, seen)
		if seen.Lapsed(term) {
			s.detachAll(ctx, owner)
		}
	}
}

func (s *Sweeper) detachAll(ctx context.Context, owner string) {
	commands := map[string]fsm.Command{}
	for session, epoch := range s.Watchlist.ownedBy(owner) {
		commands[session] = fsm.Detach{Epoch: epoch, Reason: "its host's lease has lapsed"}
	}
	detached := s.send(ctx, commands)
	if detached {
		s.Leases.Drop(ctx, owner)
	}
}
