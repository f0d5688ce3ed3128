package sweep

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	seatKey = "sweep"
	// longestTerm bounds how long a dead sweeper keeps its seat. Every host claims it
	// claimsPerTerm times in a term, so a shorter one would cost them all more.
	longestTerm   = 6 * time.Second
	claimsPerTerm = 3
	// A sweeper whose commands have only failed for this long lets the seat lapse, and
	// leaves it to others for as long again. It outlasts the usual lease, so that hosts
	// which all fail on one session still see a dead owner's lapse.
	patience = 30 * time.Second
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
	contender := contender{seat: seat}
	var stop func() // nil while another host sweeps
	for next := time.Duration(0); pause.For(life, next); next = term / claimsPerTerm {
		contender.stand(life, s.failures.lasted(patience))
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

// contender decides when a host claims the seat, and when it only looks.
type contender struct {
	seat         *leases.Seat
	arrived      bool
	abstainUntil time.Time
}

// stand passes over errors, since the log reports its own outages.
func (c *contender) stand(ctx context.Context, failing bool) {
	if failing {
		c.abstainUntil = time.Now().Add(patience)
	}
	switch {
	case time.Now().Before(c.abstainUntil):
		_ = c.seat.Look(ctx)
	case c.arrived:
		_, _ = c.seat.Claim(ctx)
	default:
		// The hosts that have stood by come first. They are likelier to stay, and each change
		// of sweeper starts every owner's term again.
		c.arrived = true
		_, _ = c.seat.Borrow(ctx)
	}
}

// failures tells how long a sweeper's commands have failed, with none that worked.
type failures struct {
	since atomic.Pointer[time.Time]
}

// note passes over what would fail on any host.
func (f *failures) note(err error) {
	switch {
	case err == nil:
		f.since.Store(nil)
	case !errors.Is(err, fsm.ErrErased) && !errors.Is(err, eventlog.ErrCorrupt):
		f.since.CompareAndSwap(nil, new(time.Now()))
	}
}

// lasted reports a run of failures once.
func (f *failures) lasted(d time.Duration) bool {
	since := f.since.Load()
	return since != nil && time.Since(*since) >= d && f.since.CompareAndSwap(since, nil)
}
