package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

const (
	// pruneBudget is how many sessions a prune should erase in a second.
	pruneBudget = 2000
	// erasuresPerTurn is fixed, since an archive has only so many sessions to erase.
	erasuresPerTurn = 15
)

// archiveGrowth sets a figure on the full archive over the same on a hundredth of it.
func (t *trial) archiveGrowth(ctx context.Context, prepare func(dir string, sessions int) (side, error)) (samples, error) {
	var sides [2]side
	for i, sessions := range []int{t.archive, max(t.archive/100, 4*pageSize)} {
		dir, err := t.archiveDir(ctx, sessions)
		if err == nil {
			sides[i], err = prepare(dir, sessions)
		}
		if err != nil {
			return samples{}, err
		}
	}
	return t.compare(ctx, t.rounds, sides[0], sides[1])
}

func (t *trial) hostOn(ctx context.Context, dir string) (*turnstile.Host, error) {
	log, err := t.openStore(ctx, dir)
	if err != nil {
		return nil, err
	}
	return t.newHost(log)
}

// listGrowthRow takes the slowest kind of page, each read just after a session is created.
func listGrowthRow(ctx context.Context, t *trial) (samples, error) {
	return t.archiveGrowth(ctx, func(dir string, sessions int) (side, error) {
		host, err := t.hostOn(ctx, dir)
		if err != nil {
			return nil, err
		}
		half, err := host.Sessions(ctx, projections.Query{Limit: sessions / 2})
		queries := []projections.Query{
			{Limit: pageSize, After: half.Next},
			{Limit: 1, Session: sessionID(sessions - 1)},
			{Limit: pageSize, Labels: rareLabels},
			{Limit: pageSize, Labels: commonLabels, Phase: fsm.Closed},
		}
		return func(ctx context.Context) (slowest float64, err error) {
			for _, query := range queries {
				took, err := t.pageTime(ctx, host, query)
				if err != nil {
					return 0, err
				}
				slowest = max(slowest, took)
			}
			return slowest, nil
		}, err
	})
}

// pageTime returns the median of a fixed number of pages, so that a small archive stays small.
func (t *trial) pageTime(ctx context.Context, host *turnstile.Host, query projections.Query) (float64, error) {
	return medianOf(25, func() (time.Duration, error) {
		if err := host.Session("sess_"+rand.Text()).Init(ctx, opening()); err != nil {
			return 0, err
		}
		return timed(func() error {
			page, err := host.Sessions(ctx, query)
			if err == nil && len(page.Items) != query.Limit {
				err = fmt.Errorf("the page for %+v has %d sessions", query, len(page.Items))
			}
			return err
		})
	})
}

func medianOf(count int, job func() (time.Duration, error)) (float64, error) {
	times := make([]float64, count)
	for i := range times {
		took, err := job()
		if err != nil {
			return 0, err
		}
		times[i] = milliseconds(took)
	}
	return median(times), nil
}

// eraseGrowthRow erases through the host that holds the store.
func eraseGrowthRow(ctx context.Context, t *trial) (samples, error) {
	return t.archiveGrowth(ctx, func(dir string, sessions int) (side, error) {
		host, err := t.hostOn(ctx, dir)
		return erasures(host, sessions, func(ctx context.Context, session string) error {
			return host.Session(session).Erase(ctx)
		}), err
	})
}

// eraseProcessGrowthRow times whole processes. This one holds the store, as a running
// serve would, or each would time the start of a server.
func eraseProcessGrowthRow(ctx context.Context, t *trial) (samples, error) {
	binary, err := t.turnstileBinary(ctx)
	if err != nil {
		return samples{}, err
	}
	return t.archiveGrowth(ctx, func(dir string, sessions int) (side, error) {
		host, err := t.hostOn(ctx, dir)
		return erasures(host, sessions, func(ctx context.Context, session string) error {
			_, err := output(exec.CommandContext(ctx, binary, "erase", session, "--dir", dir))
			return err
		}), err
	})
}

// erasures returns a side that erases idle sessions from all over an archive. Each is read
// first, or only the small archive's would lie in a block that the server has cached.
func erasures(host *turnstile.Host, sessions int, erase func(ctx context.Context, session string) error) side {
	const stride = 7919 // A prime, so that it comes to every session once.
	next := 0
	return func(ctx context.Context) (float64, error) {
		return medianOf(erasuresPerTurn, func() (time.Duration, error) {
			for range sessions {
				next = (next + stride) % sessions
				state, err := host.Session(sessionID(next)).State(ctx)
				if err == nil && state.Phase == fsm.Idle && len(state.Labels) == len(commonLabels) && next != sessions-1 {
					return timed(func() error { return erase(ctx, state.ID) })
				}
			}
			return 0, fmt.Errorf("none of %d sessions is left to erase", sessions)
		})
	}
}

// pruneRow times a whole prune, with its search, on a new host and a copy of one store.
func pruneRow(ctx context.Context, t *trial) (samples, error) {
	closed, err := t.tempDir()
	if err == nil {
		err = t.scoped(func(t *trial) error { return t.fillClosed(ctx, closed) })
	}
	if err != nil {
		return samples{}, err
	}
	prune := func(ctx context.Context) (rate float64, err error) {
		err = t.scoped(func(t *trial) (err error) {
			rate, err = t.pruneCopy(ctx, closed)
			return err
		})
		return rate, err
	}
	return t.compare(ctx, t.slowRounds, prune, func(context.Context) (float64, error) { return pruneBudget, nil })
}

// fillClosed writes a tenth of a fleet, and closes every session.
func (t *trial) fillClosed(ctx context.Context, dir string) error {
	host, err := t.hostOn(ctx, dir)
	if err != nil {
		return err
	}
	return each(t.fleet/10, crowd, func(i int) error {
		if err := enlist(ctx, host, i); err != nil {
			return err
		}
		_, err := host.Session(sessionID(i)).Do(ctx, fsm.Close{})
		return err
	})
}

func (t *trial) pruneCopy(ctx context.Context, original string) (float64, error) {
	dir, err := t.tempDir()
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(original))
	}
	if err != nil {
		return 0, err
	}
	host, err := t.hostOn(ctx, dir)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	erased, err := host.Prune(ctx, 0)
	if err == nil && len(erased) != t.fleet/10 {
		err = fmt.Errorf("the prune erased %d sessions of %d", len(erased), t.fleet/10)
	}
	return float64(len(erased)) / time.Since(start).Seconds(), err
}
