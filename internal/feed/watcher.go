package feed

import (
	"context"
	"sync/atomic"

	"github.com/turnstile/turnstile/eventlog"
)

// watcherBacklog is how many commits wait for a watcher before it has to read
// the log instead.
const watcherBacklog = 32

// Watcher is told of a session's commits from the moment that it is made. It is for one
// goroutine to use.
type Watcher struct {
	feed    *Feed
	session string
	stop    func()
	commits chan *eventlog.Commit
	alerts  chan struct{}
	dropped atomic.Bool
}

// Commits delivers commits, which are shared and must not be changed.
func (w *Watcher) Commits() <-chan *eventlog.Commit { return w.commits }

// Alerts signals that the log may hold commits that were not delivered. Call
// [Watcher.Resume], and then read them.
func (w *Watcher) Alerts() <-chan struct{} { return w.alerts }

// Resume listens again if the log has stopped telling of the session.
func (w *Watcher) Resume(ctx context.Context) error {
	dropped := w.dropped.Swap(false)
	if !dropped {
		return nil
	}
	return w.listen(ctx)
}

func (w *Watcher) listen(ctx context.Context) error {
	stop, err := w.feed.listen(ctx, w.session, w)
	if err != nil {
		w.dropped.Store(true)
		return err
	}
	w.stop()
	w.stop = stop
	return nil
}

// Stop ends the watch.
func (w *Watcher) Stop() { w.stop() }

// Heard implements [eventlog.Receiver].
func (w *Watcher) Heard(commit *eventlog.Commit) {
	select {
	case w.commits <- commit:
	default:
		w.Missed()
	}
}

// Missed implements [eventlog.Receiver].
func (w *Watcher) Missed() {
	select {
	case w.alerts <- struct{}{}:
	default:
	}
}

// Dropped implements [eventlog.Receiver].
func (w *Watcher) Dropped() {
	w.dropped.Store(true)
	w.Missed()
}
