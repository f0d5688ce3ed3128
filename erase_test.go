package turnstile_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// holders counts the commits, snapshots and checkpoints that hold a text.
func (w *world) holders(session, text string) (count int) {
	for commit, err := range w.log.Read(w.ctx, session, 0) {
		w.ok(err)
		stored, err := eventlog.Encode(commit)
		w.ok(err)
		count += min(1, bytes.Count(stored, []byte(text)))
	}
	for _, name := range []eventlog.BucketName{eventlog.Snapshots, eventlog.Checkpoints} {
		keys, err := w.log.Bucket(name).Keys(w.ctx, "")
		w.ok(err)
		for _, key := range keys {
			value, _, err := w.log.Bucket(name).Get(w.ctx, key)
			w.ok(err)
			_, packed, _ := bytes.Cut(value, []byte("\n"))
			data, err := s2.Decode(nil, packed)
			w.ok(err)
			count += min(1, bytes.Count(data, []byte(text)))
		}
	}
	return count
}

func TestErasureLeavesNoTextAndIsFinal(t *testing.T) {
	onEachLog(t, func(w *world) {
		writer, host := w.host(), w.host()
		s := w.session(writer, "s")
		w.do(s, fsm.Ask{Title: "secret"})
		w.do(s, fsm.Label{Labels: map[string]string{"note": "secret"}})
		w.churn(s, 130)
		w.do(w.session(writer, "kept"), fsm.Ask{})
		w.ok(writer.Close())
		runner := projections.Start(w.log, projections.Config{}, &projections.Sessions{}, &projections.Inbox{}, &projections.Audit{})
		w.ok(runner.Sync(w.ctx))
		w.ok(runner.Close())
		expect(w, "two commits, a snapshot and three checkpoints", w.holders("s", "secret"), 6)

		cached := host.Session("s")
		w.state(cached)
		awaited := inBackground(func() (fsm.Resolution, error) { return cached.Await(w.ctx, "p1") })
		w.ok(w.host().Session("s").Erase(w.ctx))
		expect(w, "holders", w.holders("s", "secret"), 0)
		w.is(errorOf(awaited()), fsm.ErrErased)
		w.is(cached.Allow(w.ctx, "p1"), fsm.ErrErased)
		w.is(cached.Init(w.ctx, fsm.Init{}), fsm.ErrErased)
		w.is(errorOf(cached.Audit(w.ctx)), fsm.ErrErased)
		w.ok(cached.Erase(w.ctx))
		events, err := drain(cached.Watch(w.ctx, 0))
		w.is(err, fsm.ErrErased)
		expect(w, "events", len(events), 1)

		sessions, err := host.Sessions(w.ctx, projections.Query{})
		w.ok(err)
		pending, err := host.Pending(w.ctx, projections.Query{})
		w.ok(err)
		expect(w, "listed", [2]int{len(sessions.Items), len(pending.Items)}, [2]int{1, 1})
	})
}

func TestErasingADamagedSessionMendsTheLists(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		s, kept := w.session(host, "s"), w.session(host, "kept")
		w.forge("s", w.do(s, fsm.Ask{Title: "secret"}), 1, "mode_changed", `{"mode":["secret"]}`)
		w.is(errorOf(s.State(w.ctx)), eventlog.ErrCorrupt)
		w.is(errorOf(host.Sessions(w.ctx, projections.Query{})), eventlog.ErrCorrupt)
		w.ok(kept.SetMode(w.ctx, "plan-mode"))

		w.ok(s.Erase(w.ctx))
		expect(w, "holders", w.holders("s", "secret"), 0)
		w.is(errorOf(s.State(w.ctx)), fsm.ErrErased)
		page, err := host.Sessions(w.ctx, projections.Query{})
		w.ok(err)
		expect(w, "sessions", len(page.Items), 1)
	})
}

func TestOneDamagedSessionDoesNotStopTheSweep(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.forge("bad", w.do(w.session(host, "bad"), fsm.Expire{}), 1, "mode_changed", `{"mode":[]}`)
		s := w.session(host, "s")
		w.do(s, fsm.Ask{Timeout: time.Second})
		w.elapse(2 * time.Second)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
	})
}

func TestPruneErasesOnlyWhatEndedLongAgo(t *testing.T) {
	onFakeClock(t, func(w *world) {
		host := w.host()
		w.session(host, "idle")
		w.do(w.session(host, "closed"), fsm.Close{})
		w.attach(host.Session("detached"), "a")
		w.do(host.Session("detached"), fsm.Detach{Epoch: 1})
		w.elapse(time.Minute)
		w.do(w.session(host, "recent"), fsm.Close{})

		erased, err := host.Prune(w.ctx, time.Minute)
		w.ok(err)
		expect(w, "erased", fmt.Sprint(erased), "[closed detached]")
		w.is(errorOf(host.Session("closed").State(w.ctx)), fsm.ErrErased)
		w.is(errorOf(host.Prune(w.ctx, -1)), eventlog.ErrInvalid)
	})
}
