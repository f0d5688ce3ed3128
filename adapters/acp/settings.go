package acp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// readSettings reads the modes, models and configOptions of a result or an
// update. Where they disagree, configOptions wins.
func (t *Tracker) readSettings(ts *trackedSession, body gjson.Result) fsm.Report {
	var report fsm.Report
	if modes := body.Get("modes"); modes.IsObject() {
		ts.legacyModes = true
		t.addSetting(&report, legacyCatalog(fsm.SettingMode, modes.Get("availableModes"), "id"), rawjson.Text(modes.Get("currentModeId")))
	}
	if models := body.Get("models"); models.IsObject() {
		t.addSetting(&report, legacyCatalog(fsm.SettingModel, models.Get("availableModels"), "modelId"), rawjson.Text(models.Get("currentModelId")))
	}
	if options := body.Get("configOptions"); options.IsArray() {
		report = report.Then(t.readOptions(ts, options))
	}
	return report
}

func legacyCatalog(setting string, offered gjson.Result, idField string) fsm.Catalog {
	catalog := fsm.Catalog{Setting: setting}
	for _, item := range rawjson.Items(offered) {
		catalog.Choices = appendChoice(catalog.Choices, item, idField)
	}
	return catalog
}

func appendChoice(choices []fsm.Choice, item gjson.Result, idField string) []fsm.Choice {
	if id := scalar(item.Get(idField)); id != "" {
		return append(choices, fsm.Choice{ID: id, Name: rawjson.Text(item.Get("name")), Description: rawjson.Text(item.Get("description"))})
	}
	return choices
}

func (t *Tracker) readOptions(ts *trackedSession, options gjson.Result) fsm.Report {
	report := fsm.Report{Complete: true}
	ts.options, ts.settings = strings.Clone(options.Raw), nameSettings(options.Array())
	for _, option := range options.Array() {
		id := optionID(option)
		catalog := fsm.Catalog{Setting: ts.settings[id], OptionID: id, Title: rawjson.Text(option.Get("name"))}
		if catalog.Setting == "" {
			continue
		}
		_, named := t.profile.Permissions[id]
		current := option.Get("currentValue")
		catalog.Permissions = named || option.Get("category").Str == "permissions"
		catalog.Boolean = option.Get("type").Str == "boolean" || current.IsBool()
		if catalog.Boolean {
			catalog.Choices = []fsm.Choice{{ID: "true", Name: "On"}, {ID: "false", Name: "Off"}}
		}
		for _, item := range rawjson.Items(option.Get("options")) {
			catalog.Choices = appendChoice(catalog.Choices, item, "value")
			for _, grouped := range rawjson.Items(item.Get("options")) {
				catalog.Choices = appendChoice(catalog.Choices, grouped, "value")
			}
		}
		t.addSetting(&report, catalog, scalar(current))
	}
	return report
}

func optionID(option gjson.Result) string {
	return rawjson.Text(rawjson.First(option, "configId", "id"))
}

// nameSettings maps option ids to settings. The first option of a category is
// that setting, and failing that, one with no category that has its name. Some
// agents list a provider before the model, in the same category.
func nameSettings(options []gjson.Result) map[string]string {
	categories := map[string]string{"mode": fsm.SettingMode, "model": fsm.SettingModel, "thought_level": fsm.SettingThought}
	names, taken := map[string]string{}, map[string]bool{}
	assign := func(name func(id, category string) string) {
		for _, option := range options {
			id := optionID(option)
			setting := name(id, option.Get("category").Str)
			if id != "" && len(id) <= fsm.MaxNameBytes/2 && setting != "" && names[id] == "" && !taken[setting] {
				names[id], taken[setting] = setting, true
			}
		}
	}
	assign(func(id, category string) string {
		if id == fsm.SettingModel && category == "model" {
			return id
		}
		return ""
	})
	assign(func(id, category string) string {
		if category == "model" && strings.Contains(strings.ToLower(id), "provider") {
			return ""
		}
		return categories[category]
	})
	assign(func(id, category string) string {
		if category != "" {
			return ""
		}
		return categories[id]
	})
	assign(func(id, _ string) string {
		if id == fsm.SettingMode || id == fsm.SettingModel || id == fsm.SettingThought {
			return "option." + id
		}
		return id
	})
	return names
}

func (t *Tracker) addSetting(report *fsm.Report, catalog fsm.Catalog, value string) {
	for i, choice := range catalog.Choices {
		if catalog.Setting == fsm.SettingMode {
			catalog.Choices[i].Level = t.profile.Level(choice.ID)
		} else if catalog.Permissions {
			catalog.Choices[i].Level = cmp.Or(t.profile.Permissions[catalog.OptionID][choice.ID], t.profile.Level(choice.ID))
		}
	}
	if catalog.OptionID != "" || len(catalog.Choices) > 0 {
		report.Catalogs = append(report.Catalogs, catalog)
	}
	t.addValue(report, catalog.Setting, value)
}

func (t *Tracker) addValue(report *fsm.Report, setting, value string) {
	switch {
	case setting == fsm.SettingMode:
		report.Mode, report.Level = value, t.profile.Level(value)
	case setting == fsm.SettingModel:
		report.Model = value
	case setting != fsm.SettingThought:
		report.Options = append(report.Options, fsm.OptionValue{Setting: setting, Value: value})
	case value != "":
		report.Thought = new(fsm.NamedThought(value))
	}
}

// valuesOf lists the confirmed values in a report.
func valuesOf(report fsm.Report) []fsm.OptionValue {
	values := slices.Clone(report.Options)
	if report.Mode != "" && !report.Inferred {
		values = append(values, fsm.OptionValue{Setting: fsm.SettingMode, Value: report.Mode})
	}
	if report.Model != "" {
		values = append(values, fsm.OptionValue{Setting: fsm.SettingModel, Value: report.Model})
	}
	if report.Thought != nil {
		values = append(values, fsm.OptionValue{Setting: fsm.SettingThought, Value: report.Thought.Value})
	}
	return values
}

func isEmpty(report fsm.Report) bool {
	return !report.Complete && report.Mode == "" && len(report.Catalogs) == 0 && len(valuesOf(report)) == 0
}

// setCall is a request to change a setting that has had no reply yet.
type setCall struct {
	setting, value string
	// thought is the effort in Codex's "model[effort]".
	thought string
	wish    string
	// overtaken says that the agent has reported a change of the setting since,
	// so a bare success confirms nothing.
	overtaken bool
}

func (t *Tracker) readSet(ts *trackedSession, m message) *setCall {
	switch m.Method {
	case methodSetMode:
		return &setCall{setting: fsm.SettingMode, value: rawjson.Text(m.Params.Get("modeId"))}
	case methodSetModel:
		set := &setCall{setting: fsm.SettingModel, value: rawjson.Text(m.Params.Get("modelId"))}
		model, effort, _ := strings.Cut(set.value, "[")
		// Without a config option, the model itself is known by the whole id.
		whole := ts.optionFor(fsm.SettingModel) == "" && strings.Contains(ts.values[fsm.SettingModel], "[")
		if effort, ok := strings.CutSuffix(effort, "]"); ok && t.profile.ModelWithEffort && !whole {
			set.value, set.thought = model, effort
		}
		return set
	}
	id := rawjson.Text(m.Params.Get("configId"))
	return &setCall{setting: cmp.Or(ts.settings[id], id), value: scalar(m.Params.Get("value"))}
}

// setResult reads the agent's reply to a set.
func (t *Tracker) setResult(ts *trackedSession, set *setCall, reply message) fsm.SetResult {
	ts.forgetSet(set)
	result := fsm.SetResult{Setting: set.setting, Wish: set.wish}
	switch options := reply.Result.Get("configOptions"); {
	case reply.IsError():
		result.Refusal = reply.refusal()
	case len(rawjson.Items(options)) > 0:
		result.Report = t.readOptions(ts, options)
	case !set.overtaken && set.setting != "":
		t.addValue(&result.Report, set.setting, set.value)
		t.addValue(&result.Report, fsm.SettingThought, set.thought)
	}
	ts.remember(result.Report)
	for _, later := range ts.sets {
		// What the agent reported was this set taking effect, not an answer to the next.
		if later.setting == set.setting && ts.values[set.setting] == set.value {
			later.overtaken = false
		}
	}
	return result
}

// reported notes what an agent says of its own accord.
func (ts *trackedSession) reported(report fsm.Report) {
	for _, v := range valuesOf(report) {
		for _, set := range ts.sets {
			if old, known := ts.values[v.Setting]; set.setting == v.Setting && known && old != v.Value {
				set.overtaken = true
			}
		}
	}
	ts.remember(report)
}

func (ts *trackedSession) remember(report fsm.Report) {
	for _, v := range valuesOf(report) {
		ts.values[v.Setting] = v.Value
	}
}

// recall takes the meaning of option ids from the log, if the agent has not listed
// its options on this connection.
func (ts *trackedSession) recall(settings []fsm.Setting) {
	if ts.options != "" {
		return
	}
	ts.settings = map[string]string{}
	for _, setting := range settings {
		if id := setting.Catalog.OptionID; id != "" {
			ts.settings[id] = setting.Name
		}
	}
}

func (ts *trackedSession) forgetSet(set *setCall) {
	ts.sets = slices.DeleteFunc(ts.sets, func(other *setCall) bool { return other == set })
}

// optionFor returns the id of the config option of a setting, if it has one.
func (ts *trackedSession) optionFor(setting string) string {
	for id, name := range ts.settings {
		if name == setting {
			return id
		}
	}
	return ""
}

// currentOptions returns the agent's last list of options, with the values that
// it has confirmed since, and one that is to be shown.
func (ts *trackedSession) currentOptions(shown fsm.OptionValue) string {
	var options []string
	for _, option := range gjson.Parse(ts.options).Array() {
		raw, current := option.Raw, option.Get("currentValue")
		setting := ts.settings[optionID(option)]
		value, ok := ts.values[setting]
		if setting == shown.Setting && shown.Value != "" {
			value, ok = shown.Value, true
		}
		if ok && value != scalar(current) {
			raw = replaceField(raw, "currentValue", encodeValue(value, current.IsBool()))
		}
		options = append(options, raw)
	}
	return "[" + strings.Join(options, ",") + "]"
}

func encodeValue(value string, boolean bool) string {
	if boolean {
		return rawjson.Encode(value == "true")
	}
	return rawjson.Encode(value)
}
