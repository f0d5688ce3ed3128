package erase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/parallel"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Lister lists sessions, and those that are damaged beside an error.
type Lister interface {
	Sessions(context.Context, projections.Query) (projections.Page[fsm.Summary], error)
}

// Sender sends the erasures of a prune.
type Sender interface {
	// Erase erases a session, at a version if one is given, and returns the position of
	// its tombstone. It spares a damaged session, and leaves the checkpoints.
	Erase(ctx context.Context, session string, version *uint64) (eventlog.Position, error)
}

// Prune finishes the erasures that were interrupted, and erases the sessions that ended
// more than an age ago. It returns the ids of both kinds, also beside an error.
func (e Eraser) Prune(ctx context.Context, age time.Duration, lister Lister, sender Sender) ([]string, error) {
	if age < 0 {
		return nil, fmt.Errorf("%w: the age %s is negative", eventlog.ErrInvalid, age)
	}
	p := pruner{reader: e.Reader, snapshots: e.States.Snapshots(), lister: lister, sender: sender}
	err := p.finishInterrupted(ctx)
	if err == nil {
		err = p.eraseEnded(ctx, age)
	}
	// An earlier prune may have stopped just here, so this is done with nothing erased too.
	if p.newest > 0 && (err == nil || len(p.erased) > 0) {
		failure := e.DropCheckpoints(ctx, p.newest)
		if failure != nil && err == nil {
			err = failure
		}
	}
	return p.erased, errors.Join(append(p.skipped, err)...)
}

// pruner is one call of Prune.
type pruner struct {
	reader    pass.Reader
	snapshots checkpoint.Store
	lister    Lister
	sender    Sender

	erased []string
	// skipped holds the failures that concern only single sessions.
	skipped []error
	// newest is the position of the log's last tombstone.
	newest eventlog.Position
}

func (p *pruner) finishInterrupted(ctx context.Context) error {
	tombstones, err := p.findTombstones(ctx)
	if err != nil {
		return err
	}
	sessions := slices.Sorted(maps.Keys(tombstones))
	var mu sync.Mutex
	interrupted := map[string]bool{}
	err = parallel.Each(ctx, states.SnapshotConcurrency, sessions, func(ctx context.Context, session string) error {
		stale, err := p.snapshots.HoldsDataBefore(ctx, session, tombstones[session].position)
		mu.Lock()
		defer mu.Unlock()
		interrupted[session] = stale || tombstones[session].unpurged
		return err
	})
	for _, session := range sessions {
		p.newest = max(p.newest, tombstones[session].position)
		if err == nil && interrupted[session] {
			err = p.erase(ctx, session, nil)
		}
	}
	return err
}

// tombstone is the last commit of an erased session.
type tombstone struct {
	position eventlog.Position
	// unpurged says that earlier commits are still stored.
	unpurged bool
}

// findTombstones asks the log itself, since no projection keeps an erased session.
func (p *pruner) findTombstones(ctx context.Context) (map[string]tombstone, error) {
	tombstones, seen := map[string]tombstone{}, map[string]bool{}
	for commit, err := range p.reader.Commits(ctx, 0) {
		damage, damaged := errors.AsType[*eventlog.CorruptError](err)
		switch {
		case damaged:
			commit.Session = damage.Session
		case err != nil:
			return nil, err
		case states.IsTombstone(commit):
			tombstones[strings.Clone(commit.Session)] = tombstone{commit.Position, seen[commit.Session]}
		}
		if !seen[commit.Session] {
			seen[strings.Clone(commit.Session)] = true
		}
	}
	return tombstones, nil
}

func (p *pruner) eraseEnded(ctx context.Context, age time.Duration) error {
	page, err := p.lister.Sessions(ctx, projections.Query{})
	if err != nil && len(page.Damaged) == 0 {
		return err
	}
	p.skipped = append(p.skipped, corruption.LeftOut("prune", page.Damaged))
	for _, session := range page.Items {
		if session.Phase != fsm.Closed && session.Phase != fsm.Detached || time.Since(session.Updated) < age {
			continue
		}
		// The version spares a session that has been loaded again since the list.
		if err := p.erase(ctx, session.ID, &session.Version); err != nil {
			return err
		}
	}
	return nil
}

// erase returns only an error that would stop the erasure of other sessions too.
func (p *pruner) erase(ctx context.Context, session string, version *uint64) error {
	position, err := p.sender.Erase(ctx, session, version)
	switch {
	case err == nil:
		p.erased = append(p.erased, session)
		p.newest = max(p.newest, position)
	case errors.Is(err, fsm.ErrVersion):
	case errors.Is(err, eventlog.ErrCorrupt), errors.Is(err, states.ErrTooOld):
		p.skipped = append(p.skipped, err)
	default:
		return err
	}
	return nil
}
