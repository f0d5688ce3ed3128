package acp

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

// The kinds of session/update that concern a session's state.
const (
	updateMode        = "current_mode_update"
	updateOptions     = "config_option_update"
	updateState       = "state_update"
	updateToolCall    = "tool_call"
	updateToolCallSet = "tool_call_update"
	updateToolContent = "tool_call_content_chunk"
	updateChat        = "agent_message_chunk"
)

// matters reports whether a kind of update can mean anything. Chat can only for
// an agent that announces its modes there.
func matters(kind string) bool {
	switch kind {
	case updateMode, updateOptions, updateState, updateToolCall, updateToolCallSet, updateToolContent:
		return true
	}
	return false
}

func (t *Tracker) agentSent(f *fact, m message) {
	if m.method != methodPermission && m.method != methodUpdate || m.session() == "" {
		return
	}
	th := t.thread(m.session())
	switch {
	case m.method == methodPermission && f.call != nil:
		if f.thread = th; !th.shut() {
			t.meet(f)
			ask := t.readRequest(th, m.params)
			ask.Key = f.call.key()
			f.add(ask)
		}
	case m.method == methodUpdate && th.loading == 0 && !th.closed:
		f.thread = th
		t.updated(f, m.params.Get("update"))
	}
}

func (t *Tracker) updated(f *fact, update gjson.Result) {
	var report fsm.Report
	switch kind := update.Get("sessionUpdate").Str; kind {
	case updateMode:
		t.addValue(&report, fsm.SettingMode, text(first(update, "currentModeId", "modeId")))
	case updateOptions:
		report = t.readSettings(f.thread, update)
	case updateChat:
		report = t.announcement(f.thread, update.Get("content.text").Str)
	case updateState:
		t.stateUpdated(f, update)
	case updateToolCall, updateToolCallSet, updateToolContent:
		t.toolCallUpdated(f, kind, update)
	}
	if isEmpty(report) {
		return
	}
	th := f.thread
	if th.reported(report); !th.opened {
		// It is recorded with the opening: the result of session/new, if one is on its way.
		if th.early = overlay(th.early, report); t.creating == 0 {
			t.meet(f)
		}
		return
	}
	f.add(report)
}

// announcement reads a chunk of chat that names a mode. The echo of a set that is
// under way says nothing: its result will.
func (t *Tracker) announcement(th *thread, chunk string) fsm.Report {
	mode, ok := strings.CutPrefix(chunk, t.profile.ModeAnnouncement)
	echo := slices.ContainsFunc(th.sets, func(set *setCall) bool { return set.setting == fsm.SettingMode && set.value == mode })
	if !ok || t.profile.ModeAnnouncement == "" || echo || !th.opened || len(mode) > fsm.MaxNameBytes {
		return fsm.Report{}
	}
	return fsm.Report{Mode: strings.ToValidUTF8(strings.Clone(mode), ""), Level: t.profile.level(mode), Inferred: true}
}

func (t *Tracker) stateUpdated(f *fact, update gjson.Result) {
	switch th, state := f.thread, update.Get("state").Str; {
	case t.version < 2:
	case (state == "running" || state == "requires_action" && th.prompts > 0) && !th.running:
		t.meet(f)
		th.running = true
		f.add(fsm.StartTurn{Observed: true})
		if th.cancelled {
			f.add(fsm.CancelTurn{Reason: "the editor cancelled it"})
		}
	case state == "idle" && th.inTurn():
		if th.running {
			f.add(fsm.EndTurn{Reason: text(update.Get("stopReason"))})
		} else {
			f.add(fsm.CancelTurn{})
		}
		th.prompts, th.running, th.cancelled = 0, false, false
	}
}

func (t *Tracker) toolCallUpdated(f *fact, kind string, update gjson.Result) {
	key := toolCallKey{f.thread.id, text(update.Get("toolCallId"))}
	call := t.tools.get(key)
	switch {
	case kind == updateToolContent:
		call = call.withChunk(update.Get("content"))
	case kind == updateToolCall && (call.status == "completed" || call.status == "failed"):
		call = toolCall{}.with(update) // The agent is using the id again.
	default:
		call = call.with(update)
	}
	if call.status == "completed" && !call.reported {
		call.reported = true
		if activity, ok := call.activity(); ok {
			activity.ToolCall = key.id
			t.meet(f)
			f.add(activity)
		}
	}
	t.tools.put(key, call)
}
