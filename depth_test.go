package turnstile_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/natstest"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// meteredWorld is a log on a real server, whose connection counts what it is sent.
type meteredWorld struct {
	*world
	nc *nats.Conn
}

func onMeteredServer(t *testing.T) meteredWorld {
	nc := natstest.Connect(t, natstest.Server(t))
	w := newWorld(t, testkit.Must(natslog.Open(t.Context(), nc)))
	w.ctx = t.Context()
	return meteredWorld{w, nc}
}

// sends fails the test if the server sends more than some bytes for what a new host does.
func (w meteredWorld) sends(most uint64, what string, do func(*turnstile.Host)) {
	w.Helper()
	host := w.host(turnstile.WithoutSweep())
	before := w.nc.Stats().InBytes
	do(host)
	w.ok(host.Close())
	if sent := w.nc.Stats().InBytes - before; sent > most {
		w.Errorf("%s: the server sent %d bytes, want at most %d", what, sent, most)
	}
}

func (w *world) raise(s *turnstile.Session, options ...turnstile.CallOption) string {
	w.Helper()
	return w.do(s, fsm.Ask{Title: "make", Options: allowOrDeny}, options...).Permission
}

var allowOrDeny = []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}}

func TestEventsAndWatchReadNothingBeforeTheirVersion(t *testing.T) {
	w := onMeteredServer(t)
	writer := w.host(turnstile.WithoutSweep())
	s := w.session(writer, "s")
	for i := range 100 {
		w.session(writer, fmt.Sprint("other", i))
		w.churn(s, 10)
	}
	last := w.state(s).Version
	w.ok(writer.Close())

	for _, left := range []uint64{1, 50, 200} {
		// Reading all would take 400 KB.
		most := 30_000 + 600*left
		w.sends(most, "events", func(host *turnstile.Host) {
			events, err := drain(host.Session("s").Events(w.ctx, last-left))
			w.ok(err)
			expect(w.world, "events", uint64(len(events)), left)
		})
		w.sends(most, "watch", func(host *turnstile.Host) {
			for event, err := range host.Session("s").Watch(w.ctx, last-left) {
				w.ok(err)
				expect(w.world, "version", event.Version, last-left+1)
				break
			}
		})
	}
}

func TestEventsStartAfterAnyVersion(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		s, other := w.session(host, "s"), w.session(host, "other")
		for i := range 20 {
			w.ok(s.Deny(w.ctx, w.raise(s))) // A denial is a commit of two events.
			w.churn(other, i%4)
		}
		w.churn(other, 30)
		all := testkit.Must(drain(s.Events(w.ctx, 0)))
		for after := range len(all) + 3 {
			rest := testkit.Must(drain(w.host(turnstile.WithoutSweep()).Session("s").Events(w.ctx, uint64(after))))
			testkit.Same(w, append([]fsm.Event{}, rest...), all[min(after, len(all)):])
		}
		w.is(errorOf(drain(host.Session("absent").Events(w.ctx, 100))), fsm.ErrNoSession)
	})
}

func TestAWatchFromTheMiddleLeavesTheStateWholeAndEndsWithAnErasure(t *testing.T) {
	onEachLog(t, func(w *world) {
		s, cold := w.session(w.host(), "s"), w.host().Session("s")
		w.churn(s, 40)
		var err error
		var event fsm.Event
		for event, err = range cold.Watch(w.ctx, 30) {
			if event.Version == 44 {
				expect(w, "mode", w.state(cold).Mode, "ask-mode")
				w.ok(s.Erase(w.ctx))
			}
		}
		w.is(err, fsm.ErrErased)
		for _, after := range []uint64{30, 45, 99} {
			events, err := drain(w.host().Session("s").Watch(w.ctx, after))
			w.is(err, fsm.ErrErased)
			expect(w, "has the tombstone", len(events) == 1, after < 45)
		}
		w.is(errorOf(cold.AuditPage(w.ctx, 3, 1)), fsm.ErrErased)
	})
}

func TestEveryPageOfAnAuditIsPartOfTheWhole(t *testing.T) {
	w := newWorld(t, memlog.New())
	host := w.host()
	s, other := w.session(host, "s"), w.session(host, "other")
	epoch := w.attach(s, "first")
	forgotten, late, untold, abandoned := w.raise(s, epoch), w.raise(s, epoch), w.raise(s, epoch), w.raise(s, epoch)
	w.churn(s, 100)
	w.ok(s.Deny(w.ctx, forgotten))
	for i := range fsm.MaxRemembered {
		id := w.raise(s, epoch)
		w.churn(other, i%3)
		w.ok(s.Allow(w.ctx, id))
		w.do(s, fsm.Release{Permission: id, Option: "yes"}, epoch)
	}
	w.ok(s.Allow(w.ctx, late))
	w.ok(s.Allow(w.ctx, untold))
	w.churn(s, 100)
	w.do(s, fsm.Release{Permission: late, Option: "yes"}, epoch)
	w.do(s, fsm.Release{Permission: forgotten}, epoch)
	epoch = w.attach(s, "second")
	expect(w, "outcome", w.outcome(s, abandoned), fsm.Abandoned)
	w.churn(s, 100)
	w.raise(s, epoch)
	w.ok(s.Deny(w.ctx, w.raise(s, epoch)))
	w.churn(s, 100)

	all := testkit.Must(s.Audit(w.ctx))
	for _, limit := range []int{1, 7} {
		for after := range len(all) + 2 {
			want := projections.Page[projections.AuditEntry]{Items: all[min(after, len(all)):min(after+limit, len(all))]}
			if after+limit < len(all) {
				want.Next = strconv.Itoa(after + limit)
			}
			testkit.Same(w, testkit.Must(s.AuditPage(w.ctx, uint64(after), limit)), want)
		}
	}
	w.is(errorOf(s.AuditPage(w.ctx, 0, 0)), eventlog.ErrInvalid)
	w.is(errorOf(host.Session("absent").AuditPage(w.ctx, 0, 1)), fsm.ErrNoSession)
}

func TestAPageOfAnAuditCostsTheSameAtAnyDepth(t *testing.T) {
	w := onMeteredServer(t)
	writer := w.host(turnstile.WithoutSweep())
	s := w.session(writer, "s")
	epoch := w.attach(s, "link")
	late := w.raise(s, epoch)
	w.raise(s, epoch) // It is never answered.
	for range 400 {
		id := w.raise(s, epoch)
		w.ok(s.Allow(w.ctx, id))
		w.do(s, fsm.Release{Permission: id, Option: "yes"}, epoch)
	}
	w.churn(s, 600)
	w.ok(s.Deny(w.ctx, late))
	w.ok(errorOf(writer.Rebuild(w.ctx))) // It waits for the snapshot.
	w.ok(writer.Close())

	for _, after := range []uint64{0, 100, 250, 397, 500} {
		// Reading all would take 1 MB.
		w.sends(250_000, fmt.Sprint("the page after ", after), func(host *turnstile.Host) {
			page, err := host.Session("s").AuditPage(w.ctx, after, 5)
			w.ok(err)
			if after == 0 {
				expect(w.world, "the late outcome", page.Items[0].Outcome, fsm.Denied)
			}
		})
	}
}
