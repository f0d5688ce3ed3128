package turnstile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/projections"
)

var retiredNames = []string{"sessions.1", "inbox.1", "agenda.1", "audit.1.keep0", "activity.1.keep50"}

// plantRetired stores the first release's checkpoints, as if they had skipped commits.
func (w *world) plantRetired(at eventlog.Position, data string) {
	for _, name := range retiredNames {
		w.ok(checkpoint.ForProjections(w.log).Save(w.ctx, name, eventlog.CursorAt(w.log, at), []byte(data)))
	}
}

func (w *world) retiredLeft() (count int) {
	for _, name := range retiredNames {
		if checkpoint.ForProjections(w.log).Has(w.ctx, name) {
			count++
		}
	}
	return count
}

func TestCheckpointsThatMayHaveSkippedCommitsAreNotTrusted(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(turnstile.WithoutSweep()), "s")
		w.do(s, fsm.ReportActivity{Content: "step"})
		w.plantRetired(w.do(s, fsm.Ask{}).Position, "{}")

		sessions, inbox, audit, activity := &projections.Sessions{}, &projections.Inbox{}, &projections.Audit{}, &projections.Activity{Keep: 50}
		runner := projections.Start(w.log, projections.Config{}, sessions, inbox, audit, activity)
		w.ok(runner.Sync(w.ctx))
		w.ok(runner.Close())
		summary, _ := sessions.Get("s")
		pending, _ := inbox.Stats()
		expect(w, "rows", fmt.Sprint(summary.ID, pending, len(audit.Of("s")), len(activity.Of("s"))), "s1 1 1")
		expect(w, "retired checkpoints", w.retiredLeft(), 0)
	})
}

func TestTheSweepDoesNotTrustACheckpointThatMayHaveSkippedCommits(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(turnstile.WithoutSweep()), "s")
		w.plantRetired(w.do(s, fsm.Ask{Timeout: 1}).Position, "{}")
		w.until(w.host().Session("s"), func(state fsm.State) bool { return !hasPending(state) })
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
	})
}

func TestRetiredCheckpointsKeepNoErasedText(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := siteOn(w.T, w.log)
		tombstone := w.do(w.session(s.Host, "s"), fsm.Erase{}).Position
		for name, clean := range map[string]func() error{
			"erase":   func() error { return s.Session("s").Erase(w.ctx) },
			"prune":   func() error { return errorOf(s.Prune(w.ctx, 0)) },
			"rebuild": func() error { return errorOf(s.Rebuild(w.ctx)) },
		} {
			w.plantRetired(tombstone, `{"s":"secret"}`)
			w.ok(clean())
			expect(w, "holders after "+name, w.holders("s", "secret"), 0)
		}
	})
}

func TestPartsThatWereLeftBehindAreFoundAndRemoved(t *testing.T) {
	onEachLog(t, func(w *world) {
		// Only a long session that once had a large state can have left parts of a snapshot.
		s := siteOn(w.T, w.log).work("s", 64)
		for range 8 {
			w.do(s.Session("s"), fsm.Ask{Input: fmt.Appendf(nil, "%q", strings.Repeat("x", 60<<10))})
		}
		w.do(s.Session("s"), fsm.Close{})
		w.ok(s.Close())
		s = siteOn(w.T, w.log)
		for name, clean := range map[string]func() error{
			"erase":   func() error { return s.Session("s").Erase(w.ctx) },
			"rebuild": func() error { return errorOf(s.Rebuild(w.ctx)) },
		} {
			for _, bucket := range []eventlog.BucketName{eventlog.Snapshots, eventlog.Checkpoints} {
				w.ok(errorOf(w.log.Bucket(bucket).Put(w.ctx, "p/left/0", append([]byte("\n"), s2.Encode(nil, []byte("secret"))...), 0)))
			}
			s.finds("among the snapshots were left by writes that never finished: 1; rebuild", "among the checkpoints")
			w.ok(clean())
			expect(w, "holders after "+name, w.holders("s", "secret"), 0)
			s.finds()
		}
	})
}
