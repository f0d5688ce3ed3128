package turnstile

import (
	"context"
	"fmt"
	"strings"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Rebuild deletes all snapshots and the checkpoints of the host's projections, and
// makes them again from the log alone. It appends nothing, and leaves the
// checkpoints of other projections and of relays alone. It also deletes what
// unfinished writes and earlier versions of the projections have left.
//
// If sessions are damaged, the snapshots of all others are still made, and the error
// matches [eventlog.ErrCorrupt] and names them.
//
// Other hosts may go on working. One that has loaded a wrong snapshot or
// checkpoint keeps it in memory until it is restarted.
func (h *Host) Rebuild(ctx context.Context, options ...ScanOption) (Progress, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	count := &census{tally: newScan(options), needsSnapshot: map[string]bool{}}
	damaged, err := h.rebuild(ctx, count)
	if err != nil {
		return count.tally.Progress, fmt.Errorf("rebuild: %w", err)
	}
	return count.tally.Progress, corruption.LeftOut("rebuild", damaged)
}

func (h *Host) rebuild(ctx context.Context, count *census) ([]projections.Damage, error) {
	if err := h.states.Clear(ctx); err != nil {
		return nil, err
	}
	if err := h.models.Reset(ctx); err != nil {
		return nil, err
	}
	damaged, err := readmodels.Refresh(ctx, h.log, projections.Config{FromZero: true}, append(readmodels.BuiltIn(nil), count)...)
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
	return damaged, h.states.TakeSnapshots(ctx, sessions)
}

// census is the projection that counts what a rebuild reads, and finds the
// sessions that are long or erased.
type census struct {
	tally         *scan
	needsSnapshot map[string]bool
	uncounted     int
}

func (*census) Name() string { return "census" }

func (c *census) Apply(_ context.Context, event fsm.Event) error {
	if c.uncounted++; event.Last {
		_, erased := event.Data.(fsm.SessionErased)
		c.needsSnapshot[strings.Clone(event.Session)] = erased || event.Version >= states.SnapshotEvery
		c.tally.commit(c.uncounted, len(c.needsSnapshot))
		c.uncounted = 0
	}
	return nil
}
