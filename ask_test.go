package turnstile_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestOneOfManyAnswersWinsAndTheLosersAreToldWhich(t *testing.T) {
	onEachLog(t, func(w *world) {
		hosts := []*turnstile.Host{w.host(), w.host(), w.host()}
		s := w.session(hosts[0], "s")
		for range 15 {
			id := w.do(s, fsm.Ask{Title: "race"}).Permission
			results := make([]error, 6)
			var rivals sync.WaitGroup
			for i := range results {
				answer := fsm.Answer{Permission: id, Effect: []fsm.Effect{fsm.Allow, fsm.Deny}[i%2]}
				as := turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: fmt.Sprint(i)})
				rivals.Go(func() { _, results[i] = hosts[i%3].Session("s").Do(w.ctx, answer, as) })
			}
			rivals.Wait()
			winner, err := s.Await(w.ctx, id)
			w.ok(err)
			for i, err := range results {
				settled, lost := errors.AsType[*fsm.SettledError](err)
				if won := winner.Actor.ID == fmt.Sprint(i); won != (err == nil) || !won && (!lost || settled.Resolution != winner) {
					w.Fatalf("rival %d got %v, and %+v won", i, err, winner)
				}
			}
		}
	})
}

func TestAskWaitsForAnAnswerFromAnotherHost(t *testing.T) {
	onEachLog(t, func(w *world) {
		s, other := w.session(w.host(), "s"), w.host().Session("s")
		asked := inBackground(func() (fsm.Resolution, error) { return s.Ask(w.ctx, fsm.Ask{Title: "rm"}) })
		w.ok(other.Deny(w.ctx, w.until(other, hasPending).Pending[0].ID))
		resolution, err := asked()
		w.ok(err)
		expect(w, "outcome", resolution.Outcome, fsm.Denied)
	})
}

func TestAskReturnsWhatPolicyDecides(t *testing.T) {
	onEachLog(t, func(w *world) {
		rule := turnstile.WithRule(func(fsm.State, fsm.Ask) fsm.Verdict { return fsm.VerdictAllow })
		resolution, err := w.session(w.host(rule), "s").Ask(w.ctx, fsm.Ask{})
		w.ok(err)
		expect(w, "via", resolution.Via, fsm.ViaRule)
	})
}

func TestAskCancelsItsRequestWhenItsContextEnds(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(), "s")
		ctx, cancel := context.WithCancel(w.ctx)
		asked := inBackground(func() (fsm.Resolution, error) { return s.Ask(ctx, fsm.Ask{}) })
		w.until(s, hasPending)
		cancel()
		w.is(errorOf(asked()), context.Canceled)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Cancelled)
	})
}

func TestAskWithdrawsARequestWhoseAcknowledgementWasLost(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		s := w.session(w.hostOn(line), "s")
		line.Mute.Store(true)
		w.is(errorOf(s.Ask(w.ctx, fsm.Ask{})), eventlog.ErrUnknownOutcome)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Cancelled)
	})
}

func TestAskExpiresWithAndWithoutASweep(t *testing.T) {
	onEachLog(t, func(w *world) {
		for i, options := range [][]turnstile.Option{{turnstile.WithoutSweep()}, nil} {
			resolution, err := w.session(w.host(options...), fmt.Sprint(i)).Ask(w.ctx, fsm.Ask{Timeout: 30 * time.Millisecond})
			w.ok(err)
			expect(w, "outcome", resolution.Outcome, fsm.Expired)
		}
	})
}

func TestHostsThatStartAfterADeadlineExpireTheRequestOnce(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(turnstile.WithoutSweep()), "s")
		asked := w.do(s, fsm.Ask{Timeout: time.Second})
		w.elapse(time.Minute)
		expect(w, "without a sweep", w.outcome(s, "p1"), fsm.Pending)
		w.host()
		w.host()
		w.elapse(time.Second)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
		expect(w, "new events", w.state(s).Version-asked.State.Version, 2)
	})
}

func TestALateAnswerLosesToAnExpiryThatIsThenOnRecord(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(turnstile.WithoutSweep()), "s")
		w.do(s, fsm.Ask{Timeout: time.Second})
		w.elapse(time.Second)
		w.is(s.Allow(w.ctx, "p1"), fsm.ErrSettled)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Expired)
	})
}

func TestAwaitLeavesTheRequestOpen(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(), "s")
		w.do(s, fsm.Ask{})
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		w.is(errorOf(s.Await(ctx, "p1")), context.DeadlineExceeded)
		expect(w, "outcome", w.outcome(s, "p1"), fsm.Pending)
		w.is(errorOf(s.Await(w.ctx, "p2")), fsm.ErrNoPermission)
	})
}

func TestAResolutionThatHasLeftTheStateIsFoundInTheLog(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(), "s")
		for range fsm.MaxRemembered + 1 {
			w.ok(s.Deny(w.ctx, w.do(s, fsm.Ask{}).Permission))
		}
		resolution, err := s.Await(w.ctx, "p1")
		w.ok(err)
		settled, _ := errors.AsType[*fsm.SettledError](s.Allow(w.ctx, "p1"))
		expect(w, "outcome", resolution.Outcome, fsm.Denied)
		expect(w, "what a loser is told", settled.Resolution, resolution)
	})
}

func TestClosingTheHostEndsItsCalls(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		s := w.session(host, "s")
		asked := inBackground(func() (fsm.Resolution, error) { return s.Ask(w.ctx, fsm.Ask{}) })
		w.until(s, hasPending)
		w.ok(host.Close())
		w.is(errorOf(asked()), turnstile.ErrClosed)
		w.is(s.SetMode(w.ctx, "plan-mode"), turnstile.ErrClosed)
		w.is(errorOf(s.State(w.ctx)), turnstile.ErrClosed)
	})
}

func TestAskUnderAnEpochReleasesItsAnswerAndFreesItsKey(t *testing.T) {
	onFakeClock(t, func(w *world) {
		lists := turnstile.WithRule(func(_ fsm.State, ask fsm.Ask) fsm.Verdict {
			return map[bool]fsm.Verdict{true: fsm.VerdictAllow, false: fsm.VerdictDeny}[ask.Title == "ls"]
		})
		s := w.host(lists).Session("s")
		epoch := turnstile.InEpoch(w.do(s, fsm.Attach{ID: "a"}).State.Link.Epoch)
		for _, title := range []string{"ls", "git push --force", "ls"} {
			resolution, err := s.Ask(w.ctx, fsm.Ask{Key: "k", Title: title, Options: []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}}}, epoch)
			w.ok(err)
			expect(w, title+" is allowed", resolution.Allowed(), title == "ls")
			expect(w, "unreleased", len(w.state(s).Undelivered), 0)
		}
	})
}

func TestALateAnswerAmongManyOverdueRequestsIsToldOfItsExpiry(t *testing.T) {
	onFakeClock(t, func(w *world) {
		for _, late := range []string{"p1", "p1000"} {
			s := w.session(w.host(turnstile.WithoutSweep()), late)
			for range fsm.MaxPending {
				w.do(s, fsm.Ask{Timeout: time.Second, ToolCall: fmt.Sprintf("%150s", "")})
			}
			w.elapse(time.Second)
			settled, _ := errors.AsType[*fsm.SettledError](s.Deny(w.ctx, late))
			expect(w, "what the loser is told", settled.Resolution.Outcome, fsm.Expired)
			resolution, err := s.Await(w.ctx, late)
			w.ok(err)
			expect(w, "on record", resolution, settled.Resolution)
		}
	})
}
