package main

import (
	"context"
	"runtime"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
)

// idleBudget is the heap that an idle session may take in the projections.
const idleBudget = 1 << 10

// growth sets a cost per session at the full size over the same at a tenth of it.
func (t *trial) growth(ctx context.Context, rounds int, cost func(ctx context.Context, t *trial, sessions int) (float64, error)) (samples, error) {
	at := func(sessions int) side {
		return func(ctx context.Context) (total float64, err error) {
			err = t.scoped(func(turn *trial) (err error) {
				total, err = cost(ctx, turn, sessions)
				return err
			})
			return total / float64(sessions), err
		}
	}
	return t.compare(ctx, rounds, at(t.fleet), at(t.fleet/10))
}

func createGrowthRow(ctx context.Context, t *trial) (samples, error) {
	return t.growth(ctx, t.slowRounds, func(ctx context.Context, t *trial, sessions int) (float64, error) {
		log, err := t.newStore(ctx)
		if err != nil {
			return 0, err
		}
		took, err := timed(func() error {
			return withHost(log, func(host *turnstile.Host) error { return create(ctx, host, 0, sessions) })
		})
		return float64(took / time.Microsecond), err
	})
}

func rebuildGrowthRow(ctx context.Context, t *trial) (samples, error) {
	return t.growth(ctx, t.slowRounds, func(ctx context.Context, t *trial, sessions int) (float64, error) {
		log, _, err := t.serveFleet(ctx, sessions)
		if err != nil {
			return 0, err
		}
		took, err := new(views).rebuild(ctx, log, sessions)
		return float64(took / time.Microsecond), err
	})
}

func heapGrowthRow(ctx context.Context, t *trial) (samples, error) {
	return t.growth(ctx, 1, func(ctx context.Context, t *trial, sessions int) (float64, error) {
		dir, err := t.fleetDir(ctx, sessions)
		if err != nil {
			return 0, err
		}
		log, err := t.openAsGuest(ctx, dir)
		if err != nil {
			return 0, err
		}
		return viewsHeap(ctx, log, sessions)
	})
}

// idleHeapRow measures sessions that have been opened and have no history, which
// the audit and the activity keep by design.
func idleHeapRow(ctx context.Context, t *trial) (samples, error) {
	log, err := t.newStoreAsGuest(ctx)
	if err == nil {
		err = withHost(log, func(host *turnstile.Host) error { return create(ctx, host, 0, t.fleet) })
	}
	if err != nil {
		return samples{}, err
	}
	heap, err := viewsHeap(ctx, log, t.fleet)
	return samples{turnstile: []float64{heap / float64(t.fleet)}, baseline: []float64{idleBudget}}, err
}

// hostHeapRow sets the heap of a host that has served a whole fleet over its heap
// when its cache had just filled. At the full scale that cache is the default one.
func hostHeapRow(ctx context.Context, t *trial) (samples, error) {
	log, err := t.newStoreAsGuest(ctx)
	if err != nil {
		return samples{}, err
	}
	before, cache := liveHeap(), t.fleet/10
	host, err := t.newHost(log, turnstile.WithCacheSize(cache))
	if err != nil {
		return samples{}, err
	}
	serve := func(from, to int) side {
		return func(ctx context.Context) (float64, error) {
			err := create(ctx, host, from, to)
			return (t.restingHeap() - before) / (1 << 20), err
		}
	}
	return t.compare(ctx, 1, serve(cache, t.fleet), serve(0, cache))
}

// viewsHeap returns the bytes that are freed when full projections are dropped.
func viewsHeap(ctx context.Context, log eventlog.Log, sessions int) (float64, error) {
	v := new(views)
	_, err := v.rebuild(ctx, log, sessions)
	full := liveHeap()
	runtime.KeepAlive(v)
	return full - liveHeap(), err
}

// restingHeap returns the least heap during a turn without work. At first the sweep
// is still catching up, and has anything from none to all of its buffers full.
func (t *trial) restingHeap() float64 {
	least := liveHeap()
	for start := time.Now(); time.Since(start) < t.turn; {
		time.Sleep(t.turn / 10)
		least = min(least, liveHeap())
	}
	return least
}

func liveHeap() float64 {
	// Pools take two collections to empty.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
