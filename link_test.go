package turnstile_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func linkedAsk(key string) fsm.Ask {
	return fsm.Ask{Key: key, Title: "make", Options: []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}}}
}

func (w *world) link(host *turnstile.Host) *turnstile.Link {
	link, err := host.Session("s").Attach(w.ctx, fsm.Attach{Report: fsm.Report{Mode: "plan"}})
	w.ok(err)
	return link
}

// nextReply takes a link's work up to a reply.
func (w *world) nextReply(link *turnstile.Link) fsm.Resolution {
	for work, err := range link.Work(w.ctx) {
		w.ok(err)
		if len(work.Replies) > 0 {
			return work.Replies[0]
		}
	}
	w.Fatal("the work ended without a reply")
	return fsm.Resolution{}
}

func TestALinkReleasesAnAllowBeforeItIsDue(t *testing.T) {
	onEachLog(t, func(w *world) {
		link, other := w.link(w.host()), w.host().Session("s")
		asked, err := link.Record(linkedAsk("7")).Wait(w.ctx)
		w.ok(err)
		w.ok(other.Allow(w.ctx, asked.Permission))
		reply := w.nextReply(link)
		expect(w, "reply", reply.Key+" "+reply.Option, "7 yes")
		expect(w, "unreleased", len(w.state(other).Undelivered), 0)
		w.ok(link.Detach(w.ctx))
		expect(w, "phase", w.state(other).Phase, fsm.Detached)
	})
}

func TestAKeyThatIsUsedAgainNeverGetsTheEarlierAnswer(t *testing.T) {
	onFakeClock(t, func(w *world) {
		cable := &testkit.Cable{Log: w.log}
		link, other := w.link(w.hostOn(cable)), w.host().Session("s")
		cable.Cut.Store(true)
		link.Record(linkedAsk("7"))
		link.Record(fsm.Answer{Key: "7", Effect: fsm.Deny, Relayed: true})
		expect(w, "in the outage", w.nextReply(link).Option, "no")
		again := link.Record(linkedAsk("7"))
		cable.Cut.Store(false)
		<-again.Done()
		w.ok(other.Allow(w.ctx, "p2"))
		expect(w, "afterwards", w.nextReply(link).Permission, "p2")
	})
}

func TestAnAttachThatFailsLeavesNoLink(t *testing.T) {
	onFakeClock(t, func(w *world) {
		cable := &testkit.Cable{Log: w.log}
		cable.Frayed.Store(true)
		_, err := w.hostOn(cable).Session("s").Attach(w.ctx, fsm.Attach{})
		w.is(err, eventlog.ErrUnknownOutcome)
		cable.Cut.Store(false)
		w.elapse(2 * time.Second)
		expect(w, "phase", w.state(w.host().Session("s")).Phase, fsm.Detached)
	})
}

func TestWorkSaysWhatEndedTheLink(t *testing.T) {
	for want, end := range map[error]func(*world, *turnstile.Host){
		fsm.ErrPhase:        func(w *world, _ *turnstile.Host) { w.do(w.host().Session("s"), fsm.Close{}) },
		fsm.ErrErased:       func(w *world, _ *turnstile.Host) { w.do(w.host().Session("s"), fsm.Erase{}) },
		fsm.ErrFenced:       func(w *world, _ *turnstile.Host) { w.link(w.host()) },
		turnstile.ErrClosed: func(w *world, own *turnstile.Host) { w.ok(own.Close()) },
	} {
		onFakeClock(t, func(w *world) {
			host := w.host()
			link := w.link(host)
			<-link.Record(linkedAsk("7")).Done()
			end(w, host)
			var replies int
			var last error
			for work, err := range link.Work(w.ctx) {
				replies, last = replies+len(work.Replies), err
				if err != nil {
					break
				}
			}
			w.is(last, want)
			expect(w, "replies", replies, 1)
			link.Record(linkedAsk("8"))
			w.elapse(time.Second)
			expect(w, "a later request is allowed", link.Poll().Replies[0].Allowed(), false)
		})
	}
}

func TestALinkRefusesWhatItCannotServe(t *testing.T) {
	onFakeClock(t, func(w *world) {
		link := w.host().Session("s").Link(nil)
		w.is(errorOf(link.Record(nil).Wait(w.ctx)), fsm.ErrInvalid)
		w.is(errorOf(link.Record(linkedAsk("")).Wait(w.ctx)), fsm.ErrInvalid)
		w.is(errorOf(link.Record(fsm.RelaySet{Setting: fsm.SettingMode, Value: "yolo"}).Wait(w.ctx)), fsm.ErrInvalid)
		w.is(errorOf(link.Record(linkedAsk("7")).Wait(w.ctx)), fsm.ErrFenced)
		expect(w, "outcome", w.nextReply(link).Outcome, fsm.Denied)
		w.ok(link.Detach(w.ctx))
		w.is(errorOf(link.Record(fsm.Attach{}).Wait(w.ctx)), fsm.ErrFenced)
	})
}

func TestAFactThatTheLogRefusedIsMissedAtTheNextLoad(t *testing.T) {
	onFakeClock(t, func(w *world) {
		link := w.link(w.host(turnstile.WithAuthorizer(func(_ context.Context, call turnstile.Call) error {
			if _, reports := call.Command.(fsm.Report); reports {
				return errors.New("no reports")
			}
			return nil
		})))
		w.ok(errorOf(link.Record(fsm.Attach{How: fsm.OpenedNew, Report: fsm.Report{Mode: "yolo"}}).Wait(w.ctx)))
		link.Record(fsm.Report{Mode: "plan"})
		w.ok(link.Detach(w.ctx))
		expect(w, "sets", len(w.link(w.host()).Poll().Sets), 0)
	})
}

func TestARequestThatPolicyAllowsNeverWaitsForAPerson(t *testing.T) {
	onFakeClock(t, func(w *world) {
		cable := &testkit.Cable{Log: w.log}
		link := w.link(w.hostOn(cable, turnstile.WithRule(func(fsm.State, fsm.Ask) fsm.Verdict { return fsm.VerdictAllow })))
		<-link.Record(linkedAsk("7")).Done()
		cable.MuteOnce.Store(true) // The watch then shows the release before its own result does.
		for work, err := range link.Work(w.ctx) {
			w.ok(err)
			expect(w, "waiting", len(work.Waiting), 0)
			if len(work.Replies) > 0 {
				break
			}
		}
	})
}
