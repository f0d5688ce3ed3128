package projections

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
		stored, err := r.store().Open(ctx, m.Name())
		if err != nil {
			return err
		}
		if restoreFrom(stored, projection) {
			m.cursor, m.savedBytes = stored.Cursor, stored.Size
			return r.checkNotAhead(ctx, stored.Cursor)
		}
	}
	m.cursor = eventlog.Cursor{}
	return projection.Restore(nil)
}

// restoreFrom reports whether a projection now has the state of a checkpoint.
func restoreFrom(stored checkpoint.Packed, projection Checkpointer) bool {
	if sessions, ok := projection.(*Sessions); ok && stored.HasRows() {
		return sessions.restoreRows(stored.EachRow) == nil
	}
	data, good := stored.Data()
	return good && projection.Restore(append([]byte{}, data...)) == nil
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
	return m.unsaved >= max(r.config.CheckpointAfter, m.savedBytes/bytesPerEvent)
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
	if !ok || m.keeper != nil {
		return nil
	}
	dropped, err := r.forgetErased(ctx, m)
	if err != nil {
		return err
	}
	r.applying.Lock()
	if m.unsaved == 0 || !dropped && !due(m) || r.hidesDamage(m) {
		r.applying.Unlock()
		return nil
	}
	taken := *m
	state, err := capture(projection)
	r.applying.Unlock()
	if err != nil {
		return err
	}
	size, err := state.save(ctx, r.store(), m.Name(), taken.cursor)
	if err == nil && taken.savedBytes == 0 && strings.HasPrefix(m.Name(), checkpoint.BuiltIn) {
		// This is the first of its version, and takes over from the last.
		err = r.store().DropRetired(ctx)
	}
	if err != nil {
		return err
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	m.unsaved, m.savedBytes = m.unsaved-taken.unsaved, size
	m.clearErased(taken.cursor.Position())
	return nil
}

// forgetErased takes the erased sessions out of a projection's checkpoint, and reports
// whether that has left none. The erasure has done so too, unless it was interrupted, or
// was one of the first release, which leaves no fence against a runner that is behind.
func (r *Runner) forgetErased(ctx context.Context, m *member) (dropped bool, err error) {
	r.applying.Lock()
	erased, seen := maps.Clone(m.erased), m.cursor.Position()
	r.applying.Unlock()
	if len(erased) == 0 {
		return false, nil
	}
	if !r.store().HasRows(m.Name()) {
		return true, nil
	}
	kept, err := r.store().Forget(ctx, m.Name(), erased)
	if err != nil || !kept {
		return true, err
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	m.clearErased(seen)
	return false, nil
}

func (m *member) clearErased(through eventlog.Position) {
	maps.DeleteFunc(m.erased, func(_ string, tombstone eventlog.Position) bool { return tombstone <= through })
}

// captured is a projection's state at one moment: its data, or rows that are yet to be encoded.
type captured struct {
	data []byte
	rows *checkpoint.Rows
}

func capture(projection Checkpointer) (captured, error) {
	if sessions, ok := projection.(*Sessions); ok {
		// As one JSON object it would take more memory than the list, and hold up readers.
		return captured{rows: new(sessions.freezeRows())}, nil
	}
	data, err := projection.Checkpoint()
	return captured{data: data}, err
}

func (c captured) save(ctx context.Context, store checkpoint.Store, name string, cursor eventlog.Cursor) (size int, err error) {
	if c.rows != nil {
		return store.SaveRows(ctx, name, cursor, *c.rows)
	}
	return len(c.data), store.Save(ctx, name, cursor, c.data)
}
