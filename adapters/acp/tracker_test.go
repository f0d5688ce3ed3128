package acp_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/fsm"
)

// track imports bare messages from an agent, and returns session s1.
func track(t *testing.T, agent string, lines ...string) fsm.State {
	t.Helper()
	tracker, state := acp.NewTracker(), fsm.State{}
	hello := []string{request("0", "initialize", "{}"), reply("0", `{"protocolVersion":1,"agentInfo":{"name":"`+agent+`"}}`)}
	for _, line := range append(hello, lines...) {
		calls, err := tracker.Track([]byte(line))
		for _, call := range calls {
			var decision fsm.Decision
			decision, err = fsm.Decide(state, fsm.Import{Commands: []fsm.Command{call.Command}}, fsm.Env{Session: "s1", Actor: call.Actor, Time: time.Now()})
			if state = decision.State; err != nil {
				break
			}
		}
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}
	return state
}

func created(settings string, more ...string) []string {
	return append([]string{request("1", "session/new", `{"cwd":"/work"}`), reply("1", `{"sessionId":"s1",`+settings+`}`)}, more...)
}

func TestAProfileGivesTheLevel(t *testing.T) {
	for _, row := range []struct {
		agent, mode string
		want        fsm.Level
	}{
		{"@agentclientprotocol/claude-agent-acp", "default", fsm.LevelAsk},
		{"@agentclientprotocol/claude-agent-acp", "dontAsk", fsm.LevelYolo},
		{"@zed-industries/claude-code-acp", "dontAsk", fsm.LevelAsk},
		{"codex-acp", "agent", fsm.LevelDefault},
		{"OpenCode", "build", fsm.LevelBypass},
		{"other", "build", fsm.LevelUnknown},
		{"qwen-code", "default", fsm.LevelAsk},
		{"goose", "approve", fsm.LevelAsk},
		{"goose", "auto", fsm.LevelYolo},
		{"Kimi Code CLI", "auto", fsm.LevelYolo},
		{"other", "code", fsm.LevelBypass},
		{"gemini-cli", "code", fsm.LevelUnknown},
	} {
		if got := track(t, row.agent, created(modes(row.mode))...).Level; got != row.want {
			t.Errorf("%s of %s: got %q, want %q", row.mode, row.agent, got, row.want)
		}
	}
}

func TestSettingsAreWhatTheAgentConfirmed(t *testing.T) {
	setModel := func(model string) string {
		return request("2", "session/set_model", `{"sessionId":"s1","modelId":"`+model+`"}`)
	}
	setOption := request("2", "session/set_config_option", `{"sessionId":"s1","configId":"llm","value":"large"}`)
	start := options("small", "low", "ask", false)
	for name, row := range map[string]struct {
		lines []string
		want  string
	}{
		"options beat modes":     {created(start + "," + modes("code")), "ask small low"},
		"an empty result":        {created(start, setOption, reply("2", `{}`)), "ask large low"},
		"a list is the truth":    {created(start, setOption, reply("2", "{"+options("small", "high", "ask", false)+"}")), "ask small high"},
		"a refusal":              {created(start, setOption, failure("2")), "ask small low"},
		"a model with an effort": {created(start, setModel("large[high]"), reply("2", `null`)), "ask large high"},
		"the prose's field":      {created(start, update("current_mode_update", `"modeId":"code"`)), "code small low"},
		"options vanish":         {created(start, update("config_option_update", `"configOptions":[]`)), "ask  "},
		"a colliding id": {created(start, setOption, request("2", "fs/read_text_file", `{}`), failure("2"), reply("2", `{}`)),
			"ask large low"},
	} {
		t.Run(name, func(t *testing.T) {
			state := track(t, "codex-acp", row.lines...)
			equal(t, state.Mode+" "+state.Model+" "+state.Thought.Value, row.want)
		})
	}
}

func TestOnlyGeminisWholeChunksNameAMode(t *testing.T) {
	for _, row := range [][3]string{
		{"gemini-cli", "[MODE_UPDATE] code", "code"}, {"other", "[MODE_UPDATE] code", "ask"},
		{"gemini-cli", "so [MODE_UPDATE] code", "ask"}, {"gemini-cli", "[MODE_UPDATE] yolo", "ask"},
	} {
		state := track(t, row[0], created(modes("ask"), update("agent_message_chunk", `"content":{"type":"text","text":"`+row[1]+`"}`))...)
		equal(t, fmt.Sprint(state.Mode, state.Inferred), fmt.Sprint(row[2], row[2] == "code"))
	}
}

func TestARequestIsFilledInFromItsToolCall(t *testing.T) {
	state := track(t, "gemini-cli", created(modes("ask"),
		update("tool_call", `"toolCallId":"c1","title":"Edit","kind":"edit","rawInput":{"n":1}`),
		update("tool_call_update", `"toolCallId":"c1","content":[{"type":"diff","path":"/work/a","oldText":"a","newText":"b"}]`),
		request("0", "session/request_permission", `{"sessionId":"s1","toolCall":{"toolCallId":"c1","rawInput":{},"content":[]},`+answers+`}`),
		request("1", "session/request_permission", `{"sessionId":"s1","toolCall":{"toolCallId":"exit_plan_mode_7","kind":"other"}}`),
	)...)
	edit := state.Pending[0]
	equal(t, fmt.Sprint(edit.Title, " ", edit.Kind, " ", string(edit.Input), edit.Paths, " ", edit.Options[0].LeadsTo), `Edit edit {"n":1}[/work/a] autoEdit`)
	equal(t, state.Pending[1].Kind, fsm.KindSwitchMode)
}

func TestOnlyEditsOfExistingFilesAreAutomatic(t *testing.T) {
	for content, allowed := range map[string]bool{
		`"content":[{"type":"diff","path":"/work/a","oldText":"a","newText":"b"}],"locations":[{"path":"/work/a"}]`: true,
		`"content":[{"type":"diff","changes":[{"operation":"modify","path":"/work/a"}]}]`:                           true,
		`"content":[{"type":"diff","changes":[{"operation":"add","path":"/work/a"}]}]`:                              false,
		`"content":[{"type":"diff","path":"/work/a","oldText":""}]`:                                                 false,
		`"content":[{"type":"diff","path":"/work/a","oldText":"a","newText":"b"}],"locations":[{"path":"/work/b"}]`: false,
		`"locations":[{"path":"/work/a"}]`:                                                                          false,
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{policy: fsm.SetPolicy{Auto: new(true)}}).create(modes("code"))
			r.agent.say(request("0", "session/request_permission", `{"sessionId":"s1","toolCall":{"kind":"edit",`+content+`},`+answers+`}`))
			if got := len(r.agent.take(1)) == 1; got != allowed {
				t.Errorf("%s: allowed is %t", content, got)
			}
		})
	}
}

func TestAMalformedMessageIsAnError(t *testing.T) {
	for _, line := range []string{`{`, `7`, `{"a":1}`, `{"from":"x","message":{"method":"a"}}`, `{"from":"agent","message":null}`, notify("session/update", `{}`)} {
		if _, err := acp.NewTracker().Track([]byte(line)); !errors.Is(err, acp.ErrMalformed) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestProfilesAreReadAsPeopleSaveThem(t *testing.T) {
	const profile = `{"names":["mine"],"modes":{"safe":"read-only"}}`
	var utf16 strings.Builder
	for _, c := range []byte(profile) {
		utf16.Write([]byte{c, 0})
	}
	for _, file := range []string{profile, "[" + profile + "]\r\n", "\ufeff" + profile, "\xff\xfe" + utf16.String()} {
		got, err := acp.ReadProfiles(strings.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, got, []acp.Profile{{Names: []string{"mine"}, Modes: map[string]fsm.Level{"safe": fsm.LevelPlan}}})
	}
	for file, want := range map[string]string{
		``: "none", `{}`: "names", `{"names":["a"],"mode":{}}`: `"mode"`, `{"names":["a"],"modes":{"x":"high"}}`: `"high" is not a level`,
		"[\n{},\n}": "line 3", strings.Repeat(" ", acp.MaxProfileBytes+1): "limit",
	} {
		if _, err := acp.ReadProfiles(strings.NewReader(file)); !errors.Is(err, acp.ErrProfile) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", file, err, want)
		}
	}
}

// FuzzLines checks that, whatever either peer writes, the proxy keeps running and
// gives no allow that the log does not hold.
func FuzzLines(f *testing.F) {
	f.Add(permission("0")+"\n"+modeUpdate("code")+"\n"+failure("50"), click("0", "yes")+"\n"+cancel())
	f.Add("["+permission(`"a"`)+","+update("config_option_update", options("a", "b", "c", true))+"]", prompt("null"))
	f.Add(update("tool_call", `"toolCallId":"c","status":"completed","content":[{"text":"{\"agentId\":1}"}]`), request("1", "session/set_mode", `{"sessionId":"s1"}`))
	f.Fuzz(func(t *testing.T, agent, editor string) {
		tracker := acp.NewTracker()
		for line := range strings.Lines(agent + "\n" + editor) {
			if _, err := tracker.Track([]byte(line)); err != nil && !errors.Is(err, acp.ErrMalformed) {
				t.Fatal(err)
			}
		}
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).create(modes("ask"))
			r.beginTurn()
			r.ask("777")
			r.agent.say(agent)
			r.editor.say(editor)
			for _, line := range r.agent.take(1 << 30) {
				if !strings.Contains(editor, strings.TrimSpace(line)) && strings.Contains(line, `"optionId":"yes"`) {
					t.Fatalf("the agent was told %s", line)
				}
			}
		})
	})
}
