package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/pause"
)

// awaitedLog is a log that is opened in the background, for as long as that
// takes. Until then it is in an outage like any other.
type awaitedLog struct {
	stop context.CancelFunc
	// tried closes when the first attempt has ended, and settled after the last.
	tried, settled chan struct{}
	log            eventlog.Log // nil unless the last attempt worked
	failure        atomic.Pointer[error]
}

// awaitLog starts to open a log. If waiting cannot mend a failure, it calls abort.
func awaitLog(ctx context.Context, open func(context.Context) (eventlog.Log, error), logger *slog.Logger, abort func(error)) *awaitedLog {
	l := &awaitedLog{tried: make(chan struct{}), settled: make(chan struct{})}
	l.failure.Store(new(errors.New("NATS has not answered yet")))
	ctx, l.stop = context.WithCancel(ctx)
	go func() {
		defer close(l.settled)
		for attempt := 0; ctx.Err() == nil; attempt++ {
			log, err := open(ctx)
			if err == nil || ctx.Err() != nil {
				l.log = log
				return
			}
			before := *l.failure.Swap(&err)
			if !mayPass(err) {
				abort(err)
				return
			}
			if before.Error() != err.Error() {
				logger.Warn("waiting for NATS", "error", err)
			}
			if attempt == 0 {
				close(l.tried)
			}
			pause.For(ctx, reconnectWait)
		}
	}()
	return l
}

func mayPass(err error) bool {
	_, down := errors.AsType[unreachable](err)
	return down || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, eventlog.ErrClosed)
}

// awaitFirstAttempt lets a mistake show before the command has started anything,
// but does not wait long for a server that is silent.
func (l *awaitedLog) awaitFirstAttempt() {
	select {
	case <-l.tried:
	case <-l.settled:
	case <-time.After(2 * time.Second):
	}
}

// opened waits for the log within a call's deadline.
func (l *awaitedLog) opened(ctx context.Context) (eventlog.Log, error) {
	select {
	case <-l.settled:
	default:
		ctx, cancel := context.WithTimeout(ctx, natslog.DefaultTimeout)
		defer cancel()
		select {
		case <-l.settled:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w (%w)", eventlog.ErrUnavailable, *l.failure.Load(), ctx.Err())
		}
	}
	if l.log == nil {
		return nil, eventlog.ErrClosed
	}
	return l.log, nil
}

// ID has to wait, since a wrong one would end up in cursors.
func (l *awaitedLog) ID() string {
	<-l.settled
	if l.log == nil {
		return ""
	}
	return l.log.ID()
}

func (l *awaitedLog) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return 0, err
	}
	return log.Append(ctx, commit, after)
}

func (l *awaitedLog) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		log, err := l.opened(ctx)
		if err != nil {
			yield(eventlog.Commit{}, err)
			return
		}
		log.Read(ctx, session, after)(yield)
	}
}

func (l *awaitedLog) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		select {
		case <-l.settled:
		case <-ctx.Done():
			yield(eventlog.Commit{}, ctx.Err())
			return
		}
		if l.log == nil {
			yield(eventlog.Commit{}, eventlog.ErrClosed)
			return
		}
		l.log.Follow(ctx, after, want)(yield)
	}
}

func (l *awaitedLog) Listen(ctx context.Context, session string, to eventlog.Receiver) (func(), error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return eventlog.Listen(ctx, log, session, to)
}

func (l *awaitedLog) Head(ctx context.Context) (eventlog.Position, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return 0, err
	}
	return log.Head(ctx)
}

func (l *awaitedLog) Purge(ctx context.Context, session string, before eventlog.Position) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Purge(ctx, session, before)
}

func (l *awaitedLog) Bucket(name eventlog.BucketName) eventlog.Bucket { return awaitedBucket{l, name} }

func (l *awaitedLog) Close() error {
	l.stop()
	<-l.settled
	if l.log == nil {
		return nil
	}
	return l.log.Close()
}

type awaitedBucket struct {
	log  *awaitedLog
	name eventlog.BucketName
}

func (b awaitedBucket) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	log, err := b.log.opened(ctx)
	if err != nil {
		return nil, 0, err
	}
	return log.Bucket(b.name).Get(ctx, key)
}

func (b awaitedBucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	log, err := b.log.opened(ctx)
	if err != nil {
		return 0, err
	}
	return log.Bucket(b.name).Put(ctx, key, value, revision)
}

func (b awaitedBucket) Delete(ctx context.Context, key string) error {
	log, err := b.log.opened(ctx)
	if err != nil {
		return err
	}
	return log.Bucket(b.name).Delete(ctx, key)
}

func (b awaitedBucket) Keys(ctx context.Context, prefix string) ([]string, error) {
	log, err := b.log.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.Bucket(b.name).Keys(ctx, prefix)
}
