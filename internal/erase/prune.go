package erase

import (
	"cmp"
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

// waveSize is how many erasures start together, so that their tombstones share a write
// to disk. If each started as another ended, they would come one at a time.
const waveSize = 128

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
	p := pruner{reader: e.Reader, snapshots: e.States.Snapshots(), lister: lister, sender: sender, tombstones: checkpoint.Tombstones{}}
	err := p.finishInterrupted(ctx)
	if err == nil {
		err = p.eraseEnded(ctx, age)
	}
	// An earlier prune may have stopped just here, so this is done with nothing erased too.
	if len(p.tombstones) > 0 && (err == nil || len(p.erased) > 0) {
		err = cmp.Or(err, e.clean(ctx, p.tombstones, true))
	}
	return p.erased, errors.Join(append(p.skipped, err)...)
}

// pruner is one call of Prune.
type pruner struct {
	reader    pass.Reader
	snapshots checkpoint.Store
	lister    Lister
	sender    Sender

	// mu guards the rest while sessions are worked on side by side.
	mu     sync.Mutex
	erased []string
	// skipped holds the failures that concern only single sessions.
	skipped []error
	// tombstones holds all of the log's.
	tombstones checkpoint.Tombstones
}

func (p *pruner) finishInterrupted(ctx context.Context) error {
	found, err := p.findTombstones(ctx)
	if err != nil {
		return err
	}
	interrupted := map[string]*uint64{}
	var long []string
	for session, tombstone := range found {
		p.tombstones[session] = tombstone.position
		if tombstone.unpurged {
			interrupted[session] = nil
		} else if mayHaveSnapshot(tombstone.version) {
			long = append(long, session)
		}
	}
	err = parallel.Each(ctx, states.SnapshotConcurrency, long, func(ctx context.Context, session string) error {
		stale, err := p.snapshots.HoldsDataBefore(ctx, session, found[session].position)
		if stale {
			p.mu.Lock()
			defer p.mu.Unlock()
			interrupted[session] = nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.eraseAll(ctx, interrupted)
}

// tombstone is the last commit of an erased session.
type tombstone struct {
	position eventlog.Position
	version  uint64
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
			version := commit.Version + uint64(len(commit.Records)) - 1
			tombstones[strings.Clone(commit.Session)] = tombstone{commit.Position, version, seen[commit.Session]}
		}
		if !seen[commit.Session] {
			seen[strings.Clone(commit.Session)] = true
		}
	}
	return tombstones, nil
}

func (p *pruner) eraseEnded(ctx context.Context, age time.Duration) error {
	versions := map[string]*uint64{}
	var damaged []projections.Damage
	for _, phase := range []fsm.Phase{fsm.Closed, fsm.Detached} {
		page, err := p.lister.Sessions(ctx, projections.Query{Phase: phase})
		if err != nil && len(page.Damaged) == 0 {
			return err
		}
		damaged = page.Damaged
		for _, session := range page.Items {
			if time.Since(session.Updated) >= age {
				// The version spares a session that has been loaded again since the list.
				versions[session.ID] = new(session.Version)
			}
		}
	}
	p.skipped = append(p.skipped, corruption.LeftOut("prune", damaged))
	return p.eraseAll(ctx, versions)
}

// eraseAll erases sessions, each at its version if it has one.
func (p *pruner) eraseAll(ctx context.Context, versions map[string]*uint64) error {
	earlier := len(p.erased)
	defer func() { slices.Sort(p.erased[earlier:]) }()
	for wave := range slices.Chunk(slices.Sorted(maps.Keys(versions)), waveSize) {
		// One failure starts no further wave, but cuts no other erasure short.
		err := parallel.Each(ctx, waveSize, wave, func(_ context.Context, session string) error {
			return p.erase(ctx, session, versions[session])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// erase returns only an error that would stop the erasure of other sessions too.
func (p *pruner) erase(ctx context.Context, session string, version *uint64) error {
	position, err := p.sender.Erase(ctx, session, version)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		p.erased = append(p.erased, session)
		p.tombstones[session] = position
	case errors.Is(err, fsm.ErrVersion):
	case errors.Is(err, eventlog.ErrCorrupt), errors.Is(err, states.ErrTooOld):
		p.skipped = append(p.skipped, err)
	default:
		return err
	}
	return nil
}
