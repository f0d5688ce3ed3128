package claude

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/levels"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// The options of a request. Those of a way out of plan mode are modes instead.
const (
	optionAllow  = "allow"
	optionAlways = "always"
	optionDeny   = "deny"
)

var (
	allowOption = fsm.Option{ID: optionAllow, Name: "Allow", Kind: fsm.AllowOnce}
	denyOption  = fsm.Option{ID: optionDeny, Name: "Deny", Kind: fsm.RejectOnce}
)

// readCall reads a tool's use, from a request or from the input of a hook.
func readCall(key string, use, input gjson.Result, cwd string) fsm.Ask {
	call := toolcall.Claude(rawjson.Text(use.Get("tool_name")), json.RawMessage(input.Raw), cwd)
	call.Key, call.ToolCall, call.Origin = key, rawjson.Text(use.Get("tool_use_id")), rawjson.Text(use.Get("agent_id"))
	call.Options = []fsm.Option{allowOption, denyOption}
	return call
}

// readRequest reads a can_use_tool.
func readRequest(m message, cwd string) fsm.Ask {
	ask := readCall(m.id, m.body, m.body.Get("input"), cwd)
	ask.ForPerson = ask.ForPerson || m.body.Get("requires_user_interaction").Bool()
	switch suggested := m.body.Get("permission_suggestions"); {
	case ask.Tool == toolcall.ClaudePlanExit:
		ask.Options = planExits()
	case len(suggested.Array()) > 0:
		always, does := fsm.Option{ID: optionAlways, Name: "Always allow", Kind: fsm.AllowAlways}, readUpdates(suggested)
		always.LeadsTo, always.Saved = does.level, does.rules
		ask.Options = []fsm.Option{allowOption, always, denyOption}
	}
	return ask
}

// planExits offers each mode to go on in. A bare allow picks the one that asks first.
func planExits() (options []fsm.Option) {
	for _, mode := range modes {
		option := fsm.Option{ID: mode.ID, Name: "Go on: " + mode.Name, Kind: fsm.AllowAlways, LeadsTo: mode.Level}
		if mode.ID == modeDefault {
			option.Kind = fsm.AllowOnce
		}
		if mode.ID != modePlan {
			options = append(options, option)
		}
	}
	return append(options, fsm.Option{ID: optionDeny, Name: "Keep planning", Kind: fsm.RejectOnce})
}

// updates is what the permission updates of an allow do.
type updates struct {
	// mode is the widest that they switch to, and level its level.
	mode  string
	level fsm.Level
	// rules says that they change the agent's rules, other than by adding a deny or an ask.
	rules bool
}

func readUpdates(list gjson.Result) (does updates) {
	var switches []fsm.Mode
	for _, update := range list.Array() {
		kind, mode := update.Get("type").Str, rawjson.Text(update.Get("mode"))
		if kind == "setMode" {
			switches = append(switches, fsm.Mode{ID: mode, Level: modes.Level(mode)})
			continue
		}
		narrows := kind == "removeDirectories" || kind == "addRules" && update.Get("behavior").Str != "allow"
		does.rules = does.rules || !narrows
	}
	reached := levels.Reached(switches)
	does.mode, does.level = reached.ID, reached.Level
	return does
}

// readAnswer reads the client's response to a request. Anything but a clear allow is a
// deny. A plain allow of a way out of plan mode leads to the mode afterPlan.
func readAnswer(ask fsm.Ask, m message, afterPlan string) fsm.Answer {
	answer := fsm.Answer{Key: ask.Key, Effect: fsm.Deny, Reason: rawjson.Text(m.body.Get("message")), Relayed: true}
	switch {
	case m.refusal != "":
		answer.Reason = "the client replied with an error: " + m.refusal
		return answer
	case m.body.Get("behavior").Str != "allow":
		return answer
	}
	does, chosen := readUpdates(m.body.Get("updatedPermissions")), allowOption
	pick := func(id string) {
		if i := slices.IndexFunc(ask.Options, func(o fsm.Option) bool { return o.ID == id }); i >= 0 {
			chosen = ask.Options[i]
		}
	}
	switch {
	case ask.Kind == fsm.KindSwitchMode && does.mode == "":
		pick(afterPlan)
	case ask.Kind == fsm.KindSwitchMode:
		pick(does.mode)
	case does != updates{}:
		pick(optionAlways)
	}
	answer.Effect, answer.Option, answer.Reason, answer.LeadsTo = fsm.Allow, chosen.ID, "", does.level
	if does.rules && !chosen.Saved {
		answer.LeadsTo = fsm.LevelUnrated // Rules of the client's own making may allow anything.
	}
	return answer
}
