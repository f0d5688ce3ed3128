package turnstile_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// failingLog lets a number of purges, puts and deletes through, and no more.
type failingLog struct {
	eventlog.Log
	left *atomic.Int64
}

func failAfter(log eventlog.Log, steps int) failingLog {
	l := failingLog{log, new(atomic.Int64)}
	l.left.Store(int64(steps))
	return l
}

func (l failingLog) step() error {
	if l.left.Add(-1) < 0 {
		return eventlog.ErrUnavailable
	}
	return nil
}

func (l failingLog) Purge(ctx context.Context, session string, before eventlog.Position) error {
	if err := l.step(); err != nil {
		return err
	}
	return l.Log.Purge(ctx, session, before)
}

func (l failingLog) Bucket(name eventlog.BucketName) eventlog.Bucket {
	return failingBucket{l.Log.Bucket(name), l}
}

type failingBucket struct {
	eventlog.Bucket
	log failingLog
}

func (b failingBucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if err := b.log.step(); err != nil {
		return 0, err
	}
	return b.Bucket.Put(ctx, key, value, revision)
}

func (b failingBucket) Delete(ctx context.Context, key string) error {
	if err := b.log.step(); err != nil {
		return err
	}
	return b.Bucket.Delete(ctx, key)
}

// closedWithSecret leaves a closed session whose text is in a commit, a snapshot
// and a checkpoint.
func (w *world) closedWithSecret(id string) {
	writer := w.host(turnstile.WithoutSweep())
	s := w.session(writer, id)
	w.do(s, fsm.Label{Labels: map[string]string{"note": "secret"}})
	w.do(s, fsm.Ask{Title: "secret"})
	w.churn(s, 130)
	w.do(s, fsm.Close{})
	w.ok(writer.Close())
	runner := projections.Start(w.log, projections.Config{}, &projections.Audit{})
	w.ok(runner.Sync(w.ctx))
	w.ok(runner.Close())
}

func TestAnyLaterPruneFinishesAnErasureWhereverItStopped(t *testing.T) {
	onEachLog(t, func(w *world) {
		for steps := range 3 {
			id := fmt.Sprint("s", steps)
			w.closedWithSecret(id)
			interrupted := w.hostOn(failAfter(w.log, steps), turnstile.WithoutSweep())
			if _, err := interrupted.Prune(w.ctx, 0); err == nil || w.holders(id, "secret") == 0 {
				w.Fatalf("the prune was not interrupted after %d steps: %v", steps, err)
			}

			host := w.host(turnstile.WithoutSweep())
			w.ok(errorOf(host.Prune(w.ctx, time.Hour)))
			expect(w, fmt.Sprint("holders after step ", steps), w.holders(id, "secret"), 0)
			siteOn(w.T, w.log).finds()
			again, err := host.Prune(w.ctx, 0)
			w.ok(err)
			expect(w, "erased once more", len(again), 0)
		}
	})
}

func TestAnErasureThatFailsAfterItsTombstoneSaysSo(t *testing.T) {
	onEachLog(t, func(w *world) {
		for steps := range 3 {
			id := fmt.Sprint("s", steps)
			w.closedWithSecret(id)
			err := w.hostOn(failAfter(w.log, steps), turnstile.WithoutSweep()).Session(id).Erase(w.ctx)
			w.is(err, eventlog.ErrUnknownOutcome)
			expect(w, "it claims that nothing was written", errors.Is(err, eventlog.ErrUnavailable), false)
			expect(w, "it names the way out", strings.Contains(err.Error(), "erase or prune again"), true)
		}
	})
}

// halfErase leaves what a purge does that is cut short: a tombstone, and a history
// that has lost its start.
func (w *world) halfErase(id string) {
	host := w.hostOn(failAfter(w.log, 0), turnstile.WithoutSweep())
	s := w.session(host, id)
	w.do(s, fsm.Ask{Title: "secret"})
	middle := w.do(s, fsm.Ask{Title: "secret"})
	w.is(s.Erase(w.ctx, turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "first"})), eventlog.ErrUnknownOutcome)
	w.ok(w.log.Purge(w.ctx, id, middle.Position))
}

func TestPruneFinishesAHalfPurgedSessionUnderItsOwnTombstone(t *testing.T) {
	onEachLog(t, func(w *world) {
		w.halfErase("half")
		host := w.host(turnstile.WithoutSweep())
		erased, err := host.Prune(w.ctx, time.Hour)
		w.ok(err)
		expect(w, "erased", fmt.Sprint(erased), "[half]")
		events, err := drain(host.Session("half").Events(w.ctx, 0))
		w.ok(err)
		expect(w, "events", len(events), 1)
		expect(w, "who erased it", events[0].Actor.ID, "first")
		siteOn(w.T, w.log).finds()
	})
}

func TestAPruneLoadsNoSessionThatItHasJustRead(t *testing.T) {
	onEachLog(t, func(w *world) {
		writer := w.host(turnstile.WithoutSweep())
		var want []string
		for i := range 150 {
			want = append(want, fmt.Sprintf("s%03d", i))
			w.do(w.session(writer, want[i]), fsm.Close{})
		}
		cable := &testkit.Cable{Log: w.log}
		erased, err := w.hostOn(cable, turnstile.WithoutSweep()).Prune(w.ctx, 0)
		w.ok(err)
		testkit.Same(w, erased, want)
		expect(w, "reads", cable.Reads.Load(), 0)
		s := siteOn(w.T, w.log)
		expect(w, "commits", s.finds().Commits, len(want))
		expect(w, "snapshots", s.keys(eventlog.Snapshots), 0)
	})
}

func TestAPruneSparesWhatASummaryDoesNotShow(t *testing.T) {
	onEachLog(t, func(w *world) {
		other := w.host(turnstile.WithoutSweep())
		w.forge("later", w.do(w.session(other, "later"), fsm.Expire{}), eventlog.Format+1, "session_closed", `{}`)
		w.attach(other.Session("held"), "a")
		w.do(other.Session("held"), fsm.Detach{Epoch: 1})
		stranger := turnstile.As(fsm.Actor{Kind: fsm.ActorAgent, ID: "stranger"})
		w.is(errorOf(other.Prune(w.ctx, 0, turnstile.Confined(), stranger)), fsm.ErrConfined)

		w.do(w.session(other, "reopened"), fsm.Close{})
		host := w.host(turnstile.WithoutSweep(), turnstile.WithAuthorizer(func(ctx context.Context, call turnstile.Call) error {
			if call.Session != "reopened" {
				return nil
			}
			return errorOf(other.Session("reopened").Do(ctx, fsm.Attach{ID: "b"}))
		}))
		erased, err := host.Prune(w.ctx, 0)
		w.is(err, turnstile.ErrTooOld)
		expect(w, "erased", fmt.Sprint(erased), "[held]")
	})
}
