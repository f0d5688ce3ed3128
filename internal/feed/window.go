package feed

import (
	"context"
	"errors"
	"iter"
	"sort"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
)

// A window keeps about this much for followers that are busy.
const (
	windowCommits = 4096
	windowBytes   = 4 << 20
)

// errRejoin means that a window has ended at damage which its follower is past.
var errRejoin = errors.New("the follower needs a new window")

// window is the newest commits of a log.
type window struct {
	// followers is under the tail's lock.
	followers int
	stop      context.CancelFunc

	mu sync.RWMutex
	// commits holds all that lie past the position after.
	commits []eventlog.Commit
	after   eventlog.Position
	bytes   int
	// failure is why no more will come, and moved is closed and replaced at each change.
	failure error
	moved   chan struct{}
}

func (w *window) fill(ctx context.Context, log eventlog.Log) {
	for commit, err := range log.Follow(ctx, w.start(), nil) {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		w.mu.Lock()
		w.failure = err
		if err == nil {
			w.add(commit)
		}
		close(w.moved)
		w.moved = make(chan struct{})
		w.mu.Unlock()
	}
}

func (w *window) add(commit eventlog.Commit) {
	for len(w.commits) == windowCommits || w.bytes > windowBytes {
		w.after, w.bytes = w.commits[0].Position, w.bytes-size(w.commits[0])
		w.commits[0] = eventlog.Commit{}
		w.commits = w.commits[1:]
	}
	w.commits, w.bytes = append(w.commits, commit), w.bytes+size(commit)
}

func size(commit eventlog.Commit) (bytes int) {
	for _, record := range commit.Records {
		bytes += len(record.Data)
	}
	return bytes
}

// follow yields the commits past a position. It ends without an error if the window
// has moved past the follower.
func (w *window) follow(ctx context.Context, at eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		for ctx.Err() == nil {
			w.mu.RLock()
			commit, found := w.next(at)
			outrun, failure, moved := at < w.after, w.failure, w.moved
			w.mu.RUnlock()
			switch {
			case outrun:
				return
			case found:
				at = commit.Position
				if !yield(commit, nil) {
					return
				}
			case failure != nil:
				yield(eventlog.Commit{}, failureAt(at, failure))
				return
			default:
				select {
				case <-moved:
				case <-ctx.Done():
				}
			}
		}
		yield(eventlog.Commit{}, ctx.Err())
	}
}

// next needs the lock.
func (w *window) next(at eventlog.Position) (eventlog.Commit, bool) {
	i := sort.Search(len(w.commits), func(i int) bool { return w.commits[i].Position > at })
	if i == len(w.commits) {
		return eventlog.Commit{}, false
	}
	return w.commits[i], true
}

func failureAt(at eventlog.Position, failure error) error {
	if damage, ok := errors.AsType[*eventlog.CorruptError](failure); ok && damage.Position > 0 && damage.Position <= at {
		return errRejoin
	}
	return failure
}

func (w *window) start() eventlog.Position {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.after
}

func (w *window) end() eventlog.Position {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if len(w.commits) == 0 {
		return w.after
	}
	return w.commits[len(w.commits)-1].Position
}

func (w *window) ended() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.failure != nil
}
