// Package rebuild makes a store's snapshots, and the checkpoints of the host's
// projections, again from the log alone.
//
// It appends nothing, and leaves other checkpoints alone. Other hosts may go on
// working, and if it is interrupted the store is only slower to read.
package rebuild

import (
	"context"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Store rebuilds a store, and returns the damaged sessions, which get no snapshot.
func Store(ctx context.Context, log eventlog.Log, cache *states.Cache, models *readmodels.Set, tally *pass.Tally) ([]projections.Damage, error) {
	if err := cache.Clear(ctx); err != nil {
		return nil, err
	}
	if err := models.Reset(ctx); err != nil {
		return nil, err
	}
	count := &census{tally: tally, needsSnapshot: map[string]bool{}}
	damaged, err := readmodels.Refresh(ctx, log, projections.Config{FromZero: true}, append(readmodels.BuiltIn(), count)...)
	if err != nil {
		return nil, err
	}
	for _, damage := range damaged {
		delete(count.needsSnapshot, damage.Session)
	}
	var sessions []string
	for session, needed := range count.needsSnapshot {
		if needed {
			sessions = append(sessions, session)
		}
	}
	return damaged, cache.TakeSnapshots(ctx, sessions)
}

// census is the projection that counts what a rebuild reads, and finds the
// sessions that are long, or were when they were erased.
type census struct {
	tally         *pass.Tally
	needsSnapshot map[string]bool
	uncounted     int
}

func (*census) Name() string { return "census" }

func (c *census) Apply(_ context.Context, event fsm.Event) error {
	c.uncounted++
	if event.Last {
		c.needsSnapshot[strings.Clone(event.Session)] = event.Version >= states.SnapshotEvery
		c.tally.Commit(c.uncounted, pass.Sessions(c.needsSnapshot))
		c.uncounted = 0
	}
	return nil
}
