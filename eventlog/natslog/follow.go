package natslog

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

// A follower that hears nothing asks for the head, after a time that doubles
// between these. That is how it finds a last message that the feed has lost.
const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = 500 * time.Millisecond
)

// errDeclined unwinds a follower whose caller has left the loop.
var errDeclined = errors.New("the caller stopped")

// Follow implements [eventlog.Log]. It calls want on the caller's goroutine,
// just before it would yield the commit.
func (l *Log) Follow(ctx context.Context, after eventlog.Position, want func(session string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		f := follower{log: l, ctx: ctx, want: want, yield: yield, at: uint64(after)}
		if err := f.run(); !errors.Is(err, errDeclined) {
			yield(eventlog.Commit{}, err)
		}
	}
}

// follower is one Follow. It takes commits from the live feed for as long as
// each is the very next, and otherwise reads the stream. It has no state on the
// server, so there is nothing to restore after an outage or to remove at the end.
type follower struct {
	log   *Log
	ctx   context.Context
	want  func(session string) bool
	yield func(eventlog.Commit, error) bool
	at    uint64
}

func (f *follower) run() error {
	tap, err := f.log.feed.open()
	if err != nil {
		return err
	}
	defer f.log.feed.release(tap)

	client := f.log.client
	poll := time.NewTimer(0)
	defer poll.Stop()
	for wait, reconnected, failing := firstPoll, client.reconnected(), false; ; {
		select {
		case <-tap.ready:
			before := f.at
			err = f.drain(tap)
			if err == nil && f.at == before {
				continue // old news must not put off the poll
			}
		case <-poll.C:
			err = f.catchUpWithHead()
			wait = min(2*wait, lastPoll)
		case <-reconnected:
			wait, reconnected = firstPoll, client.reconnected()
			err = f.catchUpWithHead()
		case <-f.ctx.Done():
		case <-client.life.Done():
		}
		if stop := f.stopped(); stop != nil && !errors.Is(err, errDeclined) {
			return stop
		}
		if err != nil && !isOutage(err) {
			return err
		}
		if err != nil && !failing {
			f.log.logger.Warn("cannot follow the log; still trying", "position", f.at, "error", err)
		}
		failing = err != nil
		poll.Reset(wait)
	}
}

func isOutage(err error) bool {
	return !errors.Is(err, eventlog.ErrCorrupt) && (errors.Is(err, eventlog.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded))
}

func (f *follower) stopped() error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	return context.Cause(f.log.client.life)
}

func (f *follower) drain(tap *tap) error {
	messages, newest := tap.take()
	if newest.seq > f.at {
		switch durable, err := f.log.isDurable(f.ctx, newest); {
		case err != nil:
			return err
		case !durable:
			return f.catchUpWithHead()
		}
	}
	for _, m := range messages {
		if err := f.catchUp(m.seq - 1); err != nil {
			return err
		}
		if m.seq > f.at {
			if err := f.emit(&item{message: m}); err != nil {
				return err
			}
		}
	}
	return f.catchUp(newest.seq)
}

// isDurable reports whether a republished message is on disk, and so all before
// it. The server republishes a batch before it syncs it, but holds back gets
// until it has.
func (l *Log) isDurable(ctx context.Context, m message) (bool, error) {
	if m.header.Get(headerBatch) == "" {
		return true, nil
	}
	stored, err := l.client.begin(ctx).get(l.names.logStream, getRequest{Seq: m.seq})
	return bytes.Equal(stored.data, m.data), err
}

func (f *follower) catchUpWithHead() error {
	head, err := f.log.Head(f.ctx)
	if err != nil {
		return err
	}
	return f.catchUp(uint64(head))
}

func (f *follower) catchUp(through uint64) error {
	if f.at >= through {
		return nil
	}
	for item, err := range f.log.scan(f.ctx, everything, f.at, through, f.want == nil) {
		if err == nil {
			err = f.emit(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) emit(next *item) error {
	if err := f.stopped(); err != nil {
		return err
	}
	f.at = next.seq
	if f.want != nil && !f.want(lastToken(next.subject)) {
		return nil
	}
	commit, err := next.decode()
	if err == nil && !f.yield(commit, nil) {
		return errDeclined
	}
	return err
}
