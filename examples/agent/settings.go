package main

import (
	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile/fsm"
)

// newSession is all that the agent declares. With automatic answers, a mode's
// level decides whether an edit is denied, asked or allowed.
func newSession(cwd string) fsm.Init {
	return fsm.Init{
		Agent: name, Cwd: cwd, Policy: fsm.Policy{Auto: true},
		Mode: "ask", Model: "verbatim", Thought: "off",
		Modes: []fsm.Choice{
			{ID: "ask", Name: "Ask", Level: fsm.LevelAsk, Description: "Asks before each edit"},
			{ID: "architect", Name: "Architect", Level: fsm.LevelPlan, Description: "Plans, and changes nothing"},
			{ID: "code", Name: "Code", Level: fsm.LevelBypass, Description: "Asks only before it creates a file"},
		},
		Models: []fsm.Choice{
			{ID: "verbatim", Name: "Verbatim", Description: "Writes a note as it is given"},
			{ID: "capitals", Name: "Capitals", Description: "Writes a note in capitals"},
		},
		Thoughts: []fsm.Choice{
			{ID: "off", Name: "Off", Description: "Keeps quiet"},
			{ID: "aloud", Name: "Aloud", Description: "Says what it is about to do"},
		},
	}
}

// modes is for editors that know no config options.
func modes(state fsm.State) *acp.SessionModeState {
	modes := &acp.SessionModeState{CurrentModeId: acp.SessionModeId(state.Mode)}
	for _, choice := range state.Setting(fsm.SettingMode).Catalog.Choices {
		modes.AvailableModes = append(modes.AvailableModes,
			acp.SessionMode{Id: acp.SessionModeId(choice.ID), Name: choice.Name, Description: &choice.Description})
	}
	return modes
}

// pickers returns the config options, whose ids are Turnstile's names for them.
func pickers(state fsm.State) []acp.SessionConfigOption {
	return []acp.SessionConfigOption{
		picker(state.Setting(fsm.SettingMode), "Mode", acp.SessionConfigOptionCategoryMode),
		picker(state.Setting(fsm.SettingModel), "Model", acp.SessionConfigOptionCategoryModel),
		picker(state.Setting(fsm.SettingThought), "Thinking", acp.SessionConfigOptionCategoryThoughtLevel),
	}
}

func picker(setting fsm.Setting, title string, category acp.SessionConfigOptionCategory) acp.SessionConfigOption {
	var values acp.SessionConfigSelectOptionsUngrouped
	for _, choice := range setting.Catalog.Choices {
		values = append(values,
			acp.SessionConfigSelectOption{Value: acp.SessionConfigValueId(choice.ID), Name: choice.Name, Description: &choice.Description})
	}
	return acp.SessionConfigOption{Select: &acp.SessionConfigOptionSelect{
		Id: acp.SessionConfigId(setting.Name), Name: title, Category: &category,
		CurrentValue: acp.SessionConfigValueId(setting.Value), Options: acp.SessionConfigSelectOptions{Ungrouped: &values},
	}}
}
