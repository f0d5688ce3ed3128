package fsm_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnstile/turnstile/fsm"
)

// drawHooked returns a step of a hook, or what somebody else may do to its session.
func drawHooked(t *rapid.T, state fsm.State) fsm.Command {
	mode := rapid.SampledFrom([]string{"plan", "ask", "yolo", "odd"}).Draw(t, "mode")
	command := rapid.SampledFrom([]string{"make", "ls"}).Draw(t, "command")
	id := fmt.Sprint("p", rapid.IntRange(1, 6).Draw(t, "request"))
	key := fmt.Sprint("run", rapid.IntRange(0, int(state.Version)).Draw(t, "run"))
	call := func(name fsm.HookStep) fsm.Hook {
		return keyed(fmt.Sprint("run", state.Version), raced(about(name, mode, command)))
	}
	link, linked := attached(mode), shell()
	link.ID, linked.ToolCall = key, call(fsm.HookGate).Call.ToolCall
	return rapid.SampledFrom([]fsm.Command{
		call(fsm.HookGate), call(fsm.HookRequest), allow(id), deny(id), collect(id), call(fsm.HookResult), leave(key),
		step(fsm.HookPrompt, mode), step(fsm.HookStop, mode), step(fsm.HookStart, ""), step(fsm.HookEnd, ""),
		setMode(mode), ceiling(fsm.LevelAsk), ceiling(fsm.LevelUnknown), fsm.CancelTurn{}, fsm.Close{}, fsm.Open{How: fsm.OpenedAgain},
		link, linked, fsm.Detach{Epoch: state.Link.Epoch},
	}).Draw(t, "command")
}

func TestAHookAllowsOnlyWhatIsReleasedAndEachAnswerHasOneFate(t *testing.T) {
	mandates := []fsm.Mandate{ruled(fsm.VerdictAsk), {}, ruled(fsm.VerdictAllow), ruled(fsm.VerdictDeny), frozen(nil)}
	rapid.Check(t, func(t *rapid.T) {
		defer fsm.OnIllegalTransition(func(what string) { t.Fatal(what) })()
		var state fsm.State
		fates, now := map[string]string{}, epoch0
		for range 40 {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, time.Second, 20 * time.Minute}).Draw(t, "wait"))
			command, mandate := drawHooked(t, state), rapid.SampledFrom(mandates).Draw(t, "mandate")
			env := fsm.Env{Session: "s", Time: now, Actor: operator, Mandate: &mandate}
			if _, asks := command.(fsm.Ask); asks && state.Link.Live {
				env.Epoch = state.Link.Epoch
			}
			decision, err := fsm.Decide(state, command, env)
			if err != nil {
				checkSentinel(t, err)
				continue
			}
			for _, event := range decision.Events {
				permission, fate := fateIn(event)
				if fates[permission] != "" && fate != "" {
					t.Fatalf("%s is %s, and then %s", permission, fates[permission], fate)
				}
				fates[permission] = fate
			}
			if reply := decision.Reply; reply.Action == fsm.HookAllow && (fates[reply.Permission] != "told allow" || len(mandate.Freezes) > 0) {
				t.Fatalf("%+v, though it is %q under %+v", reply, fates[reply.Permission], mandate)
			}
			state = fold(state, throughStorage(t, decision.Events))
			if string(snapshotOf(t, state)) != string(snapshotOf(t, decision.State)) {
				t.Fatal("a replay gives another state")
			}
		}
	})
}

func fateIn(event fsm.Event) (permission, fate string) {
	switch p := event.Data.(type) {
	case fsm.PermissionReleased:
		return p.Permission, "told " + p.Option
	case fsm.AnswerUnused:
		return p.Permission, "unused"
	}
	return "", ""
}
