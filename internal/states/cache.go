// Package states finds the state of a session, and appends to it.
//
// A state comes from a bounded cache or from a snapshot, and then from the commits
// after either. Both only save reading, and may be lost at any time. What the package
// hands out is shared, and must not be changed. It appends nothing to a session that
// needs a later writer. A [Cache] is safe for concurrent use.
package states

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
)

const (
	// SnapshotEvery is the number of events between a session's snapshots, unless it is heavy.
	SnapshotEvery = 128
	// longTail is a number of events that a snapshot should have spared reading.
	longTail = 2 * SnapshotEvery
	// snapshotBacklog bounds the snapshots that wait to be written. One that is
	// dropped is made up for by the next host that loads a long tail.
	snapshotBacklog = 1024
	// SnapshotConcurrency is how many snapshots are read, deleted or made at a time.
	SnapshotConcurrency = 8
)

// ErrTooOld means that a later release has written what this one must leave alone.
var ErrTooOld = errors.New("this release is too old to write to the session")

// Cache holds the states of the sessions that were used last, within bounds on their
// number and on the size of their pending requests.
type Cache struct {
	log       eventlog.Log
	logger    *slog.Logger
	snapshots checkpoint.Store
	backlog   chan *Folded

	mu     sync.Mutex
	recent *simplelru.LRU[string, *Folded]
	scale  scale
}

// NewCache returns a cache for a number of sessions. Its owner runs [Cache.WriteSnapshots].
func NewCache(log eventlog.Log, logger *slog.Logger, size int) (*Cache, error) {
	// A fold refuses a gap in a session's versions, so no snapshot has skipped a commit.
	// With the format in the version, no snapshot that is read hides a later minWriter.
	// Sharing the version also keeps an older host from replacing that of a tombstone.
	version := fmt.Sprintf("format %d, fold %d", eventlog.Format, fsm.FoldVersion)
	c := &Cache{
		log: log, logger: logger, backlog: make(chan *Folded, snapshotBacklog),
		snapshots: checkpoint.Store{Log: log, Bucket: eventlog.Snapshots, Version: version},
	}
	var err1, err2 error
	c.scale.heavy, err1 = simplelru.NewLRU[string, heavyState](size, nil)
	c.recent, err2 = simplelru.NewLRU(size, func(session string, _ *Folded) { c.scale.remove(session) })
	return c, errors.Join(err1, err2)
}

// Cached returns a state that may be stale, or that of an absent session.
func (c *Cache) Cached(session string) (*Folded, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at, ok := c.recent.Get(session); ok {
		c.scale.use(session)
		return at, true
	}
	return &Folded{}, false
}

// Keep caches a state, unless a later one is there.
func (c *Cache) Keep(at *Folded) {
	weight := at.weight()
	c.mu.Lock()
	defer c.mu.Unlock()
	old, ok := c.recent.Peek(at.State.ID)
	if at.Position > 0 && !at.Bare && (!ok || old.Position < at.Position) {
		c.recent.Add(at.State.ID, at)
		c.scale.put(at.State.ID, weight)
	}
	for session, over := c.scale.excess(); over; session, over = c.scale.excess() {
		c.recent.Remove(session)
	}
}

// Forget drops a session from the cache.
func (c *Cache) Forget(session string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(session)
}

// Current returns a session as of the newest commit.
func (c *Cache) Current(ctx context.Context, session string) (*Folded, error) {
	at, cached := c.Cached(session)
	var err error
	// A cached state can be further behind than the snapshot.
	farBehind := at.State.Version + longTail
	if cached {
		at, err = c.catchUp(ctx, session, at, farBehind)
	}
	if err == nil && (!cached || at.State.Version >= farBehind) {
		at, err = c.load(ctx, session, at)
	}
	if err != nil {
		return nil, err
	}
	c.Keep(at)
	return at, nil
}

// load reads on from a state, or from the snapshot if that is later.
func (c *Cache) load(ctx context.Context, session string, from *Folded) (*Folded, error) {
	if snapshot := c.Snapshot(ctx, session); snapshot.Position > from.Position {
		from = snapshot
	}
	at, err := c.catchUp(ctx, session, from, math.MaxUint64)
	if err == nil && at.State.Version-from.State.Version >= max(longTail, at.snapshotEvery()) {
		c.schedule(at)
	}
	return at, err
}

// catchUp follows commits to the newest, or until it has reached a version.
func (c *Cache) catchUp(ctx context.Context, session string, at *Folded, until uint64) (*Folded, error) {
	for commit, err := range c.log.Read(ctx, session, at.Position) {
		if err == nil {
			at, _, err = at.Follow(commit)
		}
		if err != nil {
			return nil, err
		}
		if at.State.Version >= until {
			break
		}
	}
	return at, nil
}

// Append stores a decision as the commit after a state, and returns the session with it.
// The error matches [eventlog.ErrConflict] if the session has moved on.
func (c *Cache) Append(ctx context.Context, at *Folded, actor fsm.Actor, decision fsm.Decision) (*Folded, error) {
	if !at.writable() {
		return nil, fmt.Errorf("%w: it needs format %d, and this release writes %d; upgrade this host",
			ErrTooOld, at.MinWriter, eventlog.Format)
	}
	commit, err := codec.Commit(actor, decision.Events)
	if err != nil {
		return nil, err
	}
	position, err := c.log.Append(ctx, commit, at.Position)
	if err != nil {
		return nil, err
	}
	next := &Folded{State: decision.State, Position: position, MinWriter: max(at.MinWriter, commit.MinWriter)}
	c.Keep(next)
	if every := next.snapshotEvery(); at.State.Version/every != next.State.Version/every {
		c.schedule(next)
	}
	return next, nil
}
