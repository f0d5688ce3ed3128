package turnstile

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/turnstile/turnstile/eventlog"
)

// watcherBacklog is how many commits wait for a watcher before it has to read
// the log instead.
const watcherBacklog = 32

// feed follows the log once for all of a host's watches, because a consumer for
// each watched session would not scale. It starts with the first watch.
type feed struct {
	started atomic.Bool

	mu       sync.RWMutex
	watchers map[string][]*watcher
}

// watcher is told of a session's commits from the moment that it is made.
type watcher struct {
	commits chan *eventlog.Commit
	missed  chan struct{}
	stop    func()
}

func (h *Host) watch(ctx context.Context, session string) (*watcher, error) {
	if err := h.check(session); err != nil {
		return nil, err
	}
	f := &h.feed
	if !f.started.Load() {
		head, err := h.log.Head(ctx)
		if err != nil {
			return nil, err
		}
		if f.started.CompareAndSwap(false, true) {
			h.spawn(func(ctx context.Context) { f.run(ctx, h.log, head) })
		}
	}
	w := &watcher{commits: make(chan *eventlog.Commit, watcherBacklog), missed: make(chan struct{}, 1)}
	w.stop = func() { f.remove(session, w) }
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watchers == nil {
		f.watchers = map[string][]*watcher{}
	}
	f.watchers[session] = append(f.watchers[session], w)
	return w, nil
}

func (f *feed) remove(session string, w *watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if rest := slices.DeleteFunc(f.watchers[session], func(other *watcher) bool { return other == w }); len(rest) > 0 {
		f.watchers[session] = rest
	} else {
		delete(f.watchers, session)
	}
}

// run goes on past a damaged commit, which is only its own session's trouble.
func (f *feed) run(ctx context.Context, log eventlog.Log, after eventlog.Position) {
	for {
		err := f.follow(ctx, log, after)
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

func (f *feed) follow(ctx context.Context, log eventlog.Log, after eventlog.Position) error {
	for commit, err := range log.Follow(ctx, after, f.watched) {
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

func (f *feed) watched(session string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.watchers[session]) > 0
}

// alertAll sends every watcher to the log, where it meets any error for itself.
func (f *feed) alertAll() {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, watchers := range f.watchers {
		for _, w := range watchers {
			w.alert()
		}
	}
}

func (w *watcher) alert() {
	select {
	case w.missed <- struct{}{}:
	default:
	}
}
