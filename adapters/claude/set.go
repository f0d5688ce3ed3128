package claude

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

const (
	modePlan    = "plan"
	modeDefault = "default"
)

// settings follows and changes the settings of a session's agent.
type settings struct {
	conn     *proxy.Conn
	link     *proxy.Session
	controls *controls
	models   models
	// reported is all that the agent has said of them, and flags the settings that the
	// client has applied.
	reported fsm.Report
	flags    string
	// beforePlan is the mode that the client or the agent left for plan mode. It is empty if
	// Turnstile did that, since leaving plan mode must not undo a narrowing.
	beforePlan string
	// prompted is set by the first prompt, and picked lists what the client set before it.
	prompted bool
	picked   []string
}

// takeOver carries on from the session that the same agent had before.
func (s *settings) takeOver(old *settings) {
	s.models, s.flags, s.beforePlan, s.prompted = old.models, old.flags, old.beforePlan, true
}

// note keeps a report, and returns it.
func (s *settings) note(report fsm.Report) fsm.Report {
	if report.Mode == modePlan && s.reported.Mode != modePlan {
		s.beforePlan = s.reported.Mode
	}
	s.reported = s.reported.Then(report)
	s.reported.Options = s.reported.Options[max(0, len(s.reported.Options)-1):]
	return report
}

// observe takes a system message, which may have the mode and the model.
func (s *settings) observe(m message) {
	report := modeReport(m.body.Get("permissionMode"))
	report.Model = s.models.name(m.body.Get("model"))
	if report.Mode != "" || report.Model != "" {
		s.link.Record(agentSide, s.note(report))
	}
}

// send writes a wish.
func (s *settings) send(setting fsm.Setting) {
	wish, body := setting.Wish, control(controlSettings)
	switch {
	case setting.Name == fsm.SettingMode:
		body = rawjson.With(control(controlMode), "mode", rawjson.Encode(wish.Value))
	case setting.Name == fsm.SettingModel:
		body = rawjson.With(control(controlModel), "model", rawjson.Encode(wish.Value))
	case setting.Name == fsm.SettingThought:
		body = rawjson.With(body, "settings.effortLevel", rawjson.Encode(wish.Value))
	case wish.Value == rulesOff:
		body = rawjson.With(body, "settings", strict(s.flags))
	default:
		s.link.Record(agentSide, fsm.SetResult{Setting: setting.Name, Wish: wish.ID, Refusal: "only the client can give the agent its rules"})
		return
	}
	change := fsm.RelaySet{Setting: setting.Name, Value: wish.Value, Wish: wish.ID}
	s.controls.send(body, sent{settings: s, changes: []fsm.RelaySet{change}, flags: gjson.Get(body, "settings").Raw})
}

// read asks for the settings in force, which settle some changes.
func (s *settings) read(changes []fsm.RelaySet) {
	s.controls.send(control(controlRead), sent{subtype: controlRead, settings: s, changes: changes})
}

// responded takes the agent's response to a set, or to the reading of its settings.
func (s *settings) responded(c sent, m message) {
	var report fsm.Report
	switch {
	case m.refusal != "":
	case c.subtype == controlRead:
		report = s.models.applied(m.body)
	case len(c.changes) == 1 && c.changes[0].Setting == fsm.SettingMode:
		report = fsm.Report{Mode: cmp.Or(rawjson.Text(m.body.Get("mode")), c.changes[0].Value)}
		report.Level = modes.Level(report.Mode)
	default:
		s.applied(c, m)
		return
	}
	s.note(report)
	if report.Mode == modePlan && s.conn.Owns(m.id) {
		s.beforePlan = ""
	}
	if len(c.changes) == 0 {
		s.link.Record(agentSide, report)
	}
	for _, change := range c.changes {
		s.link.Record(agentSide, fsm.SetResult{Setting: change.Setting, Wish: change.Wish, Refusal: m.refusal, Report: report})
	}
}

// applied takes the success of a set other than the mode's. The agent ignores an effort
// that it does not know, so the outcome has to be read.
func (s *settings) applied(c sent, m message) {
	s.flags = merged(s.flags, gjson.Parse(c.flags))
	var unread []fsm.RelaySet
	for _, change := range c.changes {
		if change.Setting == allowRules {
			report := fsm.Report{Options: []fsm.OptionValue{{Setting: allowRules, Value: rulesOf(s.flags)}}}
			s.link.Record(agentSide, fsm.SetResult{Setting: allowRules, Wish: change.Wish, Report: s.note(report)})
			continue
		}
		if resolved := rawjson.Text(m.body.Get("model")); resolved != "" {
			s.models = models{picked: change.Value, resolved: resolved}
		}
		unread = append(unread, change)
	}
	s.read(unread)
}

// merged returns settings after others were applied, which replace them key by key.
func merged(settings string, applied gjson.Result) string {
	for _, key := range []string{"permissions", "sandbox", "useAutoModeDuringPlan"} {
		if value := applied.Get(key); value.Exists() {
			settings = rawjson.With(settings, key, value.Raw)
		}
	}
	return settings
}

func rulesOf(settings string) string {
	if lenient(gjson.Parse(settings)) {
		return rulesOn
	}
	return rulesOff
}

// relay takes a control of the client's, and holds it if it changes a setting.
func (s *settings) relay(m message) string {
	changes := s.changesOf(m)
	if len(changes) == 0 {
		if m.subtype == controlSettings {
			s.controls.open[m.id] = sent{settings: s, flags: m.body.Get("settings").Raw}
		}
		return m.raw
	}
	commands := make([]fsm.Command, len(changes))
	for i := range changes {
		change := &changes[i]
		change.Wish, change.Saved = s.conn.NewID(), !s.prompted && !slices.Contains(s.picked, change.Setting)
		if change.Saved {
			s.picked = append(s.picked, change.Setting)
		}
		commands[i] = *change
	}
	s.link.Hold(clientSide, clientSet{s, m, changes}, commands...)
	return ""
}

// changesOf returns what a control would set. What can be refused comes first.
func (s *settings) changesOf(m message) (changes []fsm.RelaySet) {
	add := func(setting, value string) {
		if value != "" {
			changes = append(changes, fsm.RelaySet{Setting: setting, Value: value})
		}
	}
	switch flags := m.body.Get("settings"); m.subtype {
	case controlMode:
		mode := rawjson.Text(m.body.Get("mode"))
		return []fsm.RelaySet{{Setting: fsm.SettingMode, Value: cmp.Or(mode, "unknown"), Level: modes.Level(mode)}}
	case controlModel:
		add(fsm.SettingModel, cmp.Or(rawjson.Text(m.body.Get("model")), "default"))
	case controlSettings:
		if rules := rulesOf(merged(s.flags, flags)); lenient(flags) || rules != rulesOf(s.flags) {
			add(allowRules, rules)
		}
		add(fsm.SettingThought, rawjson.Text(flags.Get("effortLevel")))
	}
	return changes
}

// clientSet is a control of the client's that changes settings.
type clientSet struct {
	settings *settings
	message  message
	changes  []fsm.RelaySet
}

func (c clientSet) Pass() {
	c.settings.controls.open[c.message.id] = sent{settings: c.settings, changes: c.changes, flags: c.message.body.Get("settings").Raw}
	c.settings.conn.Send(agentSide, c.message.raw)
}

// Refuse answers a saved pick of the mode with the one that the next prompt will meet. An
// error would be shown to a person who has done nothing.
func (c clientSet) Refuse(cause error) {
	line := errorLine(c.message.id, cause)
	if errors.Is(cause, turnstile.ErrDeclined) && c.message.subtype == controlMode {
		mode := c.settings.link.State().Setting(fsm.SettingMode)
		line = responseLine(c.message.id, rawjson.With(`{}`, "mode", rawjson.Encode(cmp.Or(mode.Wish.Value, mode.Value))))
	}
	c.settings.conn.Send(clientSide, line)
}
