package acp_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

func TestWhatTheProxyWritesFollowsTheSchema(t *testing.T) {
	var written []string
	inWorld(t, func(w *world) {
		r := w.afterCrash(options("large", "low", "architect", true) + "," + modes("architect"))
		r.load(options("small", "low", "ask", false) + "," + modes("ask"))
		r.editor.say(prompt("1"), cancel())
		r.agent.say(reply(r.agent.hears("session/set_config_option llm large", "session/cancel")[0].Get("id").Raw, `{}`))
		r.obey("session/set_config_option fast true", `{}`)
		r.obey("session/set_config_option style architect", `{}`)
		r.editor.take(10)
		r.beginTurn()
		r.ask("1")
		r.ask("2")
		w.must(w.remote.Allow(w.Context(), "p1"))
		w.do(fsm.CancelTurn{})
		r.agent.take(10)
		r.editor.take(10)
		r.create(modes("ask"))
		w.must(w.remote.SetMode(w.Context(), "code"))
		w.do(fsm.Close{})
		r.editor.say(prompt("3"))
		written = slices.Concat(r.editor.all, r.agent.all)
	})

	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/coder/acp-go-sdk").Output()
	if err != nil {
		t.Fatal(err)
	}
	compiler, file := jsonschema.NewCompiler(), filepath.Join(strings.TrimSpace(string(dir)), "schema", "schema.json")
	definitions := map[string]string{
		sdk.AgentMethodSessionSetMode: "SetSessionModeRequest", sdk.AgentMethodSessionSetConfigOption: "SetSessionConfigOptionRequest",
		sdk.AgentMethodSessionCancel: "CancelNotification", sdk.ClientMethodSessionUpdate: "SessionNotification",
		"$/cancel_request": "CancelRequestNotification",
		"outcome":          "RequestPermissionResponse", "stopReason": "PromptResponse", "error": "Error",
	}
	seen := map[string]bool{}
	for _, line := range written {
		m := gjson.Parse(line)
		kind, body := m.Get("method").Str, m.Get("params")
		if m.Get("result").Exists() {
			kind, body = m.Get("result.@keys.0").Str, m.Get("result")
		} else if m.Get("error").Exists() {
			kind, body = "error", m.Get("error")
		}
		if definitions[kind] == "" {
			continue // One of the test's own lines, passing through.
		}
		seen[kind] = true
		for location, raw := range map[string]string{file: line, file + "#/$defs/" + definitions[kind]: body.Raw} {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(raw))
			if err == nil {
				err = compiler.MustCompile(location).Validate(value)
			}
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
	equal(t, len(seen), len(definitions))
}
