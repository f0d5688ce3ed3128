package turnstile

import (
	"context"
	"fmt"
	"math"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// rebuildConcurrency is how many snapshots are deleted or made at a time.
const rebuildConcurrency = 8

// Rebuild deletes all snapshots and the checkpoints of the host's projections, and
// makes them again from the log alone. It appends nothing, and leaves the
// checkpoints of other projections and of relays alone.
//
// Other hosts may go on working. One that has loaded a wrong snapshot or
// checkpoint keeps it in memory until it is restarted.
func (h *Host) Rebuild(ctx context.Context, options ...ScanOption) (Progress, error) {
	ctx, cancel := h.bind(ctx)
	defer cancel()
	count := &census{tally: newScan(options), needsSnapshot: map[string]bool{}}
	if err := h.rebuild(ctx, count); err != nil {
		return count.tally.Progress, fmt.Errorf("rebuild: %w", err)
	}
	return count.tally.Progress, nil
}

func (h *Host) rebuild(ctx context.Context, count *census) error {
	if err := h.dropSnapshots(ctx); err != nil {
		return err
	}
	if err := h.resetViews(ctx); err != nil {
		return err
	}
	if err := h.refresh(ctx, projections.Config{FromZero: true}, append(builtinViews(), count)...); err != nil {
		return err
	}
	var sessions []string
	for session, needed := range count.needsSnapshot {
		if needed {
			sessions = append(sessions, session)
		}
	}
	return h.takeSnapshots(ctx, sessions)
}

// builtinViews returns empty copies of the projections that a host reads.
func builtinViews() []projections.Projection {
	return []projections.Projection{&projections.Sessions{}, &projections.Inbox{}, &agenda{erased: func(string) {}}}
}

func (h *Host) dropSnapshots(ctx context.Context) error {
	bucket := h.log.Bucket(eventlog.Snapshots)
	keys, err := bucket.Keys(ctx, "")
	if err == nil {
		err = inParallel(ctx, rebuildConcurrency, keys, bucket.Delete)
	}
	h.states.mu.Lock()
	defer h.states.mu.Unlock()
	h.states.cache.Purge()
	return err
}

// resetViews deletes the host's checkpoints, and starts from zero the projections
// that are running. They stop first, or they could write again what they loaded.
func (h *Host) resetViews(ctx context.Context) (err error) {
	v := &h.views
	v.mu.Lock()
	running := v.runners
	v.runners = nil
	for _, runner := range running {
		_ = runner.Close() // It fails only to write a checkpoint that is about to go.
	}
	for _, view := range builtinViews() {
		if err = h.checkpoints().Delete(ctx, view.Name()); err != nil {
			break
		}
	}
	v.mu.Unlock()
	for view := range running {
		if _, closed := h.runner(view); closed != nil {
			return closed
		}
	}
	return err
}

// takeSnapshots brings the snapshots of some sessions up to date.
func (h *Host) takeSnapshots(ctx context.Context, sessions []string) error {
	return inParallel(ctx, rebuildConcurrency, sessions, func(ctx context.Context, session string) error {
		from := h.states.snapshot(ctx, session)
		at, err := h.states.catchUp(ctx, session, from, math.MaxUint64)
		if err != nil || at == from || at.minWriter > eventlog.Format {
			return err
		}
		return h.states.writeSnapshot(ctx, at)
	})
}

func inParallel(ctx context.Context, limit int, names []string, do func(context.Context, string) error) error {
	if len(names) == 1 {
		return do(ctx, names[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, name := range names {
		group.Go(func() error { return do(ctx, name) })
	}
	return group.Wait()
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
		c.needsSnapshot[strings.Clone(event.Session)] = erased || event.Version >= snapshotEvery
		c.tally.commit(c.uncounted, len(c.needsSnapshot))
		c.uncounted = 0
	}
	return nil
}
