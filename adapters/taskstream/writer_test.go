package taskstream_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
)

func (h *history) written(t *testing.T) []string {
	t.Helper()
	var all []string
	writer := taskstream.NewWriter()
	for _, event := range h.events {
		lines, err := writer.Lines(event)
		must(t, err)
		for _, text := range lines {
			all = append(all, string(text))
		}
	}
	return all
}

// pick shows each line as those of some fields that it has.
func pick(lines []string, paths ...string) []string {
	var picked []string
	for _, text := range lines {
		var values []string
		for _, path := range paths {
			if value := gjson.Get(text, path); value.Exists() {
				values = append(values, value.String())
			}
		}
		picked = append(picked, strings.Join(values, " "))
	}
	return picked
}

func TestOnlyADenialFailsTheToolCall(t *testing.T) {
	h := read(t, ask("r1"), ask("r2"), ask("r3"), answer("r1", "allowOnce", "allow")).
		operator(t, fsm.Answer{Permission: "p2", Effect: fsm.Deny}, fsm.Cancel{Permission: "p3"})
	same(t, h.written(t)[3:], []string{
		answer("r1", "allowOnce", "allow"),
		answer("r2", "deny", "deny"),
		line("tool_call_update", `"toolId":"c-r2","status":"failed","error":"permission denied"`),
		answer("r3", "deny", "deny"),
	})
}

func TestOneUpdateIsOneLineWithItsReason(t *testing.T) {
	low, high := `{"enabled":true,"budgetTokens":1}`, `{"enabled":true,"currentValue":"high"}`
	h := read(t, model("m1", low), model("m1", low), model("m2", high), model("m2", low))
	same(t, pick(h.written(t), "reason", "model.currentValue", "thoughtLevel"),
		[]string{"session_initialized m1 " + low, "model_changed m2 " + high, "thought_level_changed m2 " + low})
}

func TestFullAccessFollowsItsModeUpdate(t *testing.T) {
	h := read(t, mode("plan"), `{"type":"agent_full_access"}`)
	same(t, pick(h.written(t), "type", "currentModeId"), []string{"mode_update plan", "mode_update full-access", "agent_full_access"})
}

func TestActivityIsWrittenAlone(t *testing.T) {
	h := read(t, line("tool_call_update", `"toolId":"c1","content":{"kind":"agent_activity","content":"<Done>"}`),
		`{"kind":"agent_activity","content":"Read it","thought":"Hmm"}`)
	same(t, pick(h.written(t), "type", "kind", "taskId", "content", "thought"),
		[]string{"agent_activity t1 <Done>", "agent_activity t1 Read it Hmm"})
}

func TestASessionOfAnotherProtocolIsWrittenInTheFirstVariant(t *testing.T) {
	h := new(history).operator(t,
		fsm.Init{Mode: "architect", Modes: []fsm.Choice{{ID: "architect", Level: fsm.LevelPlan}, {ID: "code", Level: fsm.LevelBypass}}},
		fsm.Ask{Key: "1/7", Title: "Build it?", Kind: fsm.KindSwitchMode, ToolCall: "c1", Input: json.RawMessage(`{"plan":"x"}`), Options: []fsm.Option{
			{ID: "code", Kind: fsm.AllowAlways}, {ID: "ask", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}, {ID: "never", Kind: fsm.RejectAlways},
		}},
		fsm.Answer{Permission: "p1", Option: "code"})
	lines := h.written(t)
	same(t, pick(lines, "type", "requestId", "kind", "options", "raw", "optionId", "currentModeId"), []string{
		"mode_update architect",
		`permission_request p1 command ["allow","allowOnce","deny"] {"toolCallId":"c1","rawInput":{"plan":"x"}}`,
		"permission_response p1 allow", "mode_update code", "agent_full_access",
	})
	again := read(t, lines...)
	same(t, fsm.Mode{ID: again.state.Mode, Level: again.state.Level}, fsm.Mode{ID: "code", Level: fsm.LevelBypass})
	same(t, again.written(t), lines)
}

func TestWhatIsWrittenReadsBackTheSame(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		one := func(of ...string) string { return of[random.IntN(len(of))] }
		var lines []string
		for range 25 {
			id := one("r1", "r2", "r3")
			lines = append(lines, one(
				askWith(id, one(threeStrings, threeObjects, `["allowOnce","odd"]`)),
				answer(id, one("allow", "allowOnce", "deny", "once", "always", "odd"), one("allow", "allow", "deny", "escalate")),
				mode(one("plan", "yolo", "full_access", "odd")), line("agent_full_access", ""),
				model(one("m1", "m2"), one(`null`, `{"enabled":false}`, `{"enabled":true,"budgetTokens":9}`, `{"currentValue":"off"}`)),
			))
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			first := read(t, lines...)
			second := read(t, first.written(t)...)
			same(t, second.written(t), first.written(t))
			same(t, second.outcomes(), first.outcomes())
			same(t, second.state.Thought, first.state.Thought)
			same(t, []string{second.state.Mode, second.state.Model}, []string{first.state.Mode, first.state.Model})
		})
	}
}

func TestAWriterRefusesAGap(t *testing.T) {
	if _, err := taskstream.NewWriter().Lines(read(t, mode("plan")).events[1]); !errors.Is(err, taskstream.ErrGap) {
		t.Fatalf("got %v", err)
	}
}
