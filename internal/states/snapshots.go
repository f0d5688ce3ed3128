package states

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/parallel"
)

// Snapshots returns the store of the snapshots, in which each has its session's name.
func (c *Cache) Snapshots() checkpoint.Store { return c.snapshots }

// Snapshot returns a session's snapshot, or the start if there is no good one.
// A failure to read it is none either: the log will do.
func (c *Cache) Snapshot(ctx context.Context, session string) *Folded {
	cursor, data, _ := c.snapshots.Load(ctx, session)
	if data == nil {
		return &Folded{}
	}
	state, err := codec.State(data)
	if err != nil || state.ID != session {
		return &Folded{}
	}
	return &Folded{State: state, Position: cursor.Position()}
}

func (c *Cache) schedule(at *Folded) {
	if !at.writable() {
		return // This release may have passed over what a snapshot should hold.
	}
	select {
	case c.backlog <- at:
	default:
	}
}

// WriteSnapshot stores a snapshot now, unless a later one is there.
func (c *Cache) WriteSnapshot(ctx context.Context, at *Folded) error {
	data, err := at.State.Snapshot()
	if err != nil {
		return err
	}
	return c.snapshots.Save(ctx, at.State.ID, eventlog.CursorAt(c.log, at.Position), data)
}

// WriteSnapshots works off the backlog until life ends, and for a grace after it.
func (c *Cache) WriteSnapshots(life context.Context, grace time.Duration) {
	ctx, cancel := lifetime.Linger(life, grace)
	defer cancel()
	for ctx.Err() == nil && (life.Err() == nil || len(c.backlog) > 0) {
		select {
		case at := <-c.backlog:
			if err := c.WriteSnapshot(ctx, at); err != nil {
				c.logger.Warn("a snapshot was not written", "session", at.State.ID, "error", err)
			}
		case <-life.Done():
		}
	}
}

// TakeSnapshots brings the snapshots of some sessions up to date.
func (c *Cache) TakeSnapshots(ctx context.Context, sessions []string) error {
	return parallel.Each(ctx, SnapshotConcurrency, sessions, func(ctx context.Context, session string) error {
		from := c.Snapshot(ctx, session)
		at, err := c.catchUp(ctx, session, from, math.MaxUint64)
		if errors.Is(err, eventlog.ErrCorrupt) {
			at, err = foldTombstone(ctx, c.log, session, err)
		}
		if err != nil || at == from || !at.writable() {
			return err
		}
		return c.WriteSnapshot(ctx, at)
	})
}

// Clear deletes all snapshots, and forgets all states.
func (c *Cache) Clear(ctx context.Context) error {
	bucket := c.log.Bucket(eventlog.Snapshots)
	keys, err := bucket.Keys(ctx, "")
	if err == nil {
		err = parallel.Each(ctx, SnapshotConcurrency, keys, bucket.Delete)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Purge()
	return err
}
