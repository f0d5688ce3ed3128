package taskstream

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

func readFullAccess(gjson.Result) ([]fsm.Command, error) {
	return []fsm.Command{fsm.Report{FullAccess: true}}, nil
}

func (r *Reader) readMode(line gjson.Result) ([]fsm.Command, error) {
	update, err := decode[modeLine](line)
	if err != nil {
		return nil, err
	}
	if update.Current == "" {
		return nil, fmt.Errorf("%w: it has no currentModeId", ErrMalformed)
	}
	levelOf := func(mode string) fsm.Level {
		if level := update.Levels[mode]; level.Known() && !r.live {
			return level
		}
		return fsm.LevelOf(mode, r.platform)
	}
	report := fsm.Report{Mode: update.Current, Level: levelOf(update.Current)}
	if update.Available != nil {
		catalog := fsm.Catalog{Setting: fsm.SettingMode}
		for _, mode := range update.Available {
			if mode.ID == "" {
				return nil, fmt.Errorf("%w: one of availableModes has no id", ErrMalformed)
			}
			catalog.Choices = append(catalog.Choices, fsm.Choice{ID: mode.ID, Name: mode.Name, Level: levelOf(mode.ID)})
		}
		report.Catalogs = []fsm.Catalog{catalog}
	}
	return []fsm.Command{report}, nil
}

// readModelState trusts the values and ignores the reason, since
// session_initialized is also the catch-all.
func readModelState(line gjson.Result) ([]fsm.Command, error) {
	// The version comes first: a later one may have other fields.
	if version := line.Get("version"); version.Float() > modelStateVersion {
		return nil, fmt.Errorf("%w %.40s; this release reads version %d", ErrVersion, version.Raw, modelStateVersion)
	}
	update, err := decode[modelLine](line)
	if err != nil {
		return nil, err
	}
	report := fsm.Report{Model: update.Model.Current, ContextTokens: int(update.Context.Tokens), Thought: update.Thought.thought()}
	if update.Thought.Options != nil {
		catalog := fsm.Catalog{Setting: fsm.SettingThought}
		for _, option := range update.Thought.Options {
			catalog.Choices = append(catalog.Choices, fsm.Choice{ID: option.Value, Name: option.Name})
		}
		report.Catalogs = []fsm.Catalog{catalog}
	}
	return []fsm.Command{report}, nil
}

// thought returns nil if the line says nothing of the level.
func (t thoughtLevel) thought() *fsm.Thought {
	thought := fsm.NamedThought(t.Current)
	thought.BudgetTokens = int(t.Budget)
	if t.Enabled != nil {
		thought.Enabled = *t.Enabled
	} else if t.Current == "" && t.Budget == 0 {
		return nil
	}
	return &thought
}

func writeMode(head header, mode fsm.Mode, offered []fsm.Choice) []byte {
	line := modeLine{header: head.as(typeMode), Current: mode.ID, Available: []modeChoice{}, Levels: map[string]fsm.Level{}}
	noteLevel := func(id string, level fsm.Level) {
		if level.Known() && level != fsm.LevelOf(id, "") {
			line.Levels[id] = level
		}
	}
	for _, choice := range offered {
		line.Available = append(line.Available, modeChoice{ID: choice.ID, Name: cmp.Or(choice.Name, choice.ID)})
		noteLevel(choice.ID, choice.Level)
	}
	noteLevel(mode.ID, mode.Level)
	return encode(line)
}

// modelState is what a model state update says. What is unknown is left out.
type modelState struct {
	model      string
	thought    fsm.Thought
	hasThought bool
	tokens     int
}

func modelStateOf(s fsm.State) modelState {
	return modelState{model: s.Model, thought: s.Thought, hasThought: s.Setting(fsm.SettingThought).Value != "", tokens: s.ContextTokens}
}

func (m modelState) reasonAfter(before modelState) string {
	switch {
	case before == modelState{}:
	case m.model != before.model:
		return reasonModel
	case m.thought != before.thought || m.hasThought != before.hasThought:
		return reasonThought
	}
	return reasonInitialized
}

func writeModelState(head header, reason string, m modelState) []byte {
	line := modelLine{header: head.as(typeModelState), Version: modelStateVersion, Session: head.Task, Reason: reason}
	line.Model.Current, line.Context.Tokens = m.model, whole(m.tokens)
	if m.hasThought {
		line.Thought = thoughtLevel{Enabled: &m.thought.Enabled, Budget: whole(m.thought.BudgetTokens), Current: m.thought.Value}
	}
	return encode(line)
}
