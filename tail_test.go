package turnstile_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// watchAll is a watch of all sessions, and what it has seen.
type watchAll struct {
	stop context.CancelFunc

	mu   sync.Mutex
	seen []string
	err  error
}

// watchAll takes no event until open is closed, unless that is nil.
func (w *world) watchAll(host *turnstile.Host, after eventlog.Position, open <-chan struct{}) *watchAll {
	a := &watchAll{}
	var ctx context.Context
	ctx, a.stop = context.WithCancel(w.ctx)
	go func() {
		for entry, err := range host.Watch(ctx, eventlog.CursorAt(w.log, after)) {
			if open != nil {
				<-open
			}
			a.mu.Lock()
			a.err = err
			if err == nil {
				a.seen = append(a.seen, fmt.Sprint(entry.Event.Session, entry.Event.Version))
			}
			a.mu.Unlock()
		}
	}()
	synctest.Wait()
	return a
}

func (a *watchAll) result() ([]string, error) {
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.seen, a.err
}

func (w *world) everyEvent(host *turnstile.Host) (all []string) {
	for entry, err := range host.Events(w.ctx, eventlog.Cursor{}) {
		w.ok(err)
		all = append(all, fmt.Sprint(entry.Event.Session, entry.Event.Version))
	}
	return all
}

func TestWatchesOfAllSessionsShareOneFollower(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := w.meter()
		host := w.hostOn(line, turnstile.WithoutSweep())
		s := w.session(host, "s")
		var watches []*watchAll
		for range 100 {
			watches = append(watches, w.watchAll(host, 0, nil))
			w.churn(s, 1)
		}
		open := make(chan struct{})
		watches = append(watches, w.watchAll(host, 0, open))
		w.churn(s, 5000) // More than is kept for the one that is stuck.
		close(open)
		want := w.everyEvent(host)
		for _, watch := range watches {
			testkit.Same(w, testkit.Must(watch.result()), want)
		}
		expect(w, "followers", line.following.Load(), 1)
		for _, watch := range watches {
			watch.stop()
		}
		synctest.Wait()
		expect(w, "followers once nobody watches", line.following.Load(), 0)
	})
}

func TestANewWatchIsNotGivenWhatWasErased(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host(turnstile.WithoutSweep())
		w.watchAll(host, 0, nil)
		s := w.session(host, "s")
		w.churn(s, 3)
		w.ok(s.Erase(w.ctx))
		synctest.Wait()
		got := testkit.Must(w.watchAll(host, 0, nil).result())
		testkit.Same(w, got, w.everyEvent(host))
		expect(w, "events", len(got), 1)
	})
}

func TestDamageEndsOnlyTheWatchesThatComeToIt(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: testkit.Rotten(w.log, 3)}
		host, s := w.hostOn(line, turnstile.WithoutSweep()), w.session(w.host(turnstile.WithoutSweep()), "s")
		before := w.watchAll(host, 1, nil)
		line.Cut.Store(true) // The shared follower is behind when the next watch joins it.
		w.churn(s, 3)
		past := w.watchAll(host, 4, nil)
		line.Cut.Store(false)
		w.elapse(time.Second)
		version := w.do(s, fsm.ReportActivity{Content: "last"}).State.Version
		seen, err := before.result()
		w.is(err, eventlog.ErrCorrupt)
		expect(w, "events before the damage", len(seen), 1)
		testkit.Same(w, testkit.Must(past.result()), []string{fmt.Sprint("s", version)})
	})
}
