package codex_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const rules = `rules:
  - {name: secrets, effect: deny, paths: ["**/.env"], reason: Secrets stay out.}
  - {name: ship, effect: ask, commands: ["git push *"]}
`

// gated returns a proxy with a real socket, and so in real time.
func gated(t *testing.T, s setup) *rig {
	t.Parallel()
	w := newWorld(t, func() {})
	w.apply(rules)
	s.gated = true
	return w.proxy(s)
}

func (r *rig) hooks() gjson.Result {
	r.program.mu.Lock()
	defer r.program.mu.Unlock()
	return r.program.opening.Get("config.hooks")
}

func (r *rig) socket() string {
	command := r.hooks().Get("UserPromptSubmit.@reverse.0.hooks.0.command").Str
	return regexp.MustCompile(`^.the gate. ['"]?([^'"]+)`).FindStringSubmatch(command)[1]
}

// hook runs the gate as Codex would, and yields the reason if it denies.
func hook(ctx context.Context, socket, event string) <-chan string {
	reason := make(chan string, 1)
	go func() {
		var out strings.Builder
		_ = codex.Gate(ctx, socket, strings.NewReader(event), &out) // A builder takes anything.
		reason <- gjson.Get(out.String(), "hookSpecificOutput.permissionDecisionReason").Str
	}()
	return reason
}

func callOf(tool, id, command string) string {
	return fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"t1","turn_id":"turn1","cwd":"/work",
		"tool_name":%q,"tool_use_id":"call%s","tool_input":{"command":%q}}`, tool, id, command)
}

func (r *rig) calls(id, command string) <-chan string {
	return hook(r.Context(), r.socket(), callOf("Bash", id, command))
}

func TestDenyRulesHoldInTheWidestMode(t *testing.T) {
	r := gated(t, setup{}).started(open).inTurn()
	testkit.Same(t, <-r.calls("0", "ls"), "")
	testkit.Same(t, <-r.calls("1", "cat .env"), "Secrets stay out.")
	testkit.Same(t, <-hook(t.Context(), r.socket(), callOf("apply_patch", "2", "*** Begin Patch\n*** Add File: .env\n+x\n*** End Patch")), "Secrets stay out.")
	r.audits("denied/rule", "denied/rule")
}

func TestACallThatARuleAsksAboutIsAskedOnce(t *testing.T) {
	r := gated(t, setup{}).started(asking).inTurn()
	verdict := r.calls("0", "git push")
	dialog := r.client.hears("item/commandExecution/requestApproval", `"command":"git push"`).Get("id").Raw
	r.client.say(decide(dialog, "acceptForSession"))
	r.client.hears("serverRequest/resolved", dialog)
	testkit.Same(t, <-verdict, "")
	r.agent.say(asks("0", "git push", `"reason":"It needs the network."`))
	r.agent.hears(decide("0", "accept"))
	r.audits("allowed/answer")
}

func TestAnAllowAtTheGateCoversNoOtherCall(t *testing.T) {
	r := gated(t, setup{}).started(asking).inTurn()
	for i, other := range []string{asks("0", "git push --force"), strings.Replace(asks("1", "git push"), "/work", "/other", 1)} {
		verdict := r.calls(fmt.Sprint(i), "git push")
		r.client.say(decide(r.client.hears("requestApproval").Get("id").Raw, "accept"))
		r.client.hears("serverRequest/resolved")
		testkit.Same(t, <-verdict, "")
		r.relay(other)
	}
}

func TestARemoteDenyReachesTheGateWithItsReason(t *testing.T) {
	r := gated(t, setup{}).started(open).inTurn()
	verdict := r.calls("0", "git push")
	dialog := r.client.hears("requestApproval").Get("id").Raw
	r.do("t1", fsm.Answer{Permission: "p1", Effect: fsm.Deny, Reason: "Not today."})
	r.client.hears("serverRequest/resolved", dialog)
	testkit.Same(t, <-verdict, "Not today.")
}

func TestTheRequestOfAKilledHookIsCancelled(t *testing.T) {
	r := gated(t, setup{}).started(open).inTurn()
	ctx, kill := context.WithCancel(t.Context())
	verdict := hook(ctx, r.socket(), callOf("Bash", "0", "git push"))
	r.client.hears("requestApproval")
	kill()
	<-verdict
	r.client.hears("serverRequest/resolved")
	r.audits("cancelled/cancel")
}

func TestTheGateFailsClosed(t *testing.T) {
	r := gated(t, setup{}).started(open).inTurn()
	for _, event := range []string{"", "{", "{}", `{"hook_event_name":"PreToolUse"}`, strings.Replace(callOf("Bash", "0", "ls"), "t1", "gone", 1)} {
		testkit.Same(t, strings.Contains(<-hook(t.Context(), r.socket(), event), "could not judge"), true)
	}
	waiting := r.calls("1", "git push")
	r.client.hears("requestApproval")
	r.crash()
	testkit.Same(t, <-waiting != "", true)
	testkit.Same(t, strings.Contains(<-r.calls("2", "ls"), "cannot be reached"), true)
	_, err := os.Stat(filepath.Dir(r.socket()))
	testkit.Same(t, os.IsNotExist(err), true)
}

func TestOtherHooksKeepTheirPlaces(t *testing.T) {
	const mine = `[{"hooks":[{"type":"command","command":"mine"}]}]`
	r := gated(t, setup{launchConfig: `{"hooks":{"PreToolUse":` + mine + `,"state":{"a.b:0":{"trusted_hash":"1"}}}}`})
	for _, config := range []string{
		`null`,
		`{"hooks.PreToolUse":` + mine + `,"hooks.state":{"a.b:0":{"trusted_hash":"1"}}}`,
		`{"hooks":{"PreToolUse":` + mine + `,"state":{"a.b:0":{"trusted_hash":"1"}}}}`,
	} {
		hooks := r.opens("thread/start", `"config":`+config).hooks()
		testkit.Same(t, hooks.Get("PreToolUse.#.hooks.0.statusMessage").Raw, `["Turnstile's gate"]`)
		testkit.Same(t, hooks.Get("PreToolUse.0.hooks.0.command").Str, "mine")
		var keys []string
		for _, key := range hooks.Get("state.@keys").Array() {
			keys = append(keys, key.Str[strings.LastIndex(key.Str, ".")+1:])
		}
		testkit.Same(t, keys, []string{"b:0", "toml:pre_tool_use:1:0", "toml:user_prompt_submit:0:0"})
	}
	r.agent.say(notice("hook/started", "t1", `"run":{"statusMessage":"Turnstile's gate"}`))
	r.relay(notice("hook/started", "t1", `"run":{"statusMessage":null}`))
}

func TestPromptsAreRefusedWhileHooksAreSwitchedOff(t *testing.T) {
	r := gated(t, setup{}).opens("thread/start", `"config":{"features.hooks":false}`)
	r.client.say(prompt())
	r.client.hears(refused, "features.hooks")
	r.apply("ceiling: yolo")
	r.inTurn()
}

func TestPromptsAreRefusedIfOnlyManagedHooksRun(t *testing.T) {
	r := gated(t, setup{requirements: `{"allowManagedHooksOnly":true}`}).started(open)
	r.client.say(prompt())
	r.client.hears(refused, "managed hooks")
}

func TestPromptsAreRefusedWithoutAGateCommand(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(rules)
		r := w.proxy(setup{}).started(open)
		r.client.say(prompt())
		r.client.hears(refused, "no gate command")
	})
}

func TestATurnIsStoppedIfCodexSkipsTheGate(t *testing.T) {
	r := gated(t, setup{}).started(open)
	begin := func(turn string) {
		r.client.say(prompt())
		r.agent.hears("turn/start")
		r.relay(result(`"go"`, `{"turn":{"id":"`+turn+`"}}`))
		r.relay(notice("turn/started", "t1", `"turn":{"id":"`+turn+`"}`))
	}
	begin("turn1")
	<-hook(t.Context(), r.socket(), `{"hook_event_name":"UserPromptSubmit","session_id":"t1","turn_id":"turn1"}`)
	r.relay(notice("item/started", "t1", `"turnId":"turn1","item":{"type":"userMessage"}`))
	r.endTurn()
	begin("turn2")
	r.agent.say(notice("item/started", "t1", `"turnId":"turn2","item":{"type":"userMessage"}`))
	r.agent.hears("turn/interrupt", "turn2")
	r.client.say(prompt())
	r.client.skipTo(refused, "has not run the proxy's hook")
}
