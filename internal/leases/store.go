package leases

import (
	"context"
	"errors"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pause"
)

// Store is the leases of a log's hosts. A host has one, which covers all its links.
type Store struct{ Log eventlog.Log }

func key(owner string) string { return "host/" + owner }

// Hold renews an owner's lease until life ends, and then takes at most a grace to
// drop it. Only its revision matters, so no two clocks are ever compared.
func (s Store) Hold(life context.Context, owner string, term, grace time.Duration) {
	bucket := s.Log.Bucket(eventlog.Leases)
	interval := term / RenewalsPerTerm
	var revision uint64
	for next := time.Duration(0); pause.For(life, next); {
		ctx, cancel := context.WithTimeout(life, 2*interval)
		renewed, err := bucket.Put(ctx, key(owner), []byte(term.String()), revision)
		next = interval
		if err != nil {
			next = interval / 8
		}
		if errors.Is(err, eventlog.ErrConflict) {
			_, renewed, err = bucket.Get(ctx, key(owner))
		}
		if err == nil {
			revision = renewed
		}
		cancel()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), grace)
	defer cancel()
	s.Drop(ctx, owner)
}

// Look reads an owner's lease, and returns the sighting that follows an earlier one.
func (s Store) Look(ctx context.Context, owner string, term time.Duration, before Sighting) Sighting {
	ctx, cancel := context.WithTimeout(ctx, term/2)
	defer cancel()
	_, revision, err := s.Log.Bucket(eventlog.Leases).Get(ctx, key(owner))
	if err != nil {
		return Sighting{}
	}
	return before.Next(revision, term)
}

// Drop deletes an owner's lease if it can. One that is left behind only takes up room.
func (s Store) Drop(ctx context.Context, owner string) {
	_ = s.Log.Bucket(eventlog.Leases).Delete(ctx, key(owner))
}
