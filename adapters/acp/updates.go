package acp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// The kinds of session/update that concern a session's state.
const (
	updateMode        = "current_mode_update"
	updateOptions     = "config_option_update"
	updateState       = "state_update"
	updateToolCall    = "tool_call"
	updateToolCallSet = "tool_call_update"
	updateToolContent = "tool_call_content_chunk"
	updateSubagent    = "subagent_update"
	updateSpawned     = "subagent_spawned"
	updateInfo        = "session_info_update"
	updateChat        = "agent_message_chunk"
)

// matters reports whether a kind of update can mean anything. Chat can only for
// an agent that announces its modes there.
func matters(kind string) bool {
	switch kind {
	case updateMode, updateOptions, updateState, updateToolCall, updateToolCallSet, updateToolContent, updateSubagent, updateSpawned, updateInfo:
		return true
	}
	return false
}

func (t *Tracker) agentSent(f *fact, m message) {
	if m.Method != methodPermission && m.Method != methodUpdate || m.session() == "" {
		return
	}
	ts, update := t.tracked(m.session()), m.Params.Get("update")
	switch kind := update.Get("sessionUpdate").Str; {
	case m.Method == methodPermission:
		if f.call != nil {
			f.tracked = ts
			t.asked(f, m.Params)
		}
	case ts.shut():
	case kind == updateSubagent || kind == updateSpawned:
		t.adopt(ts, update)
	case ts.loading == 0:
		f.tracked = ts
		t.updated(f, update)
	case kind == updateOptions:
		ts.announced = filled(update.Get("configOptions"))
	}
}

func (t *Tracker) asked(f *fact, params gjson.Result) {
	ts := f.tracked
	// Until the result of session/new, an id that was used before may be the new session's.
	provisional := t.creating > 0 && ts.loading == 0 && !ts.subagent && (!ts.opened || ts.unseen || !ts.inTurn())
	ts.closed = ts.closed && !provisional
	if ts.shut() {
		return
	}
	t.meet(f)
	ask := t.readRequest(ts, params)
	ask.Key, ask.Provisional = f.call.key(), provisional
	f.add(ask)
}

// adopt notes a sub-agent's session, which is opened once it does something.
func (t *Tracker) adopt(parent *trackedSession, update gjson.Result) {
	id := rawjson.Text(rawjson.First(update, "sessionId", "subagentSessionId"))
	if id == "" || id == parent.id {
		return
	}
	if child := t.tracked(id); !child.opened && !child.subagent && child.loading == 0 {
		child.parent, child.subagent, child.cwd = parent.id, true, cmp.Or(rawjson.Text(update.Get("cwd")), parent.cwd)
		parent.subagents = append(parent.subagents, id)
	}
}

func (t *Tracker) updated(f *fact, update gjson.Result) {
	var report fsm.Report
	switch kind := update.Get("sessionUpdate").Str; kind {
	case updateMode:
		t.addValue(&report, fsm.SettingMode, rawjson.Text(rawjson.First(update, "currentModeId", "modeId")))
	case updateOptions:
		report = t.readSettings(f.tracked, update)
	case updateChat:
		report = t.announcement(f.tracked, update.Get("content.text").Str)
	case updateState:
		t.stateUpdated(f, update)
	case updateInfo:
		t.infoUpdated(f, update)
	case updateToolCall, updateToolCallSet, updateToolContent:
		t.toolCallUpdated(f, kind, update)
	}
	if isEmpty(report) {
		return
	}
	ts := f.tracked
	ts.reported(report)
	if !ts.opened {
		// It is recorded with the opening: the result of session/new, if one is on its way.
		ts.early = ts.early.Then(report)
		if t.creating == 0 {
			t.meet(f)
		}
		return
	}
	f.add(report)
}

// announcement reads a chunk of chat that names a mode. The echo of a set that is
// under way says nothing: its result will.
func (t *Tracker) announcement(ts *trackedSession, chunk string) fsm.Report {
	mode, ok := strings.CutPrefix(chunk, t.profile.ModeAnnouncement)
	echo := slices.ContainsFunc(ts.sets, func(set *setCall) bool { return set.setting == fsm.SettingMode && set.value == mode })
	if !ok || t.profile.ModeAnnouncement == "" || echo || !ts.opened || len(mode) > fsm.MaxNameBytes {
		return fsm.Report{}
	}
	return fsm.Report{Mode: strings.ToValidUTF8(strings.Clone(mode), ""), Level: t.profile.Level(mode), Inferred: true}
}

func (t *Tracker) stateUpdated(f *fact, update gjson.Result) {
	switch ts, state := f.tracked, update.Get("state").Str; {
	case t.version < 2:
	case (state == "running" || state == "requires_action" && ts.prompts > 0) && !ts.running:
		t.meet(f)
		ts.running = true
		f.add(fsm.StartTurn{Observed: true})
		if ts.cancelled {
			f.add(fsm.CancelTurn{Reason: "the editor cancelled it"})
		}
	case state == "idle" && ts.inTurn():
		if ts.running {
			f.add(fsm.EndTurn{Reason: rawjson.Text(update.Get("stopReason"))})
		} else {
			f.add(fsm.CancelTurn{})
		}
		ts.prompts, ts.running, ts.cancelled = 0, false, false
	}
}

// infoUpdated ends a turn that steering began. Only Codex tells of that in version 1.
func (t *Tracker) infoUpdated(f *fact, update gjson.Result) {
	ts := f.tracked
	if t.version < 2 && ts.running && ts.prompts == 0 && update.Get("_meta.codex.threadStatus.type").Str == "idle" {
		ts.running, ts.cancelled = false, false
		f.add(fsm.EndTurn{})
	}
}

func (t *Tracker) toolCallUpdated(f *fact, kind string, update gjson.Result) {
	key := toolCallKey{f.tracked.id, rawjson.Text(update.Get("toolCallId"))}
	call := t.tools.get(key)
	switch {
	case kind == updateToolContent:
		call = call.withChunk(update.Get("content"))
	case kind == updateToolCall && call.ended():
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
	if call.ended() && !call.accounted {
		call.accounted = true
		f.unasked = &fsm.RecordCall{Call: t.askOf(key.id, call), Failed: call.status == "failed"}
		f.unasked.Call.Content = nil
	}
	t.tools.put(key, call)
}
