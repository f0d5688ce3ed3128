// Package feed brings a log's commits to a host's watches, at a cost to the log that does
// not grow with their number.
//
// A [Watcher] is handed each later commit of its session, or else is told that it has
// missed some, and then reads the log itself. Watches of all sessions share a [Tail]. No
// watch holds up another, and all is safe for concurrent use.
package feed

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/lifetime"
)

// Feed listens to the sessions that are watched. On a log that cannot listen, it follows
// the whole log from the first watch until its life ends.
type Feed struct {
	log     eventlog.Log
	life    *lifetime.Lifetime
	started atomic.Bool

	mu       sync.RWMutex
	watchers map[string][]*Watcher
}

// New returns a feed that has not started.
func New(log eventlog.Log, life *lifetime.Lifetime) *Feed {
	return &Feed{log: log, life: life, watchers: map[string][]*Watcher{}}
}

// Watch returns a watcher of a session, which the caller stops.
func (f *Feed) Watch(ctx context.Context, session string) (*Watcher, error) {
	w := &Watcher{
		feed: f, session: session, stop: func() {},
		commits: make(chan *eventlog.Commit, watcherBacklog), alerts: make(chan struct{}, 1),
	}
	if err := w.listen(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

func (f *Feed) listen(ctx context.Context, session string, w *Watcher) (stop func(), err error) {
	stop, err = eventlog.Listen(ctx, f.log, session, w)
	if errors.Is(err, errors.ErrUnsupported) {
		return f.add(ctx, session, w)
	}
	return stop, err
}

func (f *Feed) add(ctx context.Context, session string, w *Watcher) (stop func(), err error) {
	if err := f.start(ctx); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers[session] = append(f.watchers[session], w)
	return func() { f.remove(session, w) }, nil
}

func (f *Feed) start(ctx context.Context) error {
	if f.started.Load() {
		return nil
	}
	head, err := f.log.Head(ctx)
	if err != nil {
		return err
	}
	first := f.started.CompareAndSwap(false, true)
	if first {
		f.life.Spawn(func(ctx context.Context) { f.run(ctx, head) })
	}
	return nil
}

func (f *Feed) remove(session string, w *Watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	rest := slices.DeleteFunc(f.watchers[session], func(other *Watcher) bool { return other == w })
	if len(rest) > 0 {
		f.watchers[session] = rest
	} else {
		delete(f.watchers, session)
	}
}

// run goes on past a damaged commit, which is only its own session's trouble.
func (f *Feed) run(ctx context.Context, after eventlog.Position) {
	for {
		err := f.follow(ctx, after)
		damage, damaged := errors.AsType[*eventlog.CorruptError](err)
		if !damaged {
			f.started.Store(false)
		}
		f.alertAll()
		if !damaged {
			return
		}
		after = damage.Position
	}
}

func (f *Feed) follow(ctx context.Context, after eventlog.Position) error {
	for commit, err := range f.log.Follow(ctx, after, f.watched) {
		if err != nil {
			return err
		}
		f.mu.RLock()
		for _, w := range f.watchers[commit.Session] {
			w.Heard(&commit)
		}
		f.mu.RUnlock()
	}
	return nil
}

func (f *Feed) watched(session string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.watchers[session]) > 0
}

// alertAll sends every watcher to the log, where it meets any error for itself.
func (f *Feed) alertAll() {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, watchers := range f.watchers {
		for _, w := range watchers {
			w.Missed()
		}
	}
}
