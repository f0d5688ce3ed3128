package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/turnstile/turnstile/internal/pause"
)

// What the commands aim to stay within, beside their code.
const (
	pendingMemory = 100 << 20
	serveMemory   = 340 << 20
)

const (
	memoryInterval = 100 * time.Millisecond
	// gcPercent is half of Go's default. A heap that is far past its aim is mostly lists,
	// which stay, so room for as much garbage again would be memory spent on little.
	gcPercent = 50
)

// aimForMemory has garbage collected early rather than let the process pass a size, until
// stop is called. Left alone, the heap grows to twice what is in use, which includes
// the blocks that an embedded server has just read or written. GOMEMLIMIT and GOGC win.
func (a *app) aimForMemory(ctx context.Context, bytes int64) (stop func()) {
	if !a.ownsProcess || a.getenv("GOMEMLIMIT") != "" || a.getenv("GOGC") != "" {
		return func() {}
	}
	debug.SetGCPercent(gcPercent)
	ctx, cancel := context.WithCancel(ctx)
	var adjusting sync.WaitGroup
	adjusting.Go(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for going := true; going; going = pause.For(ctx, memoryInterval) {
			metrics.Read(live)
			debug.SetMemoryLimit(memoryLimit(bytes, int64(live[0].Value.Uint64())))
		}
	})
	return func() {
		cancel()
		adjusting.Wait()
	}
}

// memoryLimit gives way as the heap in use nears the aim, since a fixed limit would have
// the collector run all the time. Further on, gcPercent is the stricter of the two.
func memoryLimit(aim, live int64) int64 { return aim + 3*max(0, live-aim*4/5) }
