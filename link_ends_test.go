package turnstile_test

import (
	"context"
	"iter"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// blindLog never tells a follower of a commit, as if its watch were far behind.
type blindLog struct{ eventlog.Log }

func (blindLog) Follow(ctx context.Context, _ eventlog.Position, _ func(string) bool) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		<-ctx.Done()
		yield(eventlog.Commit{}, ctx.Err())
	}
}

// stalledLog keeps the appends of one session waiting.
type stalledLog struct {
	eventlog.Log
	session atomic.Value
}

func (l *stalledLog) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	if l.session.Load() == commit.Session {
		time.Sleep(300 * time.Millisecond)
	}
	return l.Log.Append(ctx, commit, after)
}

func TestAHeldPromptEndsWithItsLink(t *testing.T) {
	onFakeClock(t, func(w *world) {
		link := w.link(w.host())
		link.Pause(true)
		prompt := link.Record(fsm.StartTurn{})
		w.ok(link.Detach(w.ctx))
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		w.is(errorOf(prompt.Wait(ctx)), fsm.ErrFenced)
	})
}

func TestARequestEndsEvenIfTheLinkNeverSawHow(t *testing.T) {
	for _, replaced := range []bool{true, false} {
		onFakeClock(t, func(w *world) {
			cable := &testkit.Cable{Log: blindLog{w.log}}
			link, other := w.link(w.hostOn(cable, turnstile.WithLease(2*time.Second))), w.host()
			<-link.Record(linkedAsk("7")).Done()
			cable.Cut.Store(true)
			link.Record(fsm.Answer{Key: "7", Effect: fsm.Allow, Relayed: true})
			if replaced {
				w.link(other)
			}
			w.elapse(20 * time.Second)
			w.do(other.Session("s"), fsm.Close{})
			cable.Cut.Store(false)
			w.elapse(5 * time.Second)
			replies := link.Poll().Replies
			expect(w, "replies", len(replies), 1)
			expect(w, "allowed", len(replies) == 1 && replies[0].Allowed(), false)
		})
	}
}

func TestARefusedAttachDoesNotHideAParentFromItsSubagent(t *testing.T) {
	onFakeClock(t, func(w *world) {
		log := &stalledLog{Log: w.log}
		host := w.hostOn(log)
		policy := fsm.SetPolicy{Auto: new(true)}
		parent := testkit.Must(host.Session("p").Attach(w.ctx, fsm.Attach{How: fsm.OpenedNew, Report: fsm.Report{Mode: "yolo"}, Policy: policy}))
		child := testkit.Must(host.Session("s").Attach(w.ctx, fsm.Attach{How: fsm.OpenedNew, Parent: "p", Subagent: true}))
		stranger := turnstile.As(fsm.Actor{Kind: fsm.ActorAgent, ID: "w"})
		w.is(errorOf(host.Session("p").Attach(w.ctx, fsm.Attach{Remote: true}, turnstile.Confined(), stranger)), fsm.ErrConfined)
		log.session.Store("p")
		parent.Record(fsm.Report{Mode: "plan"})
		ask := linkedAsk("7")
		ask.Kind = fsm.KindExecute
		child.Record(ask)
		expect(w, "outcome", w.nextReply(child).Outcome, fsm.Denied)
	})
}

func TestAttachesThatWroteNothingLeaveNothingToUndo(t *testing.T) {
	onFakeClock(t, func(w *world) {
		cable := &testkit.Cable{Log: w.log}
		session := w.hostOn(cable).Session("s")
		cable.Cut.Store(true)
		before := runtime.NumGoroutine()
		for range 1000 {
			w.is(errorOf(session.Attach(w.ctx, fsm.Attach{})), eventlog.ErrUnavailable)
		}
		w.elapse(time.Second)
		expect(w, "a goroutine for each", runtime.NumGoroutine()-before > 900, false)
	})
}

func TestARemoteAgentBeginsNoTurnThatANarrowerModeWouldMiss(t *testing.T) {
	onFakeClock(t, func(w *world) {
		link := testkit.Must(w.host().Session("s").Attach(w.ctx, fsm.Attach{Remote: true, ModeFromNextTurn: true, Report: fsm.Report{Mode: "yolo"}}))
		other := w.host().Session("s")
		w.ok(other.SetMode(w.ctx, "plan"))
		w.is(errorOf(other.Do(w.ctx, fsm.StartTurn{}, turnstile.InEpoch(1))), fsm.ErrHeld)
		w.do(other, fsm.SetResult{Setting: fsm.SettingMode, Wish: w.state(other).Setting(fsm.SettingMode).Wish.ID, Report: fsm.Report{Mode: "plan"}}, turnstile.InEpoch(1))
		w.do(other, fsm.StartTurn{}, turnstile.InEpoch(1))
		w.elapse(time.Second)
		w.link(w.host())
		w.elapse(time.Second)
		expect(w, "stopped when replaced", link.Poll().Cancel, true)
	})
}

func TestClosingAHostStopsItsAgents(t *testing.T) {
	for range 50 { // The link's two goroutines learn of the close in either order.
		onFakeClock(t, func(w *world) {
			host := w.host()
			link := w.link(host)
			<-link.Record(fsm.StartTurn{Observed: true}).Done()
			w.ok(host.Close())
			expect(w, "cancel", link.Poll().Cancel, true)
		})
	}
}
