package acp

import (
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
// ceiling or the host's authorizer refuses it.
func (l *link) relaySet(ln *line, m message, f fact) func() string {
	last := len(f.commands) - 1
	l.record(ln, fact{commands: f.commands[:last], trace: f.trace})
	j := &job{command: f.commands[last], actor: l.actor(editorSide), trace: f.trace, line: ln}
	refusal, known := errQueueFull, l.full()
	if !known {
		j.done = func(_ fsm.Decision, err error) { refusal, known = err, l.lost == nil }
		l.enqueue(j)
	}
	return func() string {
		if !known {
			_, refusal = l.foresee(l.forecastWithout(j), j)
		}
		code := codeInvalidParams
		if errors.Is(refusal, errQueueFull) {
			code = codeInternal
		} else if !errors.Is(refusal, fsm.ErrAboveCeiling) && !errors.Is(refusal, turnstile.ErrForbidden) {
			l.launched(f.call.set)
			return m.raw
		}
		l.discard(j)
		l.tracker.forget(editorSide, idKey(m.id))
		l.thread.forgetSet(f.call.set)
		l.send(editorSide, errorLine(m.id.Raw, code, refusal))
		return ""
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
	narrows := setting.Name == fsm.SettingMode && setting.Wish.Level.Compare(l.state.Level) < 0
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
		th := l.thread
		if mode := th.values[fsm.SettingMode]; report.Mode != "" && b.tracker.version < 2 && (th.legacyModes || th.options == "") {
			b.send(editorSide, updateLine(l.id, update{Kind: updateMode, Mode: mode}))
		}
		if th.options != "" && (report.Complete || !isEmpty(report) && th.optionFor(f.call.set.setting) != "") {
			b.send(editorSide, updateLine(l.id, update{Kind: updateOptions, Options: json.RawMessage(th.currentOptions())}))
		}
		return ""
	}
}
