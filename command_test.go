package turnstile_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestBadOptionsAreRefused(t *testing.T) {
	onFakeClock(t, func(w *world) {
		w.is(errorOf(turnstile.New(nil)), eventlog.ErrInvalid)
		for _, option := range []turnstile.Option{turnstile.WithCacheSize(0), turnstile.WithLease(0), turnstile.WithActor(fsm.Actor{})} {
			w.is(errorOf(turnstile.New(w.log, option)), eventlog.ErrInvalid)
		}
	})
}

func TestBadInputAppendsNothing(t *testing.T) {
	onEachLog(t, func(w *world) {
		host := w.host()
		s := w.session(host, "s")
		w.is(s.SetMode(w.ctx, "plann"), fsm.ErrNotOffered)
		w.is(s.Allow(w.ctx, "p1"), fsm.ErrNoPermission)
		w.is(s.SetModel(w.ctx, strings.Repeat("m", fsm.MaxNameBytes+1)), fsm.ErrTooLarge)
		w.is(errorOf(s.Do(w.ctx, nil)), fsm.ErrInvalid)
		w.is(errorOf(s.Do(w.ctx, &fsm.Erase{})), fsm.ErrInvalid)
		w.is(w.host().Session("s").Init(w.ctx, fsm.Init{}), fsm.ErrExists)
		w.is(host.Session("other").SetMode(w.ctx, "x"), fsm.ErrNoSession)
		w.is(host.Session("").Init(w.ctx, fsm.Init{}), eventlog.ErrInvalid)
		w.is(host.Session(strings.Repeat("s", 257)).Init(w.ctx, fsm.Init{}), eventlog.ErrTooLarge)
		head, err := w.log.Head(w.ctx)
		w.ok(err)
		expect(w, "commits", head, 1)
	})
}

func TestRivalHostsLoseNoCommand(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(), "s")
		start := w.state(s).Version
		var rivals errgroup.Group
		for range 3 {
			rival := w.host().Session("s")
			for range 20 {
				rivals.Go(func() error { return errorOf(rival.Do(w.ctx, fsm.ReportActivity{Content: "x"})) })
			}
		}
		w.ok(rivals.Wait())
		expect(w, "events", w.state(s).Version-start, 60)
	})
}

func TestAStaleCacheNeitherRefusesNorFindsNothingToDo(t *testing.T) {
	onEachLog(t, func(w *world) {
		s, other := w.session(w.host(), "s"), w.host().Session("s")
		w.ok(other.SetMode(w.ctx, "plan-mode"))
		w.ok(s.SetMode(w.ctx, "ask-mode"))
		expect(w, "mode", w.state(other).Mode, "ask-mode")
		w.ok(s.Allow(w.ctx, w.do(other, fsm.Ask{}).Permission))
	})
}

func TestAWarmCommandReadsNothingAndTheCacheIsBounded(t *testing.T) {
	onFakeClock(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		host := w.hostOn(line, turnstile.WithCacheSize(2))
		a, b, c := w.session(host, "a"), w.session(host, "b"), w.session(host, "c")
		w.churn(b, 5)
		w.churn(c, 5)
		expect(w, "reads of cached sessions", line.Reads.Load(), 0)
		w.churn(a, 5)
		expect(w, "reads of the evicted one", line.Reads.Load(), 1)
	})
}

func TestAKeyMakesARetrySafeOnAnyHost(t *testing.T) {
	onEachLog(t, func(w *world) {
		line := &testkit.Cable{Log: w.log}
		s := w.session(w.hostOn(line), "s")
		w.do(s, fsm.Ask{})
		line.Mute.Store(true)
		w.is(s.Allow(w.ctx, "p1", turnstile.Key("k")), eventlog.ErrUnknownOutcome)
		w.ok(s.Allow(w.ctx, "p1", turnstile.Key("k")))
		other := w.host().Session("s")
		w.ok(other.Allow(w.ctx, "p1", turnstile.Key("k")))
		w.is(other.Deny(w.ctx, "p1", turnstile.Key("k")), fsm.ErrKeyReused)
	})
}

func TestIfVersionSeesOtherHostsWrites(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(), "s")
		version := w.state(s).Version
		w.churn(w.host().Session("s"), 1)
		w.is(s.SetModel(w.ctx, "large", turnstile.IfVersion(version)), fsm.ErrVersion)
		w.ok(s.SetModel(w.ctx, "large", turnstile.IfVersion(version+1)))
	})
}

func TestEventsNameTheirAuthorAndTrace(t *testing.T) {
	onEachLog(t, func(w *world) {
		service, user := fsm.Actor{Kind: fsm.ActorService, ID: "api"}, fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}
		s := w.session(w.host(turnstile.WithActor(service)), "s")
		w.ok(s.SetThought(w.ctx, "high", turnstile.As(user), turnstile.Trace("t1")))
		var authors []string
		for event, err := range s.Events(w.ctx, 3) {
			w.ok(err)
			authors = append(authors, event.Actor.String()+"/"+event.Trace)
		}
		expect(w, "authors", fmt.Sprint(authors), "[service:api/ user:operator/t1]")
	})
}

func TestTheAuthorizerRefusesCommandsButNotTheSweep(t *testing.T) {
	onFakeClock(t, func(w *world) {
		errGuest := errors.New("guests only look")
		s := w.session(w.host(turnstile.WithoutSweep()), "s")
		w.do(s, fsm.Ask{Timeout: time.Second})
		guarded := w.host(turnstile.WithAuthorizer(func(context.Context, turnstile.Call) error { return errGuest })).Session("s")
		err := guarded.Allow(w.ctx, "p1")
		w.is(err, turnstile.ErrForbidden)
		w.is(err, errGuest)
		w.is(guarded.Erase(w.ctx), turnstile.ErrForbidden)
		w.elapse(2 * time.Second)
		expect(w, "outcome", w.outcome(guarded, "p1"), fsm.Expired)
	})
}

func TestInterceptorsNestAndTheRedactorRunsBeforeStoring(t *testing.T) {
	onFakeClock(t, func(w *world) {
		mark := func(name string) turnstile.Option {
			return turnstile.WithInterceptor(func(ctx context.Context, call turnstile.Call,
				next func(context.Context, turnstile.Call) (turnstile.Result, error)) (turnstile.Result, error) {
				call.Trace += name
				return next(ctx, call)
			})
		}
		redact := turnstile.WithRedactor(func(field, _ string) string { return "<" + field + ">" })
		w.do(w.session(w.host(mark("a"), mark("b"), redact), "s"), fsm.Ask{Title: "secret", Input: []byte(`{"token":"secret"}`)})
		request := w.state(w.host().Session("s")).Pending[0]
		expect(w, "stored", request.Trace+request.Title+string(request.Input), `ab<title>{"token":"<input.token>"}`)
	})
}

func TestWaitReportsWhatTheAgentDid(t *testing.T) {
	for name, c := range map[string]struct {
		result fsm.SetResult
		want   error
	}{
		"confirmed":     {fsm.SetResult{Report: fsm.Report{Mode: "plan-mode"}}, nil},
		"refused":       {fsm.SetResult{Refusal: "no"}, turnstile.ErrChangeFailed},
		"another value": {fsm.SetResult{Report: fsm.Report{Mode: "yolo-mode"}}, turnstile.ErrChangeFailed},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLog(t, func(w *world) {
				owner, other := w.host().Session("s"), w.host().Session("s")
				epoch := w.attach(owner, "a")
				set := inBackground(func() (turnstile.Result, error) {
					return other.Do(w.ctx, fsm.Set{Setting: "mode", Value: "plan-mode"}, turnstile.Wait(time.Minute))
				})
				result := c.result
				result.Setting, result.Wish = "mode", w.until(owner, func(s fsm.State) bool { return len(s.Due()) > 0 }).Due()[0].Wish.ID
				w.do(owner, result, epoch)
				w.is(errorOf(set()), c.want)
			})
		})
	}
}

func TestAnUnconfirmedChangeStaysWanted(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.host().Session("s")
		w.attach(s, "a")
		w.is(s.SetMode(w.ctx, "plan-mode", turnstile.Wait(time.Second)), turnstile.ErrUnconfirmed)
		expect(w, "wish", w.state(s).Setting("mode").Wish.Value, "plan-mode")
	})
}

func TestUnknownEventsAndFieldsArePassedOver(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(), "s")
		w.forge("s", w.do(s, fsm.Expire{}), 1, "mood_changed", `{"mood":"calm"}`)
		w.forge("s", w.do(s, fsm.Expire{}), 1, "model_changed", `{"model":"large","price":{"usd":[1]}}`)
		w.ok(s.SetMode(w.ctx, "plan-mode"))
		expect(w, "model", w.state(w.host().Session("s")).Model, "large")
		for event, err := range s.Events(w.ctx, 4) {
			w.ok(err)
			expect(w, "data", string(event.Data.(fsm.Unknown).Data), `{"mood":"calm"}`)
			break
		}
	})
}

func TestAHostThatIsTooOldReadsButDoesNotAppend(t *testing.T) {
	onEachLog(t, func(w *world) {
		s := w.session(w.host(), "s")
		w.forge("s", w.do(s, fsm.Expire{}), eventlog.Format+1, "model_changed", `{"model":"large"}`)
		w.is(s.SetMode(w.ctx, "plan-mode"), turnstile.ErrTooOld)
		expect(w, "model", w.state(s).Model, "large")
	})
}

func TestALaterCommitThatAsksForLessDoesNotLetAnOldHostAppend(t *testing.T) {
	onFakeClock(t, func(w *world) {
		s := w.session(w.host(), "s")
		ask := fsm.Ask{Title: "make", Key: "k"}
		asked := w.do(s, ask)
		w.forge("s", asked, eventlog.Format+1, "from_the_future", `{}`)
		// Asking again appends nothing, and follows the session on from its result.
		answer := inBackground(func() (fsm.Resolution, error) { return s.Ask(w.ctx, ask) })
		w.elapse(0)
		w.forge("s", w.do(s, fsm.Expire{}), 1, "permission_resolved", `{"permission":"`+asked.Permission+`","outcome":"denied"}`)
		w.ok(errorOf(answer()))
		w.is(s.SetMode(w.ctx, "plan-mode"), turnstile.ErrTooOld)
	})
}
