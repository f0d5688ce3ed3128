package sweep

import (
	"context"
	"maps"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

// watchLeases detaches the sessions of each owner whose lease has lapsed.
func (s *Sweeper) watchLeases(ctx context.Context) {
	sightings := map[string]leases.Sighting{}
	for pause.For(ctx, interval) {
		terms := s.Watchlist.owners()
		maps.DeleteFunc(sightings, func(owner string, _ leases.Sighting) bool { return terms[owner] == 0 })
		for owner, term := range terms {
			if owner == s.Self || !sightings[owner].Due(term) {
				continue
			}
			sightings[owner] = s.Leases.Look(ctx, owner, term, sightings[owner])
			if sightings[owner].Lapsed(term) {
				s.detachAll(ctx, owner)
			}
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
