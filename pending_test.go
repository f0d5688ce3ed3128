package turnstile_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

const largeBytes = 120_000

func largeAsk() fsm.Ask {
	text := []byte(strconv.Quote(strings.Repeat("x", largeBytes/2)))
	return fsm.Ask{Title: "edit", Input: text, Content: text}
}

// pages follows a list of pending requests to its end.
func (w *world) pages(host *turnstile.Host, query projections.Query) (all []fsm.Request, pages int) {
	w.Helper()
	for more := true; more; more = query.After != "" {
		page, err := host.Pending(w.ctx, query)
		w.ok(err)
		all, query.After = append(all, page.Items...), page.Next
		pages++
	}
	return all, pages
}

func TestLargeRequestsAreListedWholeInPagesOfBoundedSize(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		sessions := []*turnstile.Session{w.session(host, "a"), w.session(host, "b")}
		for i := range 20 {
			w.do(sessions[i%2], largeAsk())
			w.raise(sessions[i%2])
		}
		w.ok(sessions[0].Deny(w.ctx, "p3"))
		var inbox projections.Inbox
		runner := projections.Start(w.log, projections.Config{}, &inbox)
		w.ok(runner.Sync(w.ctx))
		w.ok(runner.Close())
		want := testkit.Must(inbox.List(projections.Query{Limit: 100}, nil)).Items
		expect(w, "requests", len(want), 39)

		// The second host starts from the checkpoint.
		w.ok(errorOf(host.Rebuild(w.ctx)))
		for _, host := range []*turnstile.Host{host, w.host()} {
			for limit, wantPages := range map[int]int{0: 1, 100: 3, 4: 10} {
				all, pages := w.pages(host, projections.Query{Limit: limit})
				expect(w, "the same requests", reflect.DeepEqual(all, want), true)
				expect(w, "pages", pages, wantPages)
			}
		}
		ofOne, _ := w.pages(host, projections.Query{Session: "b", Limit: 3})
		expect(w, "the same of one session", reflect.DeepEqual(ofOne, w.state(sessions[1]).Pending), true)
		expect(w, "problems", len(testkit.Must(host.Verify(w.ctx)).Problems), 0)
	})
}

// interrupted is a log on which something happens just before the first read.
type interrupted struct {
	eventlog.Log
	happen func()
}

func (l interrupted) Read(ctx context.Context, session string, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	l.happen()
	return l.Log.Read(ctx, session, after)
}

func TestAListGoesOnPastRequestsThatEndWhileItIsRead(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		erased, settled, open := w.session(host, "erased"), w.session(host, "settled"), w.session(host, "open")
		for _, s := range []*turnstile.Session{erased, settled, open} {
			w.do(s, largeAsk())
		}
		var failure error
		end := sync.OnceFunc(func() { failure = errors.Join(erased.Erase(w.ctx), settled.Deny(w.ctx, "p1")) })
		all, _ := w.pages(w.hostOn(interrupted{w.log, end}, turnstile.WithoutSweep()), projections.Query{Limit: 1})
		w.ok(failure)
		expect(w, "requests", len(all), 1)
		expect(w, "session", all[0].Session, "open")
	})
}

func TestALostRequestFailsOnlyItsSession(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		lost, sound := w.session(host, "lost"), w.session(host, "sound")
		w.do(lost, largeAsk())
		w.do(sound, largeAsk())
		last := w.do(lost, largeAsk())
		w.pages(host, projections.Query{})
		w.ok(w.log.Purge(w.ctx, "lost", last.Position))

		page, err := host.Pending(w.ctx, projections.Query{})
		w.is(err, eventlog.ErrCorrupt)
		expect(w, "damaged", page.Damaged[0].Session, "lost")
		expect(w, "requests", len(page.Items), 1)
	})
}

func liveHeap() int {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, so the heap is its own.
func TestAHostThatListsLargeRequestsDoesNotHoldThem(t *testing.T) {
	const waiting = 50
	w := newWorld(t, memlog.New())
	writer := w.host(turnstile.WithoutSweep())
	for i := range waiting {
		w.do(w.session(writer, fmt.Sprint("s", i)), largeAsk())
	}
	before := liveHeap()
	w.pages(w.host(), projections.Query{Limit: 100})
	if held := liveHeap() - before; held > waiting*largeBytes/2 {
		t.Errorf("the host holds %d bytes", held)
	}
}

func TestAPageOfRequestsReadsOnlyItsLargeOnes(t *testing.T) {
	w := onMeteredServer(t)
	host := w.host(turnstile.WithoutSweep())
	s := w.session(host, "s")
	for range 20 {
		w.raise(s)
	}
	for range 20 {
		w.do(s, largeAsk())
	}
	w.ok(errorOf(host.Rebuild(w.ctx)))
	w.ok(host.Close())
	for limit, most := range map[int]uint64{20: 30_000, 21: 4 * largeBytes} {
		w.sends(most, fmt.Sprint("a page of ", limit), func(host *turnstile.Host) {
			w.ok(errorOf(host.Pending(w.ctx, projections.Query{Limit: limit})))
		})
	}
}
