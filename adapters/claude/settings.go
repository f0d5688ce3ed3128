package claude

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// allowRules is the option that says whether the client has given the agent settings by
// which it asks less than its mode does. As a setting that holds permissions, it is under
// the ceiling.
const (
	allowRules = "allowRules"
	rulesOff   = "off"
	rulesOn    = "on"
)

// lenient reports whether settings have the agent ask less.
func lenient(settings gjson.Result) bool {
	// Without this setting, a classifier may run commands unasked in plan mode.
	planning := settings.Get("useAutoModeDuringPlan")
	return planning.Exists() && planning.Type != gjson.False || settings.Get("sandbox.autoAllowBashIfSandboxed").Bool() ||
		len(settings.Get("permissions.allow").Array())+len(settings.Get("permissions.additionalDirectories").Array()) > 0
}

// strict returns the settings that undo the lenient part of others.
func strict(settings string) string {
	undone := `{"useAutoModeDuringPlan":false}`
	if permissions := gjson.Get(settings, "permissions"); permissions.IsObject() {
		undone = rawjson.With(undone, "permissions", rawjson.Without(permissions.Raw, "allow", "additionalDirectories"))
	}
	if sandbox := gjson.Get(settings, "sandbox"); sandbox.Get("autoAllowBashIfSandboxed").Bool() {
		undone = rawjson.With(undone, "sandbox", rawjson.With(sandbox.Raw, "autoAllowBashIfSandboxed", "false"))
	}
	return undone
}

func allowRulesCatalog() fsm.Catalog {
	return fsm.Catalog{Setting: allowRules, Title: "The client's allow rules", Permissions: true, Choices: []fsm.Choice{
		{ID: rulesOff, Level: fsm.LevelPlan}, {ID: rulesOn, Level: fsm.LevelYolo},
	}}
}

// modeReport reads a mode, if there is one.
func modeReport(mode gjson.Result) fsm.Report {
	if mode.Str == "" {
		return fsm.Report{}
	}
	return fsm.Report{Mode: rawjson.Text(mode), Level: modes.Level(mode.Str)}
}

// models reads the agent's models. It takes them by short names, and reports them by full ones.
type models struct {
	// picked is the name that the model was last set by, and resolved what the agent made of it.
	picked, resolved string
}

func (m *models) name(reported gjson.Result) string {
	if reported.Str == m.resolved {
		return m.picked
	}
	return rawjson.Text(reported)
}

// applied reads the result of get_settings.
func (m *models) applied(result gjson.Result) fsm.Report {
	report := fsm.Report{Model: m.name(result.Get("applied.model"))}
	if effort := rawjson.Text(result.Get("applied.effort")); effort != "" {
		report.Thought = new(fsm.NamedThought(effort))
	}
	return report
}

// initialized reads the result of initialize.
func initialized(result gjson.Result) fsm.Report {
	offered, efforts := fsm.Catalog{Setting: fsm.SettingModel}, fsm.Catalog{Setting: fsm.SettingThought}
	offer := func(catalog *fsm.Catalog, id, name string) {
		if !slices.ContainsFunc(catalog.Choices, func(c fsm.Choice) bool { return c.ID == id }) {
			catalog.Choices = append(catalog.Choices, fsm.Choice{ID: id, Name: cmp.Or(name, id)})
		}
	}
	for _, model := range result.Get("models").Array() {
		offer(&offered, rawjson.Text(model.Get("value")), rawjson.Text(model.Get("displayName")))
		offer(&offered, rawjson.Text(model.Get("resolvedModel")), "")
		for _, effort := range model.Get("supportedEffortLevels").Array() {
			offer(&efforts, rawjson.Text(effort), "")
		}
	}
	report := modeReport(result.Get("current_permission_mode"))
	report.Catalogs = []fsm.Catalog{modes.Catalog(), offered, efforts}
	return report
}
