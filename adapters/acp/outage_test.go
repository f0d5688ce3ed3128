package acp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func (r *rig) mend() {
	r.cable.Cut.Store(false)
	r.wait(2 * time.Second)
}

func TestAFactWaitsASecondAndIsRecordedLater(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.cable.Cut.Store(true)
		r.agent.say(modeUpdate("architect"))
		w.wait(999 * time.Millisecond)
		r.editor.hears()
		w.wait(time.Millisecond)
		r.editor.hears("session/update current_mode_update architect")
		r.mend()
		equal(t, w.state().Mode, "architect")
	})
}

func TestAnAllowIsParkedAndADenyPasses(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		first, second := r.ask("1"), r.ask("2")
		r.cable.Cut.Store(true)
		r.editor.say(click(first, "yes"), click(second, "no"), notify("_x/y", "{}"))
		w.wait(3 * time.Second)
		r.agent.hears("reply 2 no", "_x/y")
		r.mend()
		r.agent.hears("reply 1 yes")
		w.audits("allowed/yes", "denied/no")
	})
}

func TestACancelDiscardsAParkedAllow(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		dialog := r.ask("1")
		r.cable.Cut.Store(true)
		r.editor.say(click(dialog, "yes"), cancel())
		w.wait(3 * time.Second)
		r.agent.say(permission("2"))
		w.wait(time.Second)
		r.agent.hears("session/cancel", "reply 1 cancelled", "reply 2 cancelled")
		r.mend()
		r.agent.hears()
		r.editor.hears()
		w.audits("cancelled/cancelled", "cancelled/cancelled")
	})
}

func TestAKnownSessionTakesPromptsInAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: fsm.SetPolicy{Ceiling: new(fsm.LevelAsk)}}).create(modes("ask"))
		r.cable.Cut.Store(true)
		r.editor.say(request("1", "session/set_mode", `{"sessionId":"s1","modeId":"code"}`), prompt("2"))
		w.wait(2 * time.Second)
		r.editor.hears("error 1")
		r.agent.hears("session/prompt")
		r.agent.say(modeUpdate("code"))
		w.wait(time.Second)
		r.agent.hears("session/cancel")
		r.mend()
		r.agent.hears("session/set_mode ask")
	})
}

func TestPromptsFailWhileTheStateCannotBeLoaded(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("architect"))
		r.cable.Cut.Store(true)
		r.editor.say(request("1", "session/load", `{"sessionId":"s1"}`))
		r.agent.say(reply("1", "{"+modes("code")+"}"))
		w.wait(time.Second)
		r.editor.say(prompt("2"))
		w.wait(6 * time.Second)
		r.editor.hears("reply 1", "error 2")
		r.mend()
		r.agent.hears("session/load", "session/set_mode architect")
		equal(t, w.state().Phase, fsm.Idle)
	})
}

func TestAFullQueueRefusesPromptsAndKeepsTheNewestFacts(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.cable.Cut.Store(true)
		r.agent.say(modeUpdate("code"))
		w.wait(time.Second)
		r.agent.say(strings.Repeat(modeUpdate("ask")+"\n"+modeUpdate("code")+"\n", 1200) + modeUpdate("architect"))
		equal(t, len(r.editor.take(1<<30)), 2402)
		r.editor.say(prompt("1"))
		r.editor.hears("error 1")
		r.mend()
		equal(t, w.state().Mode, "architect")
		r.beginTurn()
	})
}

func TestAnOwnerThatWasOnlyPausedRaisesItsRequestsAnew(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{options: []turnstile.Option{turnstile.WithLease(2 * time.Second)}}).create(modes("ask"))
		r.beginTurn()
		first, second := r.ask("1"), r.ask("2")
		r.cable.Cut.Store(true)
		r.editor.say(click(first, "yes"))
		w.wait(5 * time.Second)
		equal(t, w.state().Phase, fsm.Detached)
		r.mend()
		r.editor.say(click(second, "no"))
		r.agent.hears("reply 1 yes", "reply 2 no")
		w.audits("abandoned/", "abandoned/", "allowed/yes", "denied/no")
		equal(t, w.state().Phase, fsm.Running)
	})
}

func TestAReplacedOwnerDeliversNoAllow(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		r.ask("1")
		r.cable.Cut.Store(true)
		w.must(w.remote.Allow(w.Context(), "p1"))
		w.proxy(setup{}).load(modes("ask"))
		r.mend()
		r.agent.hears("session/cancel", "reply 1 cancelled")
		r.editor.say(prompt("2"))
		r.editor.hears("$/cancel_request", "error 2")
		w.audits("allowed/")

		r.load(modes("ask")).beginTurn()
	})
}

func TestAnEndDuringAnOutageIsRecordedAfterIt(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.ask("1")
		r.cable.Cut.Store(true)
		r.crash()
		r.mend()
		w.audits("abandoned/")
	})
}

func TestAReplacedOwnerCannotCloseTheSession(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		w.proxy(setup{}).load(modes("ask")).ask("1")
		r.call("session/close", `{"sessionId":"s1"}`, `{}`)
		equal(t, w.state().Phase, fsm.RequiresAction)
	})
}

func TestPolicyKeepsARequestFromTheEditorInAnOutage(t *testing.T) {
	const anyMode = `"modes":{"currentModeId":"yolo","availableModes":[]}`
	for name, auto := range map[string]bool{"and allows it later": true, "unless it was turned off": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.proxy(setup{policy: fsm.SetPolicy{Auto: new(true)}}).create(anyMode)
				r.cable.Cut.Store(true)
				_, err := w.remote.Do(w.Context(), fsm.SetPolicy{Auto: &auto})
				w.must(err)
				r.agent.say(permission("1"))
				w.wait(3 * time.Second)
				r.agent.hears()
				r.editor.hears()
				if r.mend(); !auto {
					r.editor.say(click(r.editor.hears("session/request_permission")[0].Get("id").Raw, "yes"))
				}
				r.agent.hears("reply 1 yes")
				r.editor.hears()
			})
		})
	}
}

func TestRequestsInAnOutageWaitOneSecondInAll(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.cable.Cut.Store(true)
		r.agent.say(permission("1"), permission("2"))
		w.wait(time.Second)
		dialogs := r.editor.hears("session/request_permission", "session/request_permission")
		r.editor.say(click(dialogs[0].Get("id").Raw, "yes"), click(dialogs[1].Get("id").Raw, "no"))
		r.agent.hears("reply 2 no")
		r.mend()
		w.audits("allowed/yes", "denied/no")
	})
}

func TestALoadVoidsWhatTheLogSaidOfAHeldPrompt(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		r.cable.Cut.Store(true)
		r.editor.say(request("1", "session/new", `{}`))
		r.agent.say(reply("1", `{"sessionId":"s1",`+modes("ask")+`}`))
		r.editor.say(prompt("2"), request("3", "session/load", `{"sessionId":"s1"}`))
		w.wait(2 * time.Second)
		r.mend()
		r.agent.hears("session/new", "session/load")
		r.agent.say(reply("3", "{"+modes("code")+"}"))
		r.obey("session/set_mode ask", `{}`)
		r.agent.hears("session/prompt")
	})
}

func TestAQueuedChangeOutlivesALapseAndTheEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{options: []turnstile.Option{turnstile.WithLease(2 * time.Second)}}).create(modes("code"))
		r.cable.Cut.Store(true)
		r.agent.say(modeUpdate("architect"))
		w.wait(5 * time.Second)
		w.must(r.agent.out.Close())
		r.mend()
		equal(t, w.state().Mode, "architect")
		equal(t, w.state().Phase, fsm.Detached)
	})
}

func TestARequestThatWasRefusedInAnOutageDoesNotStayPending(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: fsm.SetPolicy{Auto: new(true)}}).create(modes("architect"))
		r.cable.Cut.Store(true)
		_, err := w.remote.Do(w.Context(), fsm.SetPolicy{Auto: new(false)})
		w.must(err)
		r.agent.say(permission("1"))
		w.wait(time.Second)
		r.agent.hears("reply 1 no")
		r.mend()
		w.audits("cancelled/no")
	})
}
