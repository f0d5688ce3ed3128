package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/internal/states"
)

// The search for a grant that is gone looks back by firstStretch events, and then by
// stretchGrowth times as many each time.
const (
	firstStretch  = 256
	stretchGrowth = 4
)

// Given is a grant with its author.
type Given struct {
	fsm.Grant
	Actor fsm.Actor `json:"actor"`
}

// grant finds a grant that was added before a version, or returns nil. One that the state
// still has is searched for by its time. Of another nothing tells the place, so the
// history is read backwards from its use.
func (r Reader) grant(ctx context.Context, now *states.Folded, id string, before uint64) (*Given, error) {
	if i := slices.IndexFunc(now.State.Grants, func(g fsm.Grant) bool { return g.ID == id }); i >= 0 {
		from := r.search(ctx, &states.Folded{}, now.Position, bearingOfTime(now.State.Grants[i].Given))
		if given, err := r.grantBetween(ctx, from, before, id); given != nil || err != nil {
			return given, err
		}
	}
	for stretch := uint64(firstStretch); before > 0; stretch *= stretchGrowth {
		from := r.NotAfter(ctx, &states.Folded{}, before-min(before, stretch))
		if given, err := r.grantBetween(ctx, from, before, id); given != nil || err != nil {
			return given, err
		}
		before = from.State.Version
	}
	return nil, nil
}

// grantBetween reads from a place through a version.
func (r Reader) grantBetween(ctx context.Context, from *states.Folded, through uint64, id string) (*Given, error) {
	for event, err := range r.eventsUnlessErased(readahead.Probe(ctx), from) {
		if err != nil || event.Version > through {
			return nil, err
		}
		if added, ok := event.Data.(fsm.GrantAdded); ok && added.ID == id {
			added.Given = cmp.Or(added.Given, event.Time) // One of format 1 has no time of its own.
			return &Given{added.Grant, event.Actor}, nil
		}
	}
	return nil, nil
}
