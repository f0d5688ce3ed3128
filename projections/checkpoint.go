package projections

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	checkpointInterval = 5 * time.Second
	closeTimeout       = 5 * time.Second
	// replayGrace is how long the first replay may go without checkpoints, which
	// would hold it up and be out of date at once.
	replayGrace = time.Minute
	// bytesPerEvent spaces out large checkpoints, so that their cost per event is bounded.
	bytesPerEvent = 1 << 10
)

func (r *Runner) store() checkpoint.Store {
	return checkpoint.ForProjections(r.log)
}

func (r *Runner) restore(ctx context.Context) error {
	r.applying.Lock()
	defer r.applying.Unlock()
	for _, m := range r.members {
		if err := r.restoreMember(ctx, m); err != nil {
			return fmt.Errorf("restore projection %s: %w", m.Name(), err)
		}
	}
	return nil
}

func (r *Runner) restoreMember(ctx context.Context, m *member) error {
	if m.keeper != nil {
		return r.checkKeeper(ctx, m)
	}
	projection, ok := m.Projection.(Checkpointer)
	if !ok {
		return nil
	}
	if r.config.FromZero {
		// It may lie ahead of the log, and would then never be replaced.
		if err := r.store().Delete(ctx, m.Name()); err != nil {
			return err
		}
	} else {
		cursor, data, err := r.store().Load(ctx, m.Name())
		if err != nil {
			return err
		}
		if cursor != (eventlog.Cursor{}) && projection.Restore(append([]byte{}, data...)) == nil {
			m.cursor, m.savedBytes = cursor, len(data)
			return r.checkNotAhead(ctx, cursor)
		}
	}
	m.cursor = eventlog.Cursor{}
	return projection.Restore(nil)
}

// checkNotAhead catches a log that has lost its newest commits. Going on from
// the checkpoint would show those, and miss the ones that take their positions.
func (r *Runner) checkNotAhead(ctx context.Context, cursor eventlog.Cursor) error {
	head, err := r.log.Head(ctx)
	for attempt := 0; err == nil && head < cursor.Position(); attempt++ {
		// A leader that has just been deposed can be behind for a moment.
		if attempt == 5 || !pause.Backoff(ctx, attempt, 100*time.Millisecond, time.Second) {
			return fmt.Errorf("%w: it ends at position %d, but a checkpoint has seen %d; a rebuild accepts the loss",
				eventlog.ErrCorrupt, head, cursor.Position())
		}
		head, err = r.log.Head(ctx)
	}
	return err
}

func (r *Runner) saveNowAndThen(ctx context.Context) {
	replaying, cancel := context.WithTimeout(ctx, replayGrace)
	_ = r.Sync(replaying) // If it fails, checkpoints only start sooner.
	cancel()
	for pause.For(ctx, checkpointInterval) {
		if err := r.save(ctx, r.due); err != nil && ctx.Err() == nil {
			r.report(err)
		}
	}
}

func (r *Runner) due(m *member) bool {
	return m.erased || m.unsaved >= max(r.config.CheckpointAfter, m.savedBytes/bytesPerEvent)
}

// Checkpoint writes the checkpoints of all projections that have moved, now.
func (r *Runner) Checkpoint(ctx context.Context) error {
	return r.save(ctx, func(*member) bool { return true })
}

func (r *Runner) save(ctx context.Context, due func(*member) bool) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	var failures []error
	for _, m := range r.members {
		if err := r.saveMember(ctx, m, due); err != nil {
			failures = append(failures, fmt.Errorf("checkpoint projection %s: %w", m.Name(), err))
		}
	}
	return errors.Join(failures...)
}

func (r *Runner) saveMember(ctx context.Context, m *member, due func(*member) bool) error {
	projection, ok := m.Projection.(Checkpointer)
	r.applying.Lock()
	if !ok || m.keeper != nil || m.unsaved == 0 || !due(m) || r.hidesDamage(m) {
		r.applying.Unlock()
		return nil
	}
	taken := *m
	data, err := projection.Checkpoint()
	r.applying.Unlock()
	if err == nil {
		err = r.store().Save(ctx, m.Name(), taken.cursor, data)
	}
	if err == nil && taken.savedBytes == 0 && strings.HasPrefix(m.Name(), checkpoint.BuiltIn) {
		// This is the first of its version, and takes over from the last.
		err = r.store().DropRetired(ctx)
	}
	if err != nil {
		return err
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	m.unsaved, m.savedBytes = m.unsaved-taken.unsaved, len(data)
	m.erased = m.erased && m.unsaved > 0
	return nil
}
