package taskstream_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
)

// history is one session, decided without a host.
type history struct {
	state  fsm.State
	events []fsm.Event
}

func (h *history) do(actor fsm.Actor, trace string, command fsm.Command) error {
	decision, err := fsm.Decide(h.state, command, fsm.Env{Session: "t1", Time: time.Unix(1, 0), Actor: actor, Trace: trace})
	if err == nil {
		h.state, h.events = decision.State, append(h.events, decision.Events...)
	}
	return err
}

func (h *history) operator(t *testing.T, commands ...fsm.Command) *history {
	t.Helper()
	for _, command := range commands {
		must(t, h.do(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}, "", command))
	}
	return h
}

func tryRead(platform string, lines ...string) (*history, error) {
	h, reader := &history{}, taskstream.NewReader(platform)
	for _, text := range lines {
		calls, err := reader.Read([]byte(text))
		if err != nil {
			return h, err
		}
		for _, call := range calls {
			if err := h.do(call.Actor, call.Trace, call.Command); err != nil {
				return h, err
			}
		}
	}
	return h, nil
}

func read(t *testing.T, lines ...string) *history {
	t.Helper()
	h, err := tryRead("", lines...)
	must(t, err)
	return h
}

func (h *history) outcomes() []fsm.Outcome {
	var outcomes []fsm.Outcome
	for _, event := range h.events {
		if resolved, ok := event.Data.(fsm.PermissionResolved); ok {
			outcomes = append(outcomes, resolved.Outcome)
		}
	}
	return outcomes
}

func TestOptionsGetTheirKinds(t *testing.T) {
	for options, want := range map[string][]fsm.OptionKind{
		threeStrings:               {fsm.AllowAlways, fsm.RejectOnce, fsm.AllowOnce},
		threeObjects:               {fsm.AllowAlways, fsm.AllowOnce, fsm.RejectOnce},
		`["allow","deny","allow"]`: {fsm.AllowOnce, fsm.RejectOnce},
		`["allowAll","Allow"]`:     {"", ""},
	} {
		var got []fsm.OptionKind
		for _, option := range read(t, askWith("r1", options)).state.Pending[0].Options {
			got = append(got, option.Kind)
		}
		same(t, got, want)
	}
}

func TestKindsAndToolNames(t *testing.T) {
	for name, want := range map[string]fsm.ToolKind{
		"bash": fsm.KindExecute, "command": fsm.KindExecute, "BASH": fsm.KindExecute, "file": fsm.KindEdit, "Write": fsm.KindEdit,
		"Read": fsm.KindRead, "Grep": fsm.KindSearch, "ExitPlanMode": fsm.KindSwitchMode, "mcp__db__drop": fsm.KindOther, "": fsm.KindOther,
	} {
		request := read(t, line("permission_request", fmt.Sprintf(`"requestId":"r1","kind":%q,"origin":"scout"`, name))).state.Pending[0]
		same(t, []string{string(request.Kind), request.Tool, request.Origin}, []string{string(want), name, "scout"})
	}
}

func TestOnlyAClearAllowAllows(t *testing.T) {
	allowed, denied := []fsm.Outcome{fsm.Allowed}, []fsm.Outcome{fsm.Denied}
	for name, c := range map[string]struct {
		options, response string
		want              []fsm.Outcome
	}{
		"allow":                    {threeObjects, answer("r1", "once", "allow"), allowed},
		"modify":                   {threeObjects, answer("r1", "once", "modify"), allowed},
		"an option not on offer":   {threeObjects, answer("r1", "allow", "allow"), allowed},
		"escalate":                 {threeObjects, answer("r1", "once", "escalate"), nil},
		"another request":          {threeObjects, answer("r2", "once", "allow"), nil},
		"an unknown decision":      {threeObjects, answer("r1", "once", "ALLOW"), denied},
		"an empty decision":        {threeObjects, answer("r1", "once", ""), denied},
		"no response":              {threeObjects, line("permission_response", `"requestId":"r1","optionId":"once"`), denied},
		"true as the decision":     {threeObjects, line("permission_response", `"requestId":"r1","response":{"decision":true}`), denied},
		"allow with a reject":      {threeObjects, answer("r1", "no", "allow"), denied},
		"allow with a stray deny":  {threeObjects, answer("r1", "deny", "allow"), denied},
		"deny with an allow":       {threeObjects, answer("r1", "once", "deny"), denied},
		"an option of no kind":     {`["sure","allow"]`, answer("r1", "sure", "allow"), denied},
		"only allow_always to use": {`[{"optionId":"always","kind":"allow_always"}]`, answer("r1", "allow", "allow"), denied},
		"a failed tool call":       {threeObjects, line("tool_call_update", `"toolId":"c-r1","status":"failed"`), nil},
	} {
		t.Run(name, func(t *testing.T) { same(t, read(t, askWith("r1", c.options), c.response).outcomes(), c.want) })
	}
}

func TestAPendingRequestSentAgainIsTheSame(t *testing.T) {
	same(t, len(read(t, ask("r1"), ask("r1"), ask("r2")).state.Pending), 2)
}

func TestModelStateTrustsValuesUnderEveryPrefix(t *testing.T) {
	for _, prefix := range []string{"", "glm_", "zcode_"} {
		state := read(t, mode("plan"), model("m1", `{"enabled":true,"budgetTokens":512}`), line(prefix+"agent_model_state_update",
			`"version":1,"reason":"session_initialized","model":{"currentValue":"m2"},"contextWindow":{"tokens":9000},
			"thoughtLevel":{"enabled":true,"currentValue":"high","options":[{"value":"low"},{"value":"high"}]}`)).state
		same(t, []string{state.Mode, state.Model}, []string{"plan", "m2"})
		same(t, state.Thought, fsm.Thought{Enabled: true, Value: "high"})
		same(t, []int{state.ContextTokens, len(state.Setting(fsm.SettingThought).Catalog.Choices)}, []int{9000, 2})
	}
}

func TestWholeNumbersInOtherSpellings(t *testing.T) {
	for _, budget := range []string{`1024.0`, `1.024e3`, `"1024"`} {
		h := read(t, line("agent_model_state_update", `"version":1.0,"thoughtLevel":{"budgetTokens":`+budget+`}`))
		same(t, h.state.Thought, fsm.Thought{Enabled: true, BudgetTokens: 1024})
	}
}

func TestThePlatformDecidesTheLevelOfAgent(t *testing.T) {
	for platform, want := range map[string]fsm.Level{"": fsm.LevelUnknown, "codex": fsm.LevelDefault} {
		h, err := tryRead(platform, mode("agent"))
		must(t, err)
		same(t, h.state.Level, want)
	}
}

func TestOtherTypesOpenNothing(t *testing.T) {
	same(t, len(read(t, line("agent_message_chunk", `"options":7`), `{"kind":"other"}`).events), 0)
}

func TestBadLinesNameTheirCause(t *testing.T) {
	const fullAccess = `{"type":"agent_full_access"}`
	for _, c := range []struct {
		lines []string
		kind  error
		words string
	}{
		{[]string{`{"type":`}, taskstream.ErrMalformed, "unexpected end"},
		{[]string{`[]`}, taskstream.ErrMalformed, "not a JSON object"},
		{[]string{`{"taskId":"t1"}`}, taskstream.ErrMalformed, "neither a type"},
		{[]string{`{"type":"agent_full_access","taskId":7}`}, taskstream.ErrMalformed, "taskId"},
		{[]string{line("mode_update", "")}, taskstream.ErrMalformed, "currentModeId"},
		{[]string{line("mode_update", `"currentModeId":3`)}, taskstream.ErrMalformed, "currentModeId cannot be a JSON number"},
		{[]string{model("m", `{"budgetTokens":1.5}`)}, taskstream.ErrMalformed, "thoughtLevel.budgetTokens"},
		{[]string{ask("")}, taskstream.ErrMalformed, "requestId"},
		{[]string{askWith("r1", `["allow",4]`)}, taskstream.ErrMalformed, "option 2"},
		{[]string{answer("", "allow", "allow")}, taskstream.ErrMalformed, "requestId"},
		{[]string{line("glm_agent_model_state_update", `"version":73,"model":[]`)}, taskstream.ErrVersion, "73"},
		{[]string{fullAccess}, taskstream.ErrNoTask, "no line before"},
		{[]string{mode("plan"), `{"type":"agent_message_chunk","taskId":"t2"}`, fullAccess}, taskstream.ErrNoTask, "several"},
	} {
		if _, err := tryRead("", c.lines...); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%s: got %v, want %v with %q", c.lines, err, c.kind, c.words)
		}
	}
}

func TestParseActivity(t *testing.T) {
	for _, c := range []struct{ tool, result, content, thought string }{
		{"Agent", `{"content":"Done","thought":"Hmm"}`, "Done", "Hmm"},
		{"Task", ` {"content":[{"text":"one"},{"type":"image"},{"text":"two"}]}`, "one\ntwo", ""},
		{"Lookup", `{"agentId":"a1","content":"Done"}`, "Done", ""},
		{"", `{"agentType":"scout","content":"Done"}`, "Done", ""},
		{"Lookup", `{"content":"no agent"}`, "", ""},
		{"Agent", `{"content":"","thought":"Hmm"}`, "", ""},
		{"Agent", `{"content":42}`, "", ""},
		{"Agent", `{"content":"cut short"`, "", ""},
		{"Agent", `not JSON`, "", ""},
	} {
		got, ok := taskstream.ParseActivity(c.tool, c.result)
		if want := (fsm.ReportActivity{Content: c.content, Thought: c.thought}); got != want || ok != (c.content != "") {
			t.Errorf("%s %s: got %+v, %t", c.tool, c.result, got, ok)
		}
	}
}

// FuzzReader checks that no line allows without saying so, and that whatever is
// read can be written and read again.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		ask("r2"), askWith("r2", threeObjects), answer("r1", "allowOnce", "maybe"), mode("yolo"), model("m", `{"enabled":false}`),
		`{"type":"agent_full_access"}`, `{"kind":"agent_activity","content":[{"text":"x"}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := tryRead("", ask("r1"), text)
		if err != nil {
			return
		}
		saysAllow := strings.Contains(text, `"allow"`) || strings.Contains(text, `"modify"`) || strings.Contains(text, `\u`)
		if resolution, _ := h.state.Resolution("p1"); resolution.Allowed() && !saysAllow {
			t.Fatal("allowed")
		}
		same(t, read(t, h.written(t)...).outcomes(), h.outcomes())
	})
}
