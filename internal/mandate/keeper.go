// Package mandate keeps a host's copy of its namespace's policy and freezes.
//
// A host decides by a copy only within [Trust] of beginning the read that confirmed it,
// and whoever changes the namespace waits that long. So no clocks are compared, no host
// has to be told, and one that is idle reads nothing. A [Keeper] is safe for concurrent use.
package mandate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/feed"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/internal/states"
)

// Trust is how long a copy counts as confirmed.
const Trust = time.Second

// maxSlowReads bounds the reads in a row that take longer than they can be trusted.
const maxSlowReads = 5

// ErrUnconfirmed is the error of a host that cannot tell whether its copy is current.
var ErrUnconfirmed = fmt.Errorf("%w, so the namespace's policy and freezes cannot be confirmed; try again", eventlog.ErrUnavailable)

// Keeper holds the copy. Set its exported fields before the first call.
type Keeper struct {
	Log    eventlog.Log
	States *states.Cache
	Logger *slog.Logger
	// Redact is the host's own.
	Redact fsm.Redactor

	newest     atomic.Pointer[confirmation]
	refreshing atomic.Bool
	// installing orders the changes of newest.
	installing sync.Mutex
}

// confirmation is a copy, and when the read began that last found it current.
type confirmation struct {
	copy  *Copy
	began time.Time
}

// age takes the wall clock too, since the monotonic one stops while a machine sleeps.
func (c *confirmation) age() time.Duration {
	now := time.Now()
	return max(now.Sub(c.began), now.Round(0).Sub(c.began.Round(0)))
}

// Last returns the newest copy, however old, without reading. Before the first read it asks nothing.
func (k *Keeper) Last() *Copy { return k.last().copy }

func (k *Keeper) last() *confirmation {
	if newest := k.newest.Load(); newest != nil {
		return newest
	}
	k.newest.CompareAndSwap(nil, &confirmation{copy: &Copy{Redact: k.Redact, at: &states.Folded{}, superseded: make(chan struct{})}})
	return k.newest.Load()
}

// Current returns a copy to decide by now.
func (k *Keeper) Current(ctx context.Context) (*Copy, error) {
	last := k.last()
	age := last.age()
	if age < Trust/2 {
		return last.copy, nil
	}
	// One caller renews it early, so that a busy host's others never wait.
	if first := k.refreshing.CompareAndSwap(false, true); first {
		defer k.refreshing.Store(false)
	} else if age < Trust {
		return last.copy, nil
	}
	return k.Confirm(ctx)
}

// Confirm returns a copy that has every change which was made before the call.
func (k *Keeper) Confirm(ctx context.Context) (*Copy, error) {
	for range maxSlowReads {
		began := time.Now()
		at, err := k.read(ctx, k.last())
		if err != nil && !errors.Is(err, eventlog.ErrCorrupt) {
			return nil, err
		}
		if newest := k.install(at, err, began); newest.age() < Trust {
			return newest.copy, nil
		}
	}
	return nil, fmt.Errorf("%w: each read takes more than %s", ErrUnconfirmed, Trust)
}

// read returns as much of the namespace as it could read, also beside an error.
func (k *Keeper) read(ctx context.Context, last *confirmation) (*states.Folded, error) {
	at := last.copy.at
	if last.began.IsZero() {
		at = k.States.Snapshot(ctx, fsm.NamespaceID)
	}
	for commit, err := range k.Log.Read(ctx, fsm.NamespaceID, at.Position) {
		next := at
		if err == nil {
			next, _, err = at.Follow(commit)
		}
		if err != nil {
			return at, err
		}
		at = next
	}
	return at, nil
}

// install keeps the result of a read, unless another has come further.
func (k *Keeper) install(at *states.Folded, damage error, began time.Time) *confirmation {
	k.installing.Lock()
	defer k.installing.Unlock()
	last := k.last()
	next := &confirmation{copy: last.copy, began: began}
	if began.Before(last.began) {
		next.began = last.began
	}
	held := last.copy.at.Position
	if at.Position > held || at.Position == held && (damage != nil) != last.copy.damaged {
		next.copy = k.copyOf(at, damage, last.copy)
		defer close(last.copy.superseded)
	}
	k.newest.Store(next)
	return next
}

// Listen confirms the copy whenever the namespace has changed, until ctx ends. Decisions
// do not depend on it: it only lets links act at once.
func (k *Keeper) Listen(ctx context.Context, source *feed.Feed) {
	var watcher *feed.Watcher
	err := pause.Retry(ctx, eventlog.Transient, func() (err error) {
		watcher, err = source.Watch(ctx, fsm.NamespaceID)
		return err
	})
	if err != nil {
		return
	}
	defer watcher.Stop()
	for {
		err := pause.Retry(ctx, eventlog.Transient, func() error {
			if err := watcher.Resume(ctx); err != nil {
				return err
			}
			_, err := k.Confirm(ctx)
			return err
		})
		if err != nil {
			return
		}
		select {
		case <-watcher.Commits():
		case <-watcher.Alerts():
		case <-ctx.Done():
			return
		}
	}
}
