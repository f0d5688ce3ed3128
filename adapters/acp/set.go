package acp

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// editorSet is the gate of the editor's own set. It goes to the agent unchanged, unless
// the link refuses or declines it.
type editorSet struct {
	session *session
	message message
	set     *setCall
	fact    turnstile.Fact
}

func (s *session) relaySet(ln *line, m message, f fact) gate {
	return editorSet{s, m, f.set, s.recordLast(ln, f)}
}

func (e editorSet) open() bool { return proxy.IsDone(e.fact) }

func (e editorSet) out(raw string) string {
	s, refusal := e.session, proxy.ErrEnded
	if proxy.IsDone(e.fact) {
		refusal = proxy.Verdict(e.fact)
	}
	if refusal == nil {
		return raw
	}
	e.fact.Withdraw()
	s.tracker.forget(editorSide, rawjson.IDKey(e.message.ID))
	s.tracked.forgetSet(e.set)
	switch {
	case errors.Is(refusal, turnstile.ErrDeclined):
		e.decline()
	case !e.message.IsRequest():
		s.logger.Warn("a set was dropped", "session", s.tracked.id, "error", refusal)
	case errors.Is(refusal, eventlog.ErrUnavailable):
		s.courier.send(editorSide, errorLine(e.message.ID.Raw, codeInternal, refusal))
	default:
		s.courier.send(editorSide, errorLine(e.message.ID.Raw, codeInvalidParams, refusal))
	}
	return ""
}

// decline answers a saved pick with the value that the next prompt will meet. An error
// would be shown to a person who has done nothing.
func (e editorSet) decline() {
	s, name := e.session, e.set.setting
	setting := s.link.State().Setting(name)
	shown := fsm.OptionValue{Setting: name, Value: cmp.Or(setting.Wish.Value, setting.Value)}
	s.shownAhead[name] = true
	if s.tracked.declined != nil {
		s.tracked.declined[name] = true
	}
	if e.message.IsRequest() {
		result := `{}`
		if e.message.Method == methodSetOption {
			result = `{"configOptions":` + s.tracked.currentOptions(shown) + `}`
		}
		s.courier.send(editorSide, envelope{ID: json.RawMessage(e.message.ID.Raw), Result: json.RawMessage(result)}.line())
	}
	if name == fsm.SettingMode {
		s.showMode(shown.Value)
	}
	if s.tracked.optionFor(name) != "" {
		s.showOptions(shown)
	}
}

func (s *session) showMode(mode string) {
	if ts := s.tracked; mode != "" && s.tracker.version < 2 && (ts.legacyModes || ts.options == "") {
		s.courier.send(editorSide, updateLine(ts.id, update{Kind: updateMode, Mode: mode}))
	}
}

func (s *session) showOptions(shown fsm.OptionValue) {
	if ts := s.tracked; ts.options != "" {
		s.courier.send(editorSide, updateLine(ts.id, update{Kind: updateOptions, Options: json.RawMessage(ts.currentOptions(shown))}))
	}
}

func (s *session) sendWish(setting fsm.Setting) {
	request, ok := setRequest(s.tracked.id, setting, s.tracker.version)
	if !ok {
		s.link.Record(fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID, Refusal: "the agent offers no way to set it"})
		return
	}
	id := s.courier.newID()
	request.ID = json.RawMessage(rawjson.Encode(id))
	s.tracker.expect(s.tracked, `"`+id, request.Method, &setCall{setting: setting.Name, value: setting.Wish.Value, wish: setting.Wish.ID})
	s.courier.sendInTurn(agentSide, s, request.line())
}

// ownSetResult is the gate of the agent's reply to one of the proxy's own sets. The
// editor gets an update in its place, so that its pickers follow.
type ownSetResult struct {
	session *session
	result  fsm.SetResult
}

func (b *broker) setAnswered(ln *line, s *session, f fact) gate {
	if s == nil || len(f.commands) == 0 {
		return dropped{}
	}
	s.record(ln, f)
	return ownSetResult{s, f.commands[0].(fsm.SetResult)}
}

func (ownSetResult) open() bool { return true }

func (o ownSetResult) out(string) string {
	s, setting, report := o.session, o.result.Setting, o.result.Report
	// A refusal changes nothing, but the editor may have been shown the wish.
	changed := !isEmpty(report) || s.shownAhead[setting]
	delete(s.shownAhead, setting)
	if report.Mode != "" || changed && setting == fsm.SettingMode {
		s.showMode(s.tracked.values[fsm.SettingMode])
	}
	if report.Complete || changed && s.tracked.optionFor(setting) != "" {
		s.showOptions(fsm.OptionValue{})
	}
	return ""
}
