package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// Agent is a program whose hooks this package knows.
type Agent string

// The agents.
const (
	Claude Agent = "claude"
	Codex  Agent = "codex"
)

// maxEventBytes limits an event, which may hold a whole file or a tool's output.
const maxEventBytes = 256 << 20

// The events that have a reply.
const (
	eventGate    = "PreToolUse"
	eventRequest = "PermissionRequest"
	eventPrompt  = "UserPromptSubmit"
)

var steps = map[string]fsm.HookStep{
	"SessionStart":       fsm.HookStart,
	eventPrompt:          fsm.HookPrompt,
	eventGate:            fsm.HookGate,
	eventRequest:         fsm.HookRequest,
	"PostToolUse":        fsm.HookResult,
	"PostToolUseFailure": fsm.HookResult,
	"Stop":               fsm.HookStop,
	"StopFailure":        fsm.HookStop,
	"Interrupt":          fsm.HookStop,
	"SessionEnd":         fsm.HookEnd,
}

var stopReasons = map[string]string{"StopFailure": "error", "Interrupt": "interrupted"}

// codexModes are all that a hook learns of Codex's policy: whether it ever asks. It never
// reports plan, so setting that has every call asked.
func codexModes() toolcall.Modes {
	return toolcall.Modes{
		{ID: "plan", Name: "Ask about every call", Level: fsm.LevelPlan},
		{ID: "default", Name: "Asks, in any sandbox", Level: fsm.LevelDefault},
		{ID: "bypassPermissions", Name: "Never asks, in any sandbox", Level: fsm.LevelYolo},
	}
}

// Event is what an agent has given one run of its hook. It holds no prompt and no output.
type Event struct {
	Agent   Agent
	Session string
	// Key names this run of the hook.
	Key string

	name string
	step fsm.Hook
	// resumed says that a new process of the agent's has loaded the session.
	resumed bool
}

// Parse reads one event. Beside an error, the event is still good for [Hook.Fail].
func Parse(agent Agent, r io.Reader) (Event, error) {
	e := Event{Agent: agent, Key: codec.NewID()}
	if agent != Claude && agent != Codex {
		return e, fmt.Errorf("%.80q is not an agent with hooks; choose claude or codex", string(agent))
	}
	data, err := io.ReadAll(io.LimitReader(r, maxEventBytes+1))
	data = bytes.ToValidUTF8(bytes.TrimPrefix(data, []byte("\uFEFF")), []byte("\uFFFD"))
	e.name = gjson.GetBytes(data, "hook_event_name").Str
	switch {
	case err != nil:
		return e, fmt.Errorf("the event cannot be read: %w", err)
	case len(data) > maxEventBytes:
		return e, fmt.Errorf("the event is over the limit of %d bytes", maxEventBytes)
	case !json.Valid(data):
		return e, fmt.Errorf("the event is not JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	return e, e.read(gjson.ParseBytes(data).Map())
}

func (e *Event) read(fields map[string]gjson.Result) error {
	e.Session = fields["session_id"].Str
	if e.name == "" || e.Session == "" {
		return errors.New(`the event needs a "hook_event_name" and a "session_id"`)
	}
	e.step = fsm.Hook{
		Step: cmp.Or(steps[e.name], fsm.HookReport), Agent: string(e.Agent), Cwd: fields["cwd"].Str, Report: e.report(fields),
		Raced: e.Agent == Claude, Failed: e.name == "PostToolUseFailure", Reason: stopReasons[e.name],
	}
	e.resumed = e.step.Step == fsm.HookStart && fields["source"].Str == "resume"
	subagent := fields["agent_id"].Str
	switch {
	case e.asks() || e.step.Step == fsm.HookResult:
		if err := e.readCall(fields); err != nil {
			return err
		}
	case subagent != "" || e.step.Step == fsm.HookStart && fields["source"].Str == "compact":
		e.step.Step = fsm.HookReport // The session and its turn go on.
	}
	e.step.Call.Key = e.Key
	if subagent != "" {
		e.step.Call.Origin = cmp.Or(fields["agent_type"].Str, subagent)
	}
	return nil
}

func (e Event) asks() bool { return e.name == eventGate || e.name == eventRequest }

func (e *Event) report(fields map[string]gjson.Result) fsm.Report {
	modes := toolcall.ClaudeModes()
	if e.Agent == Codex {
		modes = codexModes()
	}
	report := fsm.Report{Catalogs: []fsm.Catalog{modes.Catalog()}, Model: fields["model"].Str}
	if e.name == "PostModelSwitch" {
		report.Model = fields["to_model"].Str
	}
	if mode := fields["permission_mode"].Str; mode != "" {
		report.Mode, report.Level = mode, modes.Level(mode)
	}
	if effort := fields["effort"].Get("level").Str; effort != "" {
		report.Thought = new(fsm.NamedThought(effort))
	}
	return report
}

func (e *Event) readCall(fields map[string]gjson.Result) error {
	tool, input, cwd := fields["tool_name"].Str, json.RawMessage(fields["tool_input"].Raw), e.step.Cwd
	if tool == "" {
		return fmt.Errorf(`the %s event needs a "tool_name"`, e.name)
	}
	if e.Agent == Claude {
		e.step.Call, e.step.Question = toolcall.Claude(tool, input, cwd), tool == toolcall.ClaudeQuestion
	} else {
		e.step.Call, e.step.Question = toolcall.Codex(tool, trimPatch(tool, input), cwd), tool == toolcall.CodexQuestion
	}
	e.step.Call.ToolCall, e.step.Call.Dir = fields["tool_use_id"].Str, cwd
	return nil
}

// trimPatch makes a patch the same in all events: Codex trims it only when it asks.
func trimPatch(tool string, input json.RawMessage) json.RawMessage {
	patch := gjson.GetBytes(input, "command")
	if tool != "apply_patch" || patch.Type != gjson.String {
		return input
	}
	trimmed, _ := plainjson.Marshal(strings.TrimSpace(patch.Str)) // A text always has a JSON form.
	return bytes.Replace(input, []byte(patch.Raw), trimmed, 1)
}
