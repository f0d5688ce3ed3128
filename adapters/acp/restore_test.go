package acp_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// afterCrash returns a new proxy for a session whose agent died with some settings.
func (w *world) afterCrash(settings string) *rig {
	w.proxy(setup{}).create(settings).crash()
	return w.proxy(setup{})
}

func TestARestoreGoesInOrderAndHoldsPrompts(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(options("large", "high", "architect", true)).load(options("small", "high", "code", false))
		r.editor.say(prompt("1"))
		// The model takes the thought level with it.
		r.obey("session/set_config_option llm large", "{"+options("large", "low", "code", false)+"}")
		r.obey("session/set_config_option effort high", `{}`)
		r.obey("session/set_config_option fast true", `{}`)
		r.obey("session/set_config_option style architect", `{}`)
		r.agent.hears("session/prompt")
		updates := r.editor.take(10)
		want := update("config_option_update", options("large", "high", "architect", true))
		equal(t, strings.TrimSpace(updates[len(updates)-1]), want)
	})
}

func TestAPromptThatDoesNotWaitForTheLoadIsHeld(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("architect"))
		r.editor.say(request("1", "session/load", `{"sessionId":"s1"}`), prompt("2"))
		r.agent.hears("session/load")
		w.wait(time.Minute)
		r.agent.say(reply("1", "{"+modes("code")+"}"))
		r.obey("session/set_mode architect", `{}`)
		r.agent.hears("session/prompt")
	})
}

func TestAModeThatIsNotReportedIsRestoredAnyway(t *testing.T) {
	for name, open := range map[string]func(*rig){"empty load": func(r *rig) { r.load("") }, "no load": func(*rig) {}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.afterCrash(modes("architect"))
				open(r)
				r.editor.say(prompt("1"))
				r.agent.say(failure(r.agent.hears("session/set_mode architect")[0].Get("id").Raw))
				r.editor.hears("error 1")
			})
		})
	}
}

func TestAnIgnoredRestoreFailsAndALateAnswerCounts(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("architect")).load(modes("code"))
		r.editor.say(prompt("1"))
		set := r.agent.hears("session/set_mode architect")[0]
		w.wait(31 * time.Second)
		if message := r.editor.hears("error 1")[0].Get("error.message").Str; !strings.Contains(message, `"architect" could not be restored`) {
			t.Errorf("the error is %q", message)
		}
		r.agent.say(reply(set.Get("id").Raw, `{}`))
		equal(t, w.state().Mode, "architect")
	})
}

func TestASecondCrashLosesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.afterCrash(modes("architect")).load(modes("code")).crash()
		w.proxy(setup{}).load(modes("code")).obey("session/set_mode architect", `{}`)
	})
}

func TestANewSessionWithAnOldIDInheritsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("architect"))
		w.must(w.remote.SetMode(w.Context(), "ask"))
		r.create(modes("code")).beginTurn()
	})
}

func TestHeldPromptsAreAnsweredByACancel(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("architect")).load(modes("code"))
		r.editor.say(prompt("1"), prompt("2"), prompt("3"), notify("$/cancel_request", `{"requestId":2}`))
		r.editor.hears("reply 2 cancelled")
		r.editor.say(cancel())
		r.editor.hears("reply 1 cancelled", "reply 3 cancelled")
		r.agent.say(reply(r.agent.hears("session/set_mode architect", "session/cancel")[0].Get("id").Raw, `{}`))
		r.agent.hears()
		equal(t, w.state().Phase, fsm.Idle)
	})
}

func TestOneSetIsInFlightAndSettlesOnlyItsOwnWish(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		w.must(w.remote.SetMode(w.Context(), "code"))
		w.must(w.remote.SetMode(w.Context(), "ask"))
		r.obey("session/set_mode code", `{}`)
		r.obey("session/set_mode ask", `{}`)
		r.editor.hears("session/update current_mode_update code", "session/update current_mode_update ask")
		equal(t, w.state().Setting("mode").Wish, fsm.Wish{})
	})
}

func TestAReportedChangeOutranksASuccess(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		done := make(chan error)
		go func() { done <- w.remote.SetMode(w.Context(), "code", turnstile.Wait(time.Minute)) }()
		r.agent.say(modeUpdate("architect"), reply(r.agent.hears("session/set_mode code")[0].Get("id").Raw, `{}`))
		if err := <-done; !errors.Is(err, turnstile.ErrChangeFailed) {
			t.Errorf("got %v, want ErrChangeFailed", err)
		}
		equal(t, w.state().Mode, "architect")
	})
}

func TestASettingThatTheAgentLacksFails(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		if err := w.remote.SetThought(w.Context(), "high", turnstile.Wait(time.Minute)); !errors.Is(err, turnstile.ErrChangeFailed) {
			t.Errorf("got %v, want ErrChangeFailed", err)
		}
		r.agent.hears()
	})
}

func TestNarrowingCodexMidTurnCancelsTheTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{name: "codex-acp"}).create(`"modes":{"currentModeId":"agent","availableModes":[{"id":"agent"},{"id":"read-only"}]}`)
		r.beginTurn()
		w.must(w.remote.SetMode(w.Context(), "read-only"))
		r.agent.hears("session/cancel", "session/set_mode read-only")
	})
}

func TestTheCeilingBringsTheAgentBack(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: fsm.SetPolicy{Ceiling: new(fsm.LevelAsk)}}).create(modes("architect"))
		r.editor.say(request("1", "session/set_mode", `{"sessionId":"s1","modeId":"code"}`))
		r.editor.hears("error 1")
		r.beginTurn()
		r.agent.say(modeUpdate("code"))
		set := r.agent.hears("session/cancel", "session/set_mode architect")[1]
		r.agent.say(reply("50", `{"stopReason":"cancelled"}`))
		r.editor.say(prompt("2"))
		r.agent.hears()
		r.agent.say(reply(set.Get("id").Raw, `{}`))
		r.agent.hears("session/prompt")
	})
}
