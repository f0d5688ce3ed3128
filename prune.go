package turnstile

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
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/parallel"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// Prune erases the sessions that were closed or detached, and have not changed,
// for longer than an age. It also finishes every erasure that was interrupted,
// whatever its age, and reads the whole log to find those. It returns the ids of
// both kinds, also beside an error.
//
// A session that is damaged, or that needs a later release, is left alone and named
// in the error. The others are still pruned.
func (h *Host) Prune(ctx context.Context, age time.Duration, options ...CallOption) ([]string, error) {
	if age < 0 {
		return nil, fmt.Errorf("%w: the age %s is negative", eventlog.ErrInvalid, age)
	}
	p := pruner{host: h, options: options}
	err := p.finishInterrupted(ctx)
	if err == nil {
		err = p.eraseEnded(ctx, age)
	}
	// An earlier prune may have stopped just here, so this is done with nothing erased too.
	if p.newest > 0 && (err == nil || len(p.erased) > 0) {
		if failure := h.dropCheckpoints(ctx, p.newest); failure != nil && err == nil {
			err = unfinishedError{failure}
		}
	}
	return p.erased, errors.Join(append(p.skipped, err)...)
}

// pruner is one call of Prune.
type pruner struct {
	host    *Host
	options []CallOption
	erased  []string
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
	unfinished := map[string]bool{}
	err = parallel.Each(ctx, states.SnapshotConcurrency, sessions, func(ctx context.Context, session string) error {
		stale, err := p.host.states.Snapshots().HoldsDataBefore(ctx, session, tombstones[session].position)
		mu.Lock()
		defer mu.Unlock()
		unfinished[session] = stale || tombstones[session].unpurged
		return err
	})
	for _, session := range sessions {
		p.newest = max(p.newest, tombstones[session].position)
		if err == nil && unfinished[session] {
			err = p.erase(ctx, session)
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
	for commit, err := range p.host.commits(ctx, 0) {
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
	page, err := p.host.Sessions(ctx, projections.Query{})
	if err != nil && len(page.Damaged) == 0 {
		return err
	}
	p.skipped = append(p.skipped, corruption.LeftOut("prune", page.Damaged))
	for _, session := range page.Items {
		if session.Phase != fsm.Closed && session.Phase != fsm.Detached || time.Since(session.Updated) < age {
			continue
		}
		// The version spares a session that has been loaded again since the list.
		if err := p.erase(ctx, session.ID, IfVersion(session.Version)); err != nil {
			return err
		}
	}
	return nil
}

// erase returns only an error that would stop the erasure of other sessions too.
func (p *pruner) erase(ctx context.Context, session string, conditions ...CallOption) error {
	pruning := []CallOption{func(c *Call) { c.pruning = true }}
	result, err := p.host.Session(session).Do(ctx, fsm.Erase{}, slices.Concat(conditions, pruning, p.options)...)
	switch {
	case err == nil:
		p.erased = append(p.erased, session)
		p.newest = max(p.newest, result.Position)
	case errors.Is(err, fsm.ErrVersion):
	case errors.Is(err, eventlog.ErrCorrupt), errors.Is(err, ErrTooOld):
		p.skipped = append(p.skipped, err)
	default:
		return err
	}
	return nil
}
