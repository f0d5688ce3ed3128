package acp

import (
	"context"
	"errors"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// wake needs the lock.
func (c *connection) wake(l *link) {
	waker, running := c.wakers[l]
	if !running {
		waker = make(chan struct{}, 1)
		c.wakers[l] = waker
		c.workers.Go(func() { c.work(l, waker) })
	}
	select {
	case waker <- struct{}{}:
	default:
	}
}

// work runs a link's jobs, one at a time, and watches its session meanwhile.
func (c *connection) work(l *link, waker <-chan struct{}) {
	ctx, stopWatching := context.WithCancel(c.life)
	defer stopWatching()
	session, watching := c.host.Session(l.id), false
	for failures := 0; ctx.Err() == nil; {
		var j *job
		var command fsm.Command
		var epoch uint64
		var retired, attached bool
		c.locked(func() {
			if j, epoch = l.next(); j != nil {
				command = j.command
			} else if retired = l.retired(); retired {
				delete(c.wakers, l)
			}
			attached = l.epoch != 0
		})
		if attached && !watching {
			watching = true
			c.workers.Go(func() { c.watch(ctx, l, session) })
		}
		switch {
		case retired:
			return
		case j == nil:
			select {
			case <-waker:
			case <-ctx.Done():
			}
		case c.run(ctx, l, j, command, epoch):
			failures = 0
		default:
			pause.Backoff(ctx, failures, 20*time.Millisecond, time.Second)
			failures++
		}
	}
	// The log is unreachable. The host goes on trying a detachment by itself.
	detach := fsm.Detach{Reason: errEnded.Error()}
	c.locked(func() { detach.Epoch, detach.Unrecorded = l.epoch, l.dropped || len(l.jobs) > 1 })
	_, _ = session.Do(ctx, detach)
}

// run tries a job once, and reports false if the log could not be reached.
func (c *connection) run(ctx context.Context, l *link, j *job, command fsm.Command, epoch uint64) bool {
	session := c.host.Session(l.id)
	options := []turnstile.CallOption{turnstile.InEpoch(epoch), turnstile.Trace(j.trace), turnstile.Key(j.key)}
	if j.actor != (fsm.Actor{}) {
		options = append(options, turnstile.As(j.actor))
	}
	result, err := session.Do(ctx, command, options...)
	var fence fsm.State
	if errors.Is(err, fsm.ErrFenced) && epoch != 0 {
		var unread error
		if fence, unread = session.State(ctx); unread != nil {
			err = unread
		}
	}
	if err != nil && (ctx.Err() != nil || eventlog.Transient(err)) {
		return false
	}
	c.locked(func() {
		if fence.Version == 0 || !l.fenced(fence) {
			l.finish(j, result.Decision, err)
		}
	})
	return true
}

func (c *connection) watch(ctx context.Context, l *link, session *turnstile.Session) {
	for state, err := range session.States(ctx) {
		if ctx.Err() != nil {
			return
		}
		c.locked(func() {
			if l.see(state); err != nil {
				l.lose(err)
			}
			l.reconcile()
		})
	}
}
