package codex

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/rawjson"
)

// The events that the gate is a hook of. At a prompt it only shows that it runs.
const (
	eventCall   = "PreToolUse"
	eventPrompt = "UserPromptSubmit"
)

// hookTimeout is how long Codex waits for the gate.
const hookTimeout = 30 * 24 * time.Hour

// hookEvents holds each event's name in a hook's key.
var hookEvents = []struct{ name, inKey string }{{eventCall, "pre_tool_use"}, {eventPrompt, "user_prompt_submit"}}

// hookHandler has its fields in the order that Codex hashes them in.
type hookHandler struct {
	Async   bool   `json:"async"`
	Command string `json:"command"`
	Status  string `json:"statusMessage"`
	Timeout int    `json:"timeout"`
	Type    string `json:"type"`
}

// hookStatus marks the gate's runs among those of other hooks.
const hookStatus = "Turnstile's gate"

// hooks puts the gate into the configuration of a thread.
type hooks struct {
	// command is the gate's, as text for a shell.
	command string
	// launched is the "hooks" table of Codex's command line, which a thread's own replaces.
	launched gjson.Result
}

func shellCommand(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case runtime.GOOS != "windows":
			quoted[i] = quoteWord(word)
		case strings.ContainsAny(word, " &()^;,'"):
			quoted[i] = `"` + word + `"`
		default:
			quoted[i] = word
		}
	}
	return strings.Join(quoted, " ")
}

func quoteWord(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func (h hooks) handler(event string) hookHandler {
	handler := hookHandler{Command: h.command, Status: hookStatus, Timeout: int(hookTimeout.Seconds()), Type: "command"}
	if event == eventCall && runtime.GOOS != "windows" {
		// After any other failure of a hook, and after one without words, Codex runs the call.
		handler.Command += ` || exec sh -c 'echo "The gate of Turnstile has failed." >&2; exit 2'`
	}
	return handler
}

// trust returns the entry of hooks.state without which Codex skips a hook.
func (h hookHandler) trust(eventInKey string) string {
	identity := rawjson.Encode(struct {
		Event string        `json:"event_name"`
		Hooks []hookHandler `json:"hooks"`
	}{eventInKey, []hookHandler{h}})
	return fmt.Sprintf(`{"enabled":true,"trusted_hash":"sha256:%x"}`, sha256.Sum256([]byte(identity)))
}

// hookKey names a hook of a thread's own configuration by its place.
func hookKey(eventInKey string, group int) string {
	source := "/<session-flags>/config.toml"
	if runtime.GOOS == "windows" {
		source = `C:\<session-flags>\config.toml`
	}
	return fmt.Sprintf("%s:%s:%d:0", source, eventInKey, group)
}

// addTo returns the params of a request that opens a thread, with the gate after the
// hooks that are there. Those keep their places, by which Codex trusts them.
func (h hooks) addTo(params string) string {
	if !gjson.Parse(params).IsObject() {
		params = "{}"
	}
	table, config := h.gather(gjson.Get(params, "config"))
	for _, event := range hookEvents {
		groups, handler := rawjson.Items(gjson.Get(table, event.name)), h.handler(event.name)
		all := "["
		for _, group := range groups {
			all += group.Raw + ","
		}
		table = rawjson.With(table, event.name, all+`{"hooks":[`+rawjson.Encode(handler)+`]}]`)
		table = rawjson.With(table, "state."+gjson.Escape(hookKey(event.inKey, len(groups))), handler.trust(event.inKey))
	}
	return rawjson.With(params, "config", rawjson.With(config, "hooks", table))
}

// gather splits a thread's configuration into its one table of hooks, and the rest. Codex
// applies the keys in no order, so "hooks" beside "hooks.state" could undo it.
func (h hooks) gather(config gjson.Result) (table, rest string) {
	table, rest = "{}", "{}"
	for _, whole := range []gjson.Result{h.launched, config.Get("hooks")} {
		if whole.IsObject() {
			table = whole.Raw
		}
	}
	if config.IsObject() {
		rest = config.Raw
	}
	gjson.Parse(rest).ForEach(func(key, value gjson.Result) bool {
		if below, ok := strings.CutPrefix(key.Str, "hooks."); ok {
			parts := strings.Split(below, ".")
			for i := range parts {
				parts[i] = gjson.Escape(parts[i])
			}
			table, rest = rawjson.With(table, strings.Join(parts, "."), value.Raw), rawjson.Without(rest, gjson.Escape(key.Str))
		}
		return true
	})
	return table, rest
}

// readLaunchedHooks reads the result of config/read.
func readLaunchedHooks(result gjson.Result) gjson.Result {
	return gjson.Parse(strings.Clone(result.Get(`layers.#(name.type=="sessionFlags").config.hooks`).Raw))
}

// isGateRun reports whether a notification is about a run of the gate.
func isGateRun(params gjson.Result) bool { return params.Get("run.statusMessage").Str == hookStatus }
