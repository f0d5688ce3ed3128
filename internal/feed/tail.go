package feed

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/pause"
)

// Tail is a log whose followers share one follow of its end. One that is further behind
// follows the log by itself until it has caught up. Their commits must not be changed.
type Tail struct {
	eventlog.Log
	life *lifetime.Lifetime

	mu      sync.Mutex
	current *window // nil while nobody follows
}

// NewTail returns a tail that follows its log only while somebody follows the tail.
func NewTail(log eventlog.Log, life *lifetime.Lifetime) *Tail { return &Tail{Log: log, life: life} }

// Follow implements [eventlog.Log].
func (t *Tail) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		wanted := func(commit eventlog.Commit) bool { return want != nil && !want(commit.Session) || yield(commit, nil) }
		at, err := after, errRejoin
		for errors.Is(err, errRejoin) {
			at, err = t.follow(ctx, at, wanted)
		}
		if err != nil {
			yield(eventlog.Commit{}, err)
		}
	}
}

// follow returns how far it has come, and no error only when more has declined.
func (t *Tail) follow(ctx context.Context, at eventlog.Position, more func(eventlog.Commit) bool) (eventlog.Position, error) {
	w, err := t.join(ctx)
	if err != nil {
		return at, err
	}
	defer t.leave(w)
	// What the window holds already may have been erased since, so that comes from the log.
	joined := w.end()
	for {
		commits := w.follow(ctx, at)
		alone := at < max(joined, w.start())
		if alone {
			commits = t.Log.Follow(ctx, at, nil)
		}
		for commit, err := range commits {
			if err != nil || !more(commit) {
				return at, err
			}
			at = commit.Position
			if alone && at >= max(joined, w.start()) {
				break
			}
		}
	}
}

func (t *Tail) join(ctx context.Context) (*window, error) {
	if w := t.enter(nil); w != nil {
		return w, nil
	}
	var head eventlog.Position
	err := pause.Retry(ctx, eventlog.Transient, func() (err error) {
		head, err = t.Head(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t.enter(&head), nil
}

// enter counts a follower in the window that is being filled. If there is none, it opens
// one after a position, or without that returns nil.
func (t *Tail) enter(after *eventlog.Position) *window {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current == nil || t.current.ended() {
		if after == nil {
			return nil
		}
		ctx, stop := t.life.Bind(context.Background())
		w := &window{stop: stop, after: *after, moved: make(chan struct{})}
		t.current = w
		t.life.Spawn(func(context.Context) { w.fill(ctx, t.Log) })
	}
	t.current.followers++
	return t.current
}

func (t *Tail) leave(w *window) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.followers--
	if w.followers > 0 {
		return
	}
	w.stop()
	if t.current == w {
		t.current = nil
	}
}
