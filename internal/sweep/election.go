package sweep

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	seatKey = "sweep"
	// longestTerm bounds how long a dead sweeper keeps its seat. Every host claims it
	// claimsPerTerm times in a term, so a shorter one would cost them all more.
	longestTerm   = 6 * time.Second
	claimsPerTerm = 3
)

// What the logger is told when the sweep changes hands.
const (
	Elected  = "this host now sweeps"
	Replaced = "another host now sweeps"
)

// Run sweeps whenever no other host does, until life ends. It then takes at most a
// grace to free the seat.
//
// Sweeping twice is harmless and not sweeping is not, so only a rival stops a sweeper:
// it goes on through an outage, and if the seat cannot be written.
func (s *Sweeper) Run(life context.Context, grace time.Duration) {
	s.sending = semaphore.NewWeighted(concurrency)
	term := min(s.Lease, longestTerm)
	seat := leases.NewSeat(s.Leases.Log, seatKey, s.Self, term)
	var stop func() // nil while another host sweeps
	for next := time.Duration(0); pause.For(life, next); next = term / claimsPerTerm {
		_, _ = seat.Claim(life) // The log reports its own outages.
		switch {
		case seat.Unrivalled() && stop == nil:
			s.Logger.Info(Elected)
			stop = s.start()
		case !seat.Unrivalled() && stop != nil:
			s.Logger.Info(Replaced)
			stop()
			stop = nil
		}
	}
	if stop == nil {
		return
	}
	stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), grace)
	defer cancel()
	_ = seat.Release(ctx) // Otherwise it lapses.
}
