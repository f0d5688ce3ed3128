package turnstile

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

func leaseKey(owner string) string { return "host/" + owner }

// renewLease keeps the one lease that covers all of this host's links. Only its
// revision matters, so no two clocks are ever compared.
func (h *Host) renewLease(life context.Context) {
	bucket, key, interval := h.log.Bucket(eventlog.Leases), leaseKey(h.id), h.config.lease/leases.RenewalsPerTerm
	var revision uint64
	for next := time.Duration(0); pause.For(life, next); {
		ctx, cancel := context.WithTimeout(life, 2*interval)
		renewed, err := bucket.Put(ctx, key, []byte(h.config.lease.String()), revision)
		next = interval
		if err != nil {
			next = interval / 8
		}
		if errors.Is(err, eventlog.ErrConflict) {
			_, renewed, err = bucket.Get(ctx, key)
		}
		if err == nil {
			revision = renewed
		}
		cancel()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), closeTimeout)
	defer cancel()
	_ = bucket.Delete(ctx, key) // A lease that is left behind only takes up room.
}

// detach keeps trying in the background if the log is unreachable. Nobody else
// would detach the session, since this host goes on renewing its lease.
func (h *Host) detach(ctx context.Context, call Call) (Result, error) {
	result, err := h.commit(ctx, call)
	if !call.own && !call.retried && (eventlog.Transient(err) || errors.Is(err, context.Canceled)) {
		h.spawn(func(ctx context.Context) {
			_ = retry(ctx, func() error { _, err := h.commit(ctx, call); return err })
		})
	}
	return result, err
}

func (s *sweeper) watchLeases(ctx context.Context) {
	agenda, sightings := &s.host.views.agenda, map[string]leases.Sighting{}
	for pause.For(ctx, sweepInterval) {
		terms := agenda.owners()
		maps.DeleteFunc(sightings, func(owner string, _ leases.Sighting) bool { return terms[owner] == 0 })
		for owner, term := range terms {
			if owner == s.host.id || !sightings[owner].Due(term) {
				continue
			}
			if sightings[owner] = s.look(ctx, owner, term, sightings[owner]); sightings[owner].Lapsed(term) {
				s.detachAll(ctx, owner)
			}
		}
	}
}

func (s *sweeper) look(ctx context.Context, owner string, term time.Duration, before leases.Sighting) leases.Sighting {
	ctx, cancel := context.WithTimeout(ctx, term/2)
	defer cancel()
	_, revision, err := s.host.log.Bucket(eventlog.Leases).Get(ctx, leaseKey(owner))
	if err != nil {
		return leases.Sighting{}
	}
	return before.Next(revision, term)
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
