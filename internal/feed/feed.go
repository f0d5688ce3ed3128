// Package feed follows a log once for all of a host's watches, because a consumer for
// each watched session would not scale.
//
// A watcher is handed each later commit of its session, or else is told that it has
// missed some, and then reads the log itself. No watcher holds up another. A [Feed]
// is safe for concurrent use.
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

// watcherBacklog is how many commits wait for a watcher before it has to read
// the log instead.
const watcherBacklog = 32

// Feed starts to follow its log with the first watch, and stops when its life ends.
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

// Watcher is told of a session's commits from the moment that it is made.
type Watcher struct {
	feed    *Feed
	session string
	commits chan *eventlog.Commit
	missed  chan struct{}
}

// Commits delivers commits, which are shared and must not be changed.
func (w *Watcher) Commits() <-chan *eventlog.Commit { return w.commits }

// Missed signals that the log may hold commits that were not delivered.
func (w *Watcher) Missed() <-chan struct{} { return w.missed }

// Stop ends the watch.
func (w *Watcher) Stop() { w.feed.remove(w) }

// Watch returns a watcher of a session, which the caller stops.
func (f *Feed) Watch(ctx context.Context, session string) (*Watcher, error) {
	if err := f.start(ctx); err != nil {
		return nil, err
	}
	w := &Watcher{feed: f, session: session, commits: make(chan *eventlog.Commit, watcherBacklog), missed: make(chan struct{}, 1)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers[session] = append(f.watchers[session], w)
	return w, nil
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

func (f *Feed) remove(w *Watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	rest := slices.DeleteFunc(f.watchers[w.session], func(other *Watcher) bool { return other == w })
	if len(rest) > 0 {
		f.watchers[w.session] = rest
	} else {
		delete(f.watchers, w.session)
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
			select {
			case w.commits <- &commit:
			default:
				w.alert()
			}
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
			w.alert()
		}
	}
}

func (w *Watcher) alert() {
	select {
	case w.missed <- struct{}{}:
	default:
	}
}
