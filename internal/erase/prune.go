package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/parallel"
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

// Target is a session that a prune erases.
type Target struct {
	// Version spares a session that has been loaded again since it was listed. It is nil
	// for an erasure that was interrupted.
	Version *uint64
	// Known is the session's summary and last commit at that version, if they are sure.
	// That is all that a tombstone needs, so the session need not be loaded.
	Known *states.Folded
}

// Sender sends the erasures of a prune.
type Sender interface {
	// Erase erases a session, and returns the position of its tombstone. It spares a
	// damaged session, and leaves the checkpoints.
	Erase(ctx context.Context, session string, target Target) (eventlog.Position, error)
}

// Prune finishes the erasures that were interrupted, and erases the sessions that ended
// more than an age ago. It returns the ids of both kinds, also beside an error.
func (e Eraser) Prune(ctx context.Context, age time.Duration, lister Lister, sender Sender) ([]string, error) {
	if age < 0 {
		return nil, fmt.Errorf("%w: the age %s is negative", eventlog.ErrInvalid, age)
	}
	p := pruner{snapshots: e.States.Snapshots(), lister: lister, sender: sender, tombstones: checkpoint.Tombstones{}}
	var err error
	p.ends, err = findEnds(ctx, e.Reader)
	if err == nil {
		err = p.finishInterrupted(ctx)
	}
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
	snapshots checkpoint.Store
	lister    Lister
	sender    Sender
	ends      map[string]end

	// mu guards the rest while sessions are worked on side by side.
	mu     sync.Mutex
	erased []string
	// skipped holds the failures that concern only single sessions.
	skipped []error
	// tombstones holds all of the log's.
	tombstones checkpoint.Tombstones
}

func (p *pruner) finishInterrupted(ctx context.Context) error {
	var interrupted, long []string
	for session, end := range p.ends {
		if !end.erased {
			continue
		}
		p.tombstones[session] = end.position
		if end.unpurged {
			interrupted = append(interrupted, session)
		} else if mayHaveSnapshot(end.version) {
			long = append(long, session)
		}
	}
	err := parallel.Each(ctx, states.SnapshotConcurrency, long, func(ctx context.Context, session string) error {
		stale, err := p.snapshots.HoldsDataBefore(ctx, session, p.ends[session].position)
		if stale {
			p.mu.Lock()
			defer p.mu.Unlock()
			interrupted = append(interrupted, session)
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.eraseAll(ctx, interrupted, func(string) Target { return Target{} })
}

func (p *pruner) eraseEnded(ctx context.Context, age time.Duration) error {
	ended := map[string]*fsm.Summary{}
	var damaged []projections.Damage
	for _, phase := range []fsm.Phase{fsm.Closed, fsm.Detached} {
		page, err := p.lister.Sessions(ctx, projections.Query{Phase: phase})
		if err != nil && len(page.Damaged) == 0 {
			return err
		}
		damaged = page.Damaged
		for i, session := range page.Items {
			if time.Since(session.Updated) >= age {
				ended[session.ID] = &page.Items[i]
			}
		}
	}
	p.skipped = append(p.skipped, corruption.LeftOut("prune", damaged))
	return p.eraseAll(ctx, slices.Collect(maps.Keys(ended)), func(session string) Target { return p.target(ended[session]) })
}

func (p *pruner) target(listed *fsm.Summary) Target {
	target := Target{Version: &listed.Version}
	if end := p.ends[listed.ID]; !end.damaged && end.version == listed.Version {
		target.Known = &states.Folded{State: fsm.State{Summary: *listed}, Position: end.position, MinWriter: end.minWriter}
	}
	return target
}

func (p *pruner) eraseAll(ctx context.Context, sessions []string, target func(session string) Target) error {
	earlier := len(p.erased)
	defer func() { slices.Sort(p.erased[earlier:]) }()
	// Sessions that ended together lie in the same blocks of the server's files.
	slices.SortFunc(sessions, func(a, b string) int { return cmp.Compare(p.ends[a].position, p.ends[b].position) })
	for wave := range slices.Chunk(sessions, waveSize) {
		// One failure starts no further wave, but cuts no other erasure short.
		err := parallel.Each(ctx, waveSize, wave, func(_ context.Context, session string) error {
			return p.erase(ctx, session, target(session))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// erase returns only an error that would stop the erasure of other sessions too.
func (p *pruner) erase(ctx context.Context, session string, target Target) error {
	position, err := p.sender.Erase(ctx, session, target)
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
