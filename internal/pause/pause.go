// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"math/rand/v2"
	"time"
)

// For waits for d, and reports false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	// Timers that are due at once crash the race detector under synctest (golang/go#78156).
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff waits for [Delay], and reports false if ctx ends first.
func Backoff(ctx context.Context, attempt int, first, most time.Duration) bool {
	return For(ctx, Delay(attempt, first, most))
}

// Delay is the wait before a retry: about first for attempt 0, doubling up to most.
// The jitter keeps rivals from meeting again.
func Delay(attempt int, first, most time.Duration) time.Duration {
	d := min(first<<min(attempt, 20), most)
	return d/2 + rand.N(d/2+1)
}

// Retry repeats a call that reaches the log until its error is not transient, or ctx ends.
func Retry(ctx context.Context, transient func(error) bool, call func() error) error {
	for attempt := 0; ; attempt++ {
		err := call()
		if err == nil || !transient(err) {
			return err
		}
		if !Backoff(ctx, attempt, 20*time.Millisecond, time.Second) {
			return context.Cause(ctx)
		}
	}
}
