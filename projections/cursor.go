package projections

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// CursorKeeper is a projection that keeps its place in the log with its own data, as
// in a database. Its Apply stores [CursorOf] in the same transaction as the event's
// changes. So each event counts exactly once through any crash, and a database that
// is new, or restored from a backup, catches up by itself.
//
// Nothing of it is stored in the log, even if it is also a [Checkpointer]. Only one
// runner at a time may feed the same data.
type CursorKeeper interface {
	Projection
	// LoadCursor returns the cursor that Apply stored last, or the zero cursor. It is
	// called at the start, and after an Apply that failed and may have committed.
	LoadCursor(ctx context.Context) (eventlog.Cursor, error)
	// Reset deletes the data and the cursor together. It is called before the
	// projection is fed from the start of the log.
	Reset(ctx context.Context) error
}

type cursorKey struct{}

// CursorOf returns the place after the event, given the context that a
// [CursorKeeper]'s Apply was called with.
func CursorOf(ctx context.Context) eventlog.Cursor {
	cursor, _ := ctx.Value(cursorKey{}).(eventlog.Cursor)
	return cursor
}

// resumeKeepers finds where each projection that keeps its cursor has stopped. A
// failure of its store is reported and tried again, as one of Apply is.
func (r *Runner) resumeKeepers(ctx context.Context) error {
	if r.config.IsolateDamaged && slices.ContainsFunc(r.members, func(m *member) bool { return m.keeper != nil }) {
		return fmt.Errorf("%w: a projection that keeps its cursor would forget what IsolateDamaged withheld; use SkipDamaged or neither", eventlog.ErrInvalid)
	}
	for _, m := range r.members {
		if m.keeper == nil {
			continue
		}
		for attempt := 0; ; attempt++ {
			err := m.resume(ctx, r.config.FromZero)
			if err == nil {
				break
			}
			err = fmt.Errorf("restore projection %s: %w", m.Name(), err)
			r.report(err)
			r.update(func() { r.failure = err })
			if !pause.Backoff(ctx, attempt, firstRetry, lastRetry) {
				return context.Cause(ctx)
			}
		}
	}
	r.update(func() { r.failure = nil })
	return nil
}

func (m *member) resume(ctx context.Context, fromZero bool) (err error) {
	if !fromZero {
		m.cursor, err = m.keeper.LoadCursor(ctx)
	}
	if err != nil || m.cursor != (eventlog.Cursor{}) {
		return err
	}
	return m.keeper.Reset(ctx)
}

// checkKeeper refuses data from another log rather than delete it: a misspelt
// namespace must not empty a database.
func (r *Runner) checkKeeper(ctx context.Context, m *member) error {
	if err := m.cursor.Check(r.log); err != nil {
		return fmt.Errorf("%w; give it that log, or start it again with Config.FromZero", err)
	}
	return r.checkNotAhead(ctx, m.cursor)
}

// applyOnce does not repeat an event whose transaction was committed although its
// Apply failed, as when a connection breaks before the acknowledgement.
func (m *member) applyOnce(ctx context.Context, event fsm.Event, cursor eventlog.Cursor) error {
	if m.unsure {
		stored, err := m.keeper.LoadCursor(ctx)
		if err != nil {
			return err
		}
		if stored == cursor {
			m.unsure = false
			return nil
		}
	}
	m.unsure = true // It stays so through a panic.
	err := m.Apply(context.WithValue(ctx, cursorKey{}, cursor), event)
	m.unsure = err != nil
	return err
}
