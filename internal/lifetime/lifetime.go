// Package lifetime ties goroutines and calls to the life of a host.
//
// Once End has returned, every task has finished, no other will start, and every
// bound context ends with [ErrClosed] as its cause. A Lifetime is safe for
// concurrent use.
package lifetime

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrClosed is the cause of what ends with a lifetime.
var ErrClosed = errors.New("the host is closed")

// Lifetime lasts from [New] to [Lifetime.End].
type Lifetime struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	mu      sync.Mutex // orders Spawn and End
	running sync.WaitGroup
}

// New begins a lifetime.
func New() *Lifetime {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Lifetime{ctx: ctx, cancel: cancel}
}

// End tells the tasks to stop, and waits for them.
func (l *Lifetime) End() {
	l.mu.Lock()
	l.cancel(ErrClosed)
	l.mu.Unlock()
	l.running.Wait()
}

// Ended reports whether End has been called.
func (l *Lifetime) Ended() bool { return l.ctx.Err() != nil }

// Spawn runs a task that may last until the end, unless that has come.
func (l *Lifetime) Spawn(task func(context.Context)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.Ended() {
		l.running.Go(func() { task(l.ctx) })
	}
}

// Bind returns a context that also ends with the lifetime.
func (l *Lifetime) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if l.Ended() {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(l.ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Linger returns a context that ends a while after its parent, for a task's last writes.
func Linger(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
