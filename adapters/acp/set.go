package acp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// sentSet is a set that the agent has yet to answer, the editor's or the proxy's.
type sentSet struct {
	*setCall
	deadline time.Time
}

// relaySet takes the editor's own set. It goes to the agent unchanged, unless the
// ceiling or the host's authorizer refuses it, or the rules decline it.
func (l *link) relaySet(ln *line, m message, f fact) func() string {
	last := len(f.commands) - 1
	l.record(ln, fact{commands: f.commands[:last], trace: f.trace})
	j := &job{command: f.commands[last], actor: l.actor(editorSide), trace: f.trace, line: ln}
	var decision fsm.Decision
	refusal, known := errQueueFull, l.full()
	if !known {
		j.done = func(result fsm.Decision, err error) { decision, refusal, known = result, err, l.lost == nil }
		l.enqueue(j)
	}
	return func() string {
		declined := false
		if !known {
			state := l.forecastWithout(j)
			decision, refusal = l.foresee(state, j)
			declined = l.attaching > 0 && mayWiden(j.command.(fsm.RelaySet), state)
		}
		refused := errors.Is(refusal, errQueueFull) || errors.Is(refusal, fsm.ErrAboveCeiling) || errors.Is(refusal, turnstile.ErrForbidden)
		if !refused && !declined && !slices.ContainsFunc(decision.Events, isDeclined) {
			if f.call != nil {
				l.launched(f.set)
			}
			return m.raw
		}
		l.discard(j)
		if !known {
			l.giveUp(f.set, "it was kept from the agent while the log was unreachable") // The log may yet take it.
		}
		l.tracker.forget(editorSide, idKey(m.id))
		l.thread.forgetSet(f.set)
		if refused {
			l.refuseSet(m, refusal)
		} else {
			l.declineSet(m, f.set.setting)
		}
		return ""
	}
}

// mayWiden judges a saved pick while what the log holds is still unknown.
func mayWiden(set fsm.RelaySet, forecast fsm.State) bool {
	setting := forecast.Setting(set.Setting)
	if setting.Name == fsm.SettingMode {
		return set.Saved && !fsm.Mode{ID: set.Value, Level: set.Level}.Within(fsm.Mode{ID: forecast.Mode, Level: forecast.Level})
	}
	return set.Saved && setting.Catalog.Permissions && set.Value != setting.Value
}

func isDeclined(event fsm.Event) bool {
	_, declined := event.Data.(fsm.ChangeDeclined)
	return declined
}

func (l *link) refuseSet(m message, refusal error) {
	switch {
	case !m.isRequest():
		l.logger.Warn("a set was dropped", "session", l.id, "error", refusal)
	case errors.Is(refusal, errQueueFull):
		l.send(editorSide, errorLine(m.id.Raw, codeInternal, refusal))
	default:
		l.send(editorSide, errorLine(m.id.Raw, codeInvalidParams, refusal))
	}
}

// declineSet answers a saved pick with the value that the next prompt will meet. An
// error would be shown to a person who has done nothing.
func (l *link) declineSet(m message, name string) {
	setting := l.forecast().Setting(name)
	shown := fsm.OptionValue{Setting: name, Value: cmp.Or(setting.Wish.Value, setting.Value)}
	if l.thread.declined != nil {
		l.thread.declined[name] = true
	}
	if l.shownAhead == nil {
		l.shownAhead = map[string]bool{}
	}
	l.shownAhead[name] = true
	if m.isRequest() {
		result := `{}`
		if m.method == methodSetOption {
			result = `{"configOptions":` + l.thread.currentOptions(shown) + `}`
		}
		l.send(editorSide, envelope{ID: json.RawMessage(m.id.Raw), Result: json.RawMessage(result)}.line())
	}
	l.showSetting(shown, name == fsm.SettingMode, l.thread.optionFor(name) != "")
}

// showSetting has the editor's pickers follow: that of the mode, or those of the options.
func (l *link) showSetting(shown fsm.OptionValue, mode, options bool) {
	th := l.thread
	current := th.values[fsm.SettingMode]
	if shown.Setting == fsm.SettingMode {
		current = shown.Value
	}
	if mode && current != "" && l.tracker.version < 2 && (th.legacyModes || th.options == "") {
		l.send(editorSide, updateLine(l.id, update{Kind: updateMode, Mode: current}))
	}
	if options && th.options != "" {
		l.send(editorSide, updateLine(l.id, update{Kind: updateOptions, Options: json.RawMessage(th.currentOptions(shown))}))
	}
}

// sendWishes sends the wishes that are due, one at a time for each setting.
func (l *link) sendWishes() {
	due := l.state.Due()
	// A close, a load or a queued set is about to change what is wanted.
	if len(due) == 0 || !l.state.Link.Live || l.thread.closed || l.thread.loading > 0 || queued[fsm.RelaySet](l) {
		return
	}
	if l.thread.unseen && l.tracker.creating > 0 {
		return // It may turn out to be a new session, which inherits no wishes.
	}
	for _, setting := range due {
		busy := slices.ContainsFunc(l.inFlight, func(set *sentSet) bool { return set.setting == setting.Name })
		if !busy && l.sent[setting.Name] != setting.Wish.ID && !l.settling(setting.Name) {
			l.sent[setting.Name] = setting.Wish.ID
			l.sendWish(setting)
		}
	}
}

// settling reports whether the result of a setting's last set is still queued.
func (l *link) settling(setting string) bool {
	return slices.ContainsFunc(l.jobs, func(j *job) bool {
		result, ok := j.command.(fsm.SetResult)
		return ok && result.Setting == setting
	})
}

func (l *link) sendWish(setting fsm.Setting) {
	set := &setCall{setting: setting.Name, value: setting.Wish.Value, wish: setting.Wish.ID}
	request, ok := setRequest(l.id, setting, l.tracker.version)
	if !ok {
		l.giveUp(set, "the agent offers no way to set it")
		return
	}
	id := l.newID()
	request.ID = json.RawMessage(encode(id))
	l.tracker.expect(l.thread, `"`+id, request.Method, set)
	l.launched(set)
	l.send(agentSide, request.line())
	// The rules cancel a turn when such a wish is made. This one may have begun since.
	wish, mode := fsm.Mode{ID: setting.Wish.Value, Level: setting.Wish.Level}, fsm.Mode{ID: l.state.Mode, Level: l.state.Level}
	narrows := setting.Name == fsm.SettingMode && !mode.Within(wish)
	if narrows && l.attachment.ModeFromNextTurn && l.thread.inTurn() && !l.thread.cancelled {
		l.enqueue(&job{command: fsm.CancelTurn{Reason: "the agent applies a narrower mode only from its next turn"}})
	}
}

func (l *link) launched(set *setCall) {
	l.inFlight = append(l.inFlight, &sentSet{set, l.now().Add(setPatience)})
}

func (l *link) landed(set *setCall) {
	l.inFlight = slices.DeleteFunc(l.inFlight, func(sent *sentSet) bool { return sent.setCall == set })
}

// resultRecorded follows the job that records a set's result. If that is refused,
// the wish must still end, or it would hold prompts for ever.
func (l *link) resultRecorded(set *setCall) func(fsm.Decision, error) {
	return func(_ fsm.Decision, err error) {
		if errors.Is(err, fsm.ErrInvalid) || errors.Is(err, fsm.ErrTooLarge) {
			l.giveUp(set, "the agent's answer cannot be recorded: "+err.Error())
		}
	}
}

// expireSets fails the wishes that the agent ignores, which would otherwise hold
// prompts for ever. An answer that comes later is still recorded.
func (l *link) expireSets() {
	for len(l.inFlight) > 0 && l.now().After(l.inFlight[0].deadline) {
		set := l.inFlight[0].setCall
		l.landed(set)
		l.giveUp(set, fmt.Sprintf("the agent did not answer within %s", setPatience))
	}
}

func (l *link) giveUp(set *setCall, reason string) {
	l.enqueue(&job{command: fsm.SetResult{Setting: set.setting, Wish: set.wish, Refusal: reason}})
}

// setAnswered takes the agent's reply to one of the proxy's own sets. The editor
// gets an update in its place, so that its pickers follow.
func (b *broker) setAnswered(ln *line, l *link, f fact) func() string {
	if l == nil || len(f.commands) == 0 {
		return drop
	}
	l.record(ln, f)
	report := f.commands[0].(fsm.SetResult).Report
	return func() string {
		setting := f.call.set.setting
		// A refusal changes nothing, but the editor may have been shown the wish.
		changed := !isEmpty(report) || l.shownAhead[setting]
		delete(l.shownAhead, setting)
		mode := report.Mode != "" || changed && setting == fsm.SettingMode
		l.showSetting(fsm.OptionValue{}, mode, report.Complete || changed && l.thread.optionFor(setting) != "")
		return ""
	}
}
