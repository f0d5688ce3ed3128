package codex

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

const (
	// settingCollaboration is Codex's plan mode. That only instructs the model, so it is
	// an ordinary option, and no part of the mode.
	settingCollaboration = "collaboration_mode"
	collaborationDefault = "default"
	// effortOfModel is the thought level of a thread that leaves it to its model.
	effortOfModel = "default"
)

// settingNames lists the mode first, since only that can be refused.
var settingNames = []string{fsm.SettingMode, fsm.SettingModel, fsm.SettingThought, settingCollaboration}

// settings is what a message says of a thread. What it does not name is empty.
type settings struct {
	mode                         mode
	model, effort, collaboration string
}

// readRequested reads the params of a request, in which a collaboration mode beats the
// model and effort beside it.
func readRequested(params gjson.Result) settings {
	s := settings{mode: readMode(params), model: rawjson.Text(params.Get("model")), effort: rawjson.Text(params.Get("effort"))}
	if with := params.Get("collaborationMode"); with.IsObject() {
		s.collaboration, s.model = rawjson.Text(with.Get("mode")), cmp.Or(rawjson.Text(with.Get("settings.model")), s.model)
		s.effort = cmp.Or(rawjson.Text(with.Get("settings.reasoning_effort")), effortOfModel)
	}
	return s
}

// readReported reads the result that opens a thread, or the settings of a notification.
func readReported(fields gjson.Result) settings {
	s := settings{mode: readMode(fields), model: rawjson.Text(fields.Get("model")), collaboration: rawjson.Text(fields.Get("collaborationMode.mode"))}
	if fields.Get("effort").Exists() || fields.Get("reasoningEffort").Exists() {
		s.effort = cmp.Or(rawjson.Text(rawjson.First(fields, "effort", "reasoningEffort")), effortOfModel)
	}
	return s
}

// over fills in what s does not name.
func (s settings) over(base settings) settings {
	return settings{s.mode.over(base.mode), cmp.Or(s.model, base.model), cmp.Or(s.effort, base.effort), cmp.Or(s.collaboration, base.collaboration)}
}

// only returns the part of s that is one setting.
func (s settings) only(name string) settings {
	switch name {
	case fsm.SettingMode:
		return settings{mode: s.mode}
	case fsm.SettingModel:
		return settings{model: s.model}
	case fsm.SettingThought:
		return settings{effort: s.effort}
	}
	return settings{collaboration: s.collaboration}
}

func (s settings) without(name string) (rest settings) {
	for _, other := range settingNames {
		if other != name {
			rest = s.only(other).over(rest)
		}
	}
	return rest
}

func (s settings) names(name string) bool { return s.only(name) != settings{} }

// agrees reports whether all that s names of a setting is the same in other.
func (s settings) agrees(name string, other settings) bool { return s.only(name).over(other) == other }

func (s settings) value(name string) string {
	one := s.only(name)
	return cmp.Or(one.mode.String(), one.model, one.effort, one.collaboration)
}

func (s settings) report() fsm.Report {
	report := fsm.Report{Model: s.model}
	if report.Mode = s.mode.String(); report.Mode != "" {
		report.Level = s.mode.level()
	}
	if s.effort != "" {
		report.Thought = new(fsm.NamedThought(s.effort))
	}
	if s.collaboration != "" {
		report.Options = []fsm.OptionValue{{Setting: settingCollaboration, Value: s.collaboration}}
	}
	return report
}

// opening returns the report of a thread that was just opened.
func (s settings) opening() fsm.Report {
	report := s.report()
	report.Catalogs = []fsm.Catalog{modeCatalog(), {Setting: settingCollaboration, Choices: []fsm.Choice{{ID: collaborationDefault}, {ID: "plan"}}}}
	return report
}

// change returns the request that gives one of the settings in s another value.
func (s settings) change(name, value string) (params settingsParams, ok bool) {
	switch {
	case name == fsm.SettingMode:
		return parseMode(value).change(s.mode), true
	case name == fsm.SettingModel:
		return settingsParams{Model: value}, true
	case name == fsm.SettingThought && value != effortOfModel:
		return settingsParams{Effort: value}, true
	case name == fsm.SettingThought:
		s.effort = value // Only a collaboration mode can clear the effort.
	case name == settingCollaboration:
		s.collaboration = value
	default:
		return params, false
	}
	params.Collaboration.Mode, params.Collaboration.Settings.Model = cmp.Or(s.collaboration, collaborationDefault), s.model
	if s.effort != effortOfModel {
		params.Collaboration.Settings.Effort = s.effort
	}
	return params, true
}

// keeping returns the params of a request without whatever in them would take the named
// settings away from s.
func (s settings) keeping(params string, names ...string) string {
	const inside = "collaborationMode.settings."
	for _, name := range names {
		asked := readRequested(gjson.Parse(params))
		collaborates := gjson.Get(params, "collaborationMode").IsObject()
		switch {
		case asked.agrees(name, s):
		case name == fsm.SettingMode:
			params = rawjson.Without(params, modeFields...)
		case name == settingCollaboration:
			params = rawjson.Without(params, "collaborationMode", "model", "effort") // Those two did not count beside it.
		case name == fsm.SettingModel && collaborates:
			params = rawjson.With(rawjson.Without(params, "model"), inside+"model", rawjson.Encode(s.model))
		case name == fsm.SettingModel:
			params = rawjson.Without(params, "model")
		case collaborates && s.effort != effortOfModel:
			params = rawjson.With(rawjson.Without(params, "effort"), inside+"reasoning_effort", rawjson.Encode(s.effort))
		default:
			params = rawjson.Without(params, "effort", inside+"reasoning_effort")
		}
	}
	return params
}

// models is Codex's list of models, each with its efforts.
type models []model

type model struct {
	choice  fsm.Choice
	efforts []fsm.Choice
}

func readModels(result gjson.Result) (list models) {
	if result.Get("nextCursor").Type != gjson.Null {
		return nil // A part of the list would refuse the rest.
	}
	for _, entry := range rawjson.Items(result.Get("data")) {
		m := model{choice: fsm.Choice{ID: rawjson.Text(rawjson.First(entry, "model", "id")), Name: rawjson.Text(entry.Get("displayName"))}}
		for _, effort := range rawjson.Items(entry.Get("supportedReasoningEfforts")) {
			m.efforts = append(m.efforts, fsm.Choice{ID: rawjson.Text(effort.Get("reasoningEffort"))})
		}
		list = append(list, m)
	}
	return list
}

// catalogs returns the offer beside a model. Codex takes any name, so the offer is what
// stops a misspelt one. A model that is not listed is another provider's, whose offer is unknown.
func (list models) catalogs(current string) []fsm.Catalog {
	offer, efforts := fsm.Catalog{Setting: fsm.SettingModel}, fsm.Catalog{Setting: fsm.SettingThought}
	if i := slices.IndexFunc(list, func(m model) bool { return m.choice.ID == current }); i >= 0 {
		for _, m := range list {
			offer.Choices = append(offer.Choices, m.choice)
		}
		efforts.Choices = append([]fsm.Choice{{ID: effortOfModel}}, list[i].efforts...)
	}
	return []fsm.Catalog{offer, efforts}
}
