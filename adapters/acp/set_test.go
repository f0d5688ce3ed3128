package acp_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func (w *world) wish(setting, value string) {
	w.Helper()
	_, err := w.remote.Do(w.Context(), fsm.Set{Setting: setting, Value: value})
	w.must(err)
}

func TestOptionsKeepTheirMeaningAfterALoadThatListsNone(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(options("small", "low", "code", false)).load(``)
		for _, set := range []string{"llm small", "effort low", "fast false", "style code"} {
			r.obey("session/set_config_option "+set, `{}`)
		}
		r.editor.take(1 << 30)
		r.editor.say(request("1", "session/set_config_option", `{"sessionId":"s1","configId":"style","value":"ask"}`))
		r.agent.say(reply("1", `{}`))
		equal(t, w.state().Mode, "ask")
	})
}

func TestAResultWithAnOverlongValueFailsItsWish(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(options("large", "low", "ask", false)).load(options("small", "low", "ask", false))
		r.editor.say(prompt("1"))
		r.obey("session/set_config_option llm large", "{"+options(strings.Repeat("x", fsm.MaxNameBytes+1), "low", "ask", false)+"}")
		r.agent.hears("session/prompt")
	})
}

func TestANarrowerModeThatIsSentLateCancelsTheTurnOnCodex(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{name: "codex-acp"}).create(`"modes":{"currentModeId":"agent","availableModes":[]}`)
		w.wish(fsm.SettingMode, "full-access")
		first := r.agent.hears("session/set_mode full-access")[0].Get("id").Raw
		w.wish(fsm.SettingMode, "read-only")
		r.beginTurn()
		r.agent.say(reply(first, `{}`))
		r.agent.hears("session/set_mode read-only", "session/cancel")
	})
}

func TestANewSessionThatAsksEarlyIsNotRestored(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("code"))
		r.editor.say(request("1", "session/new", `{}`))
		r.ask("0")
		r.agent.say(reply("1", `{"sessionId":"s1",`+modes("ask")+`}`))
		r.agent.hears("session/new")
		equal(t, w.state().Mode, "ask")
	})
}

func TestTheCeilingBindsASetWhileAClosedSessionLoads(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: fsm.SetPolicy{Ceiling: new(fsm.LevelAsk)}}).create(modes("ask"))
		r.call("session/close", `{"sessionId":"s1"}`, `{}`)
		r.editor.say(request("1", "session/load", `{"sessionId":"s1"}`), request("2", "session/set_mode", `{"sessionId":"s1","modeId":"code"}`))
		r.agent.hears("session/load")
		r.editor.hears("error 2")
	})
}
