package turnstile

import (
	"context"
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
	// snapshotEvery is the number of events between a session's snapshots.
	snapshotEvery = 128
	// longTail is a number of events that a snapshot should have spared reading.
	longTail = 2 * snapshotEvery
	// snapshotBacklog bounds the snapshots that wait to be written. One that is
	// dropped is made up for by the next host that loads a long tail.
	snapshotBacklog = 1024
)

// head is a session as of one commit. It never changes.
type head struct {
	state    fsm.State
	position eventlog.Position
	// minWriter is the oldest format that may be appended after it.
	minWriter int
}

// follow returns the head after the session's next commit, and that commit's events.
func (at *head) follow(commit eventlog.Commit) (*head, []fsm.Event, error) {
	events, err := codec.Events(commit, at.state.Version)
	if err != nil {
		return nil, nil, err
	}
	next := &head{state: at.state, position: commit.Position, minWriter: max(at.minWriter, commit.MinWriter)}
	for _, event := range events {
		next.state = fsm.Evolve(next.state, event)
	}
	return next, events, nil
}

// states finds the state of a session: in a bounded cache, or from a snapshot,
// and then from the commits after either.
type states struct {
	log       eventlog.Log
	logger    *slog.Logger
	snapshots checkpoint.Store
	backlog   chan *head

	mu    sync.Mutex
	cache *simplelru.LRU[string, *head]
}

func newStates(log eventlog.Log, c config) (*states, error) {
	cache, err := simplelru.NewLRU[string, *head](c.cacheSize, nil)
	// A fold refuses a gap in a session's versions, so no snapshot has skipped a commit.
	// Sharing the version also keeps an older host from replacing that of a tombstone.
	version := fmt.Sprintf("format %d, fold %d", eventlog.Format, fsm.FoldVersion)
	return &states{
		log: log, logger: c.logger, cache: cache, backlog: make(chan *head, snapshotBacklog),
		snapshots: checkpoint.Store{Log: log, Bucket: eventlog.Snapshots, Version: version},
	}, err
}

// cached returns a head that may be stale, or that of an absent session.
func (s *states) cached(session string) (*head, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, ok := s.cache.Get(session); ok {
		return at, true
	}
	return &head{}, false
}

func (s *states) keep(at *head) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, ok := s.cache.Peek(at.state.ID); at.position > 0 && (!ok || old.position < at.position) {
		s.cache.Add(at.state.ID, at)
	}
}

func (s *states) forget(session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.Remove(session)
}

// current returns a session as of the newest commit.
func (s *states) current(ctx context.Context, session string) (*head, error) {
	at, cached := s.cached(session)
	var err error
	// A cached head can be further behind than the snapshot.
	farBehind := at.state.Version + longTail
	if cached {
		at, err = s.catchUp(ctx, session, at, farBehind)
	}
	if err == nil && (!cached || at.state.Version >= farBehind) {
		at, err = s.load(ctx, session, at)
	}
	if err != nil {
		return nil, err
	}
	s.keep(at)
	return at, nil
}

// load reads on from a head, or from the snapshot if that is later.
func (s *states) load(ctx context.Context, session string, from *head) (*head, error) {
	if snapshot := s.snapshot(ctx, session); snapshot.position > from.position {
		from = snapshot
	}
	at, err := s.catchUp(ctx, session, from, math.MaxUint64)
	if err == nil && at.state.Version-from.state.Version >= longTail {
		s.schedule(at)
	}
	return at, err
}

// catchUp follows commits to the newest, or until it has reached a version.
func (s *states) catchUp(ctx context.Context, session string, at *head, until uint64) (*head, error) {
	for commit, err := range s.log.Read(ctx, session, at.position) {
		if err == nil {
			at, _, err = at.follow(commit)
		}
		if err != nil {
			return nil, err
		}
		if at.state.Version >= until {
			break
		}
	}
	return at, nil
}

// snapshot returns a session's snapshot, or the start if there is no good one.
// A failure to read it is none either: the log will do.
func (s *states) snapshot(ctx context.Context, session string) *head {
	cursor, data, _ := s.snapshots.Load(ctx, session)
	if data == nil {
		return &head{}
	}
	state, err := codec.State(data)
	if err != nil || state.ID != session {
		return &head{}
	}
	return &head{state: state, position: cursor.Position()}
}

// appended notes this host's own commit.
func (s *states) appended(before, after *head) {
	s.keep(after)
	if before.state.Version/snapshotEvery != after.state.Version/snapshotEvery {
		s.schedule(after)
	}
}

func (s *states) schedule(at *head) {
	if at.minWriter > eventlog.Format {
		return // This release may have passed over what a snapshot should hold.
	}
	select {
	case s.backlog <- at:
	default:
	}
}

func (s *states) writeSnapshot(ctx context.Context, at *head) error {
	data, err := at.state.Snapshot()
	if err != nil {
		return err
	}
	return s.snapshots.Save(ctx, at.state.ID, eventlog.CursorAt(s.log, at.position), data)
}

// writeSnapshots works off the backlog until life ends, and for a moment longer.
func (s *states) writeSnapshots(life context.Context) {
	ctx, cancel := linger(life, closeTimeout)
	defer cancel()
	for ctx.Err() == nil && (life.Err() == nil || len(s.backlog) > 0) {
		select {
		case at := <-s.backlog:
			if err := s.writeSnapshot(ctx, at); err != nil {
				s.logger.Warn("a snapshot was not written", "session", at.state.ID, "error", err)
			}
		case <-life.Done():
		}
	}
}
