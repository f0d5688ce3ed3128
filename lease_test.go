package turnstile_test

import (
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestADeadHostsSessionsAreDetached(t *testing.T) {
	onEachLog(t, func(w *world) {
		owner := w.host(turnstile.WithLease(turnstile.MinLease))
		for _, id := range []string{"a", "b"} {
			w.do(owner.Session(id), fsm.Ask{}, w.attach(owner.Session(id), id))
		}
		w.ok(owner.Close())
		other := w.host()
		for _, id := range []string{"a", "b"} {
			w.until(other.Session(id), func(s fsm.State) bool { return s.Phase == fsm.Detached })
			expect(w, "outcome", w.outcome(other.Session(id), "p1"), fsm.Abandoned)
		}
	})
}

func TestALeaseLapsesOnlyAfterAFullSilentTerm(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		owned, seen := w.hostOn(line).Session("s"), w.host().Session("s")
		epoch := w.attach(owned, "a")
		w.elapse(10 * turnstile.DefaultLease)
		line.Cut.Store(true)
		w.elapse(turnstile.DefaultLease * 7 / 10)
		expect(w, "phase within the term", w.state(seen).Phase, fsm.Idle)
		w.elapse(turnstile.DefaultLease)
		expect(w, "phase after it", w.state(seen).Phase, fsm.Detached)

		line.Cut.Store(false)
		w.is(errorOf(owned.Do(w.ctx, fsm.Ask{}, epoch)), fsm.ErrFenced)
		w.elapse(time.Second)
		w.do(owned, fsm.Attach{ID: "b", Resume: 1})
		w.elapse(10 * turnstile.DefaultLease)
		expect(w, "phase after the owner is back", w.state(seen).Phase, fsm.Idle)
	})
}

func TestAnOutageOfTheLogDetachesNobody(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		seen := w.hostOn(line).Session("s")
		w.attach(w.hostOn(line).Session("s"), "a")
		w.elapse(turnstile.DefaultLease)
		line.Cut.Store(true)
		w.elapse(10 * turnstile.DefaultLease)
		line.Cut.Store(false)
		w.elapse(10 * turnstile.DefaultLease)
		expect(w, "phase", w.state(seen).Phase, fsm.Idle)
	})
}

func TestADetachDuringAnOutageIsRecordedAfterIt(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		s := w.hostOn(line).Session("s")
		w.attach(s, "a")
		line.Cut.Store(true)
		w.is(errorOf(s.Do(w.ctx, fsm.Detach{Epoch: 1})), eventlog.ErrUnavailable)
		w.elapse(time.Minute)
		line.Cut.Store(false)
		w.elapse(2 * time.Second)
		expect(w, "phase", w.state(s).Phase, fsm.Detached)
	})
}

func TestAReplacedOwnerReleasesNoAllowFromItsCache(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.host().Session("s")
		epoch := w.attach(s, "a")
		w.do(s, fsm.Ask{Options: []fsm.Option{{ID: "once", Kind: fsm.AllowOnce}}}, epoch)
		w.ok(s.Allow(w.ctx, "p1"))
		w.attach(w.host().Session("s"), "b")
		w.is(errorOf(s.Do(w.ctx, fsm.Release{Permission: "p1", Option: "once"}, epoch)), fsm.ErrFenced)
	})
}
