package turnstile_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// crowdSize is enough sessions for a list of five shards.
const crowdSize = 220

// crowd writes sessions whose rows are large, each with a key among the snapshots, and
// then all checkpoints. It returns the bytes that those take.
func (w *world) crowd() int64 {
	meter := &testkit.Meter{Log: w.log}
	host := w.hostOn(meter, turnstile.WithoutSweep())
	for i := range crowdSize {
		labels := map[string]string{}
		for range fsm.MaxLabels {
			key := rand.Text() + rand.Text() + rand.Text() + rand.Text() + rand.Text()
			labels[key] = rand.Text() + rand.Text() + rand.Text() + rand.Text()
		}
		w.ok(host.Session(fmt.Sprint("crowd", i)).Init(w.ctx, fsm.Init{Labels: labels}))
	}
	w.ok(errorOf(host.Rebuild(w.ctx)))
	w.ok(host.Close())
	for i := range crowdSize {
		snapshots := checkpoint.Store{Log: w.log, Bucket: eventlog.Snapshots, Version: "0"}
		w.ok(snapshots.Save(w.ctx, fmt.Sprint("crowd", i), eventlog.CursorAt(w.log, 1), nil))
	}
	return meter.Put.Load()
}

func (w *world) listed(host *turnstile.Host) int {
	w.Helper()
	page, err := host.Sessions(w.ctx, projections.Query{})
	w.ok(err)
	return len(page.Items)
}

func TestAnErasureTouchesOneShardAndSparesTheNextListAReplay(t *testing.T) {
	t.Parallel()
	w := newWorld(t, memlog.New())
	w.closedWithSecret("long")
	stored := w.crowd()

	erasing := &testkit.Meter{Log: w.log}
	w.ok(w.hostOn(erasing, turnstile.WithoutSweep()).Session("long").Erase(w.ctx))
	expect(w, "holders", w.holders("long", "secret"), 0)
	expect(w, "commits followed", erasing.Followed.Load(), 0)
	if got, put, keys := erasing.Got.Load(), erasing.Put.Load(), erasing.Listed.Load(); max(got, put) > stored/3 || keys > crowdSize/10 {
		t.Errorf("of %d bytes the erasure got %d and put %d, and it listed %d keys", stored, got, put, keys)
	}

	listing := &testkit.Meter{Log: w.log}
	expect(w, "sessions", w.listed(w.hostOn(listing, turnstile.WithoutSweep())), crowdSize)
	expect(w, "commits followed by the next list", listing.Followed.Load(), 1)
	siteOn(t, w.log).finds()
}

func TestARunningHostRewritesNoCheckpointForAnErasure(t *testing.T) {
	onFakeClock(t, func(w *world) {
		w.crowd()
		running := &testkit.Meter{Log: w.log}
		host := w.hostOn(running, turnstile.WithoutSweep())
		w.listed(host)
		w.ok(w.host(turnstile.WithoutSweep()).Session("crowd7").Erase(w.ctx))
		w.elapse(time.Minute)
		expect(w, "sessions", w.listed(host), crowdSize-1)
		expect(w, "bytes put", running.Put.Load(), 0)
	})
}

func TestNoSlowRunnerBringsBackErasedText(t *testing.T) {
	onEachLog(t, func(w *world) {
		w.closedWithSecret("s")
		cable := &testkit.Cable{Log: w.log}
		runner := projections.Start(heldFollower{w.log, cable}, projections.Config{FromZero: true}, &projections.Sessions{}, &projections.Inbox{}, &projections.Audit{})
		w.ok(runner.Sync(w.ctx))
		w.ok(runner.Checkpoint(w.ctx))
		w.do(w.session(w.host(turnstile.WithoutSweep()), "other"), fsm.Ask{})
		w.ok(runner.Sync(w.ctx))

		cable.Cut.Store(true)
		w.ok(w.host(turnstile.WithoutSweep()).Session("s").Erase(w.ctx))
		w.ok(runner.Checkpoint(w.ctx))
		expect(w, "holders", w.holders("s", "secret"), 0)
		w.ok(runner.Close())
	})
}

// heldFollower follows through a cable, and does all else without.
type heldFollower struct {
	eventlog.Log
	cable *testkit.Cable
}

func (l heldFollower) Follow(ctx context.Context, after eventlog.Position, want func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return l.cable.Follow(ctx, after, want)
}

func TestARunnerCleansItsCheckpointAfterAnErasureThatDidNot(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.hostOn(failAfter(w.log, 0), turnstile.WithoutSweep())
		s := host.Session("s")
		w.ok(s.Init(w.ctx, fsm.Init{Labels: map[string]string{"note": "secret"}}))
		run := func(config projections.Config) {
			runner := projections.Start(w.log, config, &projections.Sessions{})
			w.ok(runner.Sync(w.ctx))
			w.ok(runner.Close())
		}
		run(projections.Config{})
		w.churn(s, 2)
		w.is(s.Erase(w.ctx), eventlog.ErrUnknownOutcome)
		expect(w, "a commit and a checkpoint", w.holders("s", "secret"), 2)

		// The second meets the events that follow the row which the first took out.
		for range 2 {
			run(projections.Config{CheckpointAfter: 100})
			expect(w, "a commit", w.holders("s", "secret"), 1)
		}
	})
}

func TestAnErasureLeavesNothingOfALinkInTheSweepsCheckpoint(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host(turnstile.WithoutSweep())
		w.attach(host.Session("s"), "secret")
		w.attach(host.Session("kept"), "kept")
		w.ok(errorOf(host.Rebuild(w.ctx)))
		expect(w, "a commit and a checkpoint", w.holders("s", "secret"), 2)
		w.ok(host.Session("s").Erase(w.ctx))
		expect(w, "holders", w.holders("s", "secret"), 0)
		expect(w, "checkpoints", siteOn(w.T, w.log).finds().Checkpoints, 3)
	})
}
