package claude_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/adapters/claude"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// isIn checks the agent's real settings, and the log's.
func (r *rig) isIn(mode, model, effort string) {
	r.Helper()
	state := testkit.Must(r.host.Session(r.program.session).State(r.Context()))
	testkit.Same(r, []string{r.program.mode, r.program.model, r.program.effort}, []string{mode, model + "-1", effort})
	testkit.Same(r, []string{state.Mode, state.Model[:len(model)], state.Thought.Value}, []string{mode, model, effort})
	testkit.Same(r, state.Due(), nil)
}

func TestSettingsChangeFromElsewhere(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		r.isIn("default", "big", "low")
		w.must(errors.Join(w.remote.SetMode(w.Context(), "plan"), w.remote.SetModel(w.Context(), "small"), w.remote.SetThought(w.Context(), "high")))
		r.isIn("plan", "small", "high")
		testkit.Same(t, w.state().Setting(fsm.SettingModel).Failure, "")
		r.client.hears(status("plan"))
	})
}

func TestAnEffortThatTheAgentIgnoresIsNotRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		r.client.say(control("e", `"subtype":"apply_flag_settings","settings":{"effortLevel":"heroic"}`))
		r.client.hears(response("e", `{}`))
		r.isIn("default", "big", "low")
	})
}

func TestAPromptThatChangesTheEffortIsNoticed(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.program.effort = "high"
		r.agent.say(turnEnds)
		r.isIn("default", "big", "high")
	})
}

func narrowedAndCrashed(w *world) {
	r := w.proxy(setup{mode: "bypassPermissions"})
	r.client.say(setMode("1", "default"), control("2", `"subtype":"set_model","model":"small"`),
		control("3", `"subtype":"apply_flag_settings","settings":{"effortLevel":"high"}`))
	r.crash()
}

func TestLaunchOptionsDoNotUndoANarrowing(t *testing.T) {
	for _, s := range []setup{{}, {silent: true}, {nameless: true, args: []string{"--resume", "s1"}}} {
		inWorld(t, func(w *world) {
			narrowedAndCrashed(w)
			s.mode = "bypassPermissions"
			r := w.proxy(s).inTurn()
			r.program.session = "s1"
			r.isIn("default", "small", "high")
		})
	}
}

func TestAForkIsNoWiderThanItsParent(t *testing.T) {
	const parent = "0b0e6c1e-7d55-4c0a-9a41-3f6f2f1d8a10"
	inWorld(t, func(w *world) {
		w.proxy(setup{session: parent, mode: "plan"}).crash()
		r := w.proxy(setup{mode: "bypassPermissions", args: []string{"--resume", parent, "--fork-session"}}).inTurn()
		testkit.Same(t, r.program.mode, "plan")
	})
}

func TestPromptsAreRefusedInAForkOfAnUnknownSession(t *testing.T) {
	for _, source := range []string{"--continue", "-c", "--resume=My title", "--from-pr=7"} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{mode: "bypassPermissions", args: []string{source, "--fork-session"}})
			r.client.say(prompt("go"))
			r.client.hears("--resume ID")
			r.agent.hears()
		})
	}
}

func TestASavedPickDoesNotUndoARestore(t *testing.T) {
	inWorld(t, func(w *world) {
		narrowedAndCrashed(w)
		r := w.proxy(setup{})
		r.client.say(setMode("1", "acceptEdits"))
		r.client.hears(response("1", `{"mode":"default"}`))
		r.isIn("default", "small", "high")
		r.client.say(setMode("2", "acceptEdits"))
		r.isIn("acceptEdits", "small", "high")
	})
}

func TestPromptsAreRefusedIfTheModeCannotBeRestored(t *testing.T) {
	inWorld(t, func(w *world) {
		narrowedAndCrashed(w)
		r := w.proxy(setup{mode: "bypassPermissions", stuck: true})
		r.client.say(prompt("go"))
		r.client.hears("could not be restored")
		r.agent.hears()
	})
}

func TestPromptsAreRefusedIfTheSessionIsUnknown(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{nameless: true, silent: true, args: []string{"--continue"}})
		r.client.say(prompt("one"), prompt("two"))
		r.client.hears("--session-id", "--session-id")
		r.agent.hears()
	})
}

func TestTheCeilingHoldsTheLaunchAndTheClient(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{mode: "bypassPermissions", ceiling: fsm.LevelAutoEdit}).inTurn()
		r.client.say(setMode("1", "auto"), setMode("2", "novel"))
		r.client.hears("above the ceiling", "above the ceiling")
		r.isIn("acceptEdits", "big", "low")
		for _, settings := range []string{`{"permissions":{"allow":["Bash"]}}`, `{"useAutoModeDuringPlan":null}`, `{"permissions":{"additionalDirectories":["/"]}}`} {
			r.client.say(control("3", `"subtype":"apply_flag_settings","settings":`+settings))
			r.client.hears("above the ceiling")
		}
		r.client.say(control("4", `"subtype":"apply_flag_settings","settings":{"permissions":{"deny":["Bash"]}}`))
		r.client.hears(response("4", `{}`))
	})
}

func TestALaterCeilingTakesTheClientsAllowRulesAway(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		r.client.say(control("1", `"subtype":"apply_flag_settings","settings":{"permissions":{"allow":["Bash"],"deny":["WebFetch"]}}`))
		testkit.Same(t, w.state().Setting("allowRules").Value, "on")
		_, err := w.remote.Do(w.Context(), fsm.SetPolicy{Ceiling: new(fsm.LevelAsk)})
		w.must(err)
		testkit.Same(t, r.program.permissions.Raw, `{"deny":["WebFetch"]}`)
		r.inTurn()
	})
}

func TestAClearedConversationGoesOnAsANewSession(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{mode: "plan", ceiling: fsm.LevelAsk}).inTurn()
		r.agent.say(turnBegins("s2", "plan"), asks("1", "Bash", command("make")))
		testkit.Same(t, w.state().Phase, fsm.Detached)
		next := testkit.Must(w.host.Session("s2").State(w.Context()))
		testkit.Same(t, []any{next.Mode, next.Ceiling(), next.InTurn, len(next.Pending)}, []any{"plan", fsm.LevelAsk, true, 1})
	})
}

func TestAPromptThatWaitsAtAClearGoesToTheNewSession(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.cable.Cut.Store(true)
		r.client.say(prompt("more"))
		r.agent.say(turnBegins("s2", "default"))
		r.cable.Cut.Store(false)
		w.wait(time.Minute)
		r.agent.hears(prompt("more"))
		r.client.hears("init")
	})
}

func TestAClearDoesNotMakeAnAgentAtWorkLookIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		w.must(r.client.out.Close())
		r.agent.say(`{"type":"system","subtype":"session_state_changed","state":"running"}`, turnBegins("s2", "default"), turnEnds)
		testkit.Same(t, r.agent.ended, false)
		r.agent.say(`{"type":"system","subtype":"session_state_changed","state":"idle"}`)
		testkit.Same(t, r.agent.ended, true)
	})
}

func TestAnotherFormatIsRefusedBeforeTheAgentStarts(t *testing.T) {
	proxy := claude.Proxy{Host: testkit.NewHost(t, testkit.NewLog(t))}
	for line, want := range map[string]bool{"launcher -p Hello": true, "claude Hello": true, "claude": true, "claude -v": false, "launcher": false} {
		words := strings.Fields(line)
		_, err := proxy.Exec(t.Context(), claude.Peer{}, exec.Command(filepath.Join(t.TempDir(), words[0]), words[1:]...))
		testkit.Same(t, errors.Is(err, fsm.ErrInvalid), want)
	}
}
