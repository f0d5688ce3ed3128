package turnstile

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// An owner renews its lease, and an observer reads it, this often in a term.
const (
	renewalsPerTerm = 4
	readsPerTerm    = 8
)

func leaseKey(owner string) string { return "host/" + owner }

// renewLease keeps the one lease that covers all of this host's links. Only its
// revision matters, so no two clocks are ever compared.
func (h *Host) renewLease(life context.Context) {
	leases, key, interval := h.log.Bucket(eventlog.Leases), leaseKey(h.id), h.config.lease/renewalsPerTerm
	var revision uint64
	for next := time.Duration(0); pause.For(life, next); {
		ctx, cancel := context.WithTimeout(life, 2*interval)
		renewed, err := leases.Put(ctx, key, []byte(h.config.lease.String()), revision)
		next = interval
		if err != nil {
			next = interval / 8
		}
		if errors.Is(err, eventlog.ErrConflict) {
			_, renewed, err = leases.Get(ctx, key)
		}
		if err == nil {
			revision = renewed
		}
		cancel()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), closeTimeout)
	defer cancel()
	_ = leases.Delete(ctx, key) // A lease that is left behind only takes up room.
}

// detach keeps trying in the background if the log is unreachable. Nobody else
// would detach the session, since this host goes on renewing its lease.
func (h *Host) detach(ctx context.Context, call Call) (Result, error) {
	result, err := h.commit(ctx, call)
	if !call.own && (passing(err) || errors.Is(err, context.Canceled)) {
		h.spawn(func(ctx context.Context) {
			_ = retry(ctx, func() error { _, err := h.commit(ctx, call); return err })
		})
	}
	return result, err
}

// sighting is an unbroken run of reads that found one revision of a lease.
type sighting struct {
	revision    uint64
	first, last time.Time
}

func (s *sweeper) watchLeases(ctx context.Context) {
	agenda, sightings := &s.host.views.agenda, map[string]sighting{}
	for pause.For(ctx, sweepInterval) {
		terms := agenda.owners()
		maps.DeleteFunc(sightings, func(owner string, _ sighting) bool { return terms[owner] == 0 })
		for owner, term := range terms {
			if owner == s.host.id || time.Since(sightings[owner].last) < term/readsPerTerm {
				continue
			}
			seen := s.look(ctx, owner, term, sightings[owner])
			if sightings[owner] = seen; seen.last.Sub(seen.first) >= term {
				s.detachAll(ctx, owner)
			}
		}
	}
}

// look reads a lease. A failed or slow read starts the term again: the owner
// could not have renewed either, so an outage of the log detaches nobody.
func (s *sweeper) look(ctx context.Context, owner string, term time.Duration, before sighting) sighting {
	ctx, cancel := context.WithTimeout(ctx, term/2)
	defer cancel()
	_, revision, err := s.host.log.Bucket(eventlog.Leases).Get(ctx, leaseKey(owner))
	now := time.Now()
	switch {
	case err != nil:
		return sighting{}
	case revision != before.revision || now.Sub(before.last) > term/2:
		return sighting{revision: revision, first: now, last: now}
	}
	return sighting{revision: revision, first: before.first, last: now}
}

func (s *sweeper) detachAll(ctx context.Context, owner string) {
	commands := map[string]fsm.Command{}
	for session, epoch := range s.host.views.agenda.ownedBy(owner) {
		commands[session] = fsm.Detach{Epoch: epoch, Reason: "its host's lease has lapsed"}
	}
	if s.send(ctx, commands) {
		_ = s.host.log.Bucket(eventlog.Leases).Delete(ctx, leaseKey(owner)) // As in renewLease.
	}
}
