package fsm

import (
	"cmp"
	"slices"
)

// Report is what an agent says of its settings. It is a fact, so it is recorded
// even outside the catalog or above the ceiling. Empty fields say nothing.
type Report struct {
	Catalogs []Catalog
	// Complete says that Catalogs lists all of the agent's options, so one with
	// an OptionID that is missing from it has vanished.
	Complete bool

	Mode string
	// Level is that of Mode. It defaults to the catalog's, then to [LevelOf].
	Level Level
	// Inferred says that Mode was read from chat text. It is ignored unless it is
	// on offer, and never widens anything.
	Inferred bool
	// FullAccess stands for the offered mode of [LevelBypass], else "full-access".
	FullAccess bool

	Model         string
	ContextTokens int
	Thought       *Thought
	Options       []OptionValue
}

// OptionValue is the value of one of the agent's other options.
type OptionValue struct {
	Setting string
	Value   string
}

// CatalogChanged replaces a catalog.
type CatalogChanged struct {
	Catalog
	// Gone says that the agent no longer offers the setting.
	Gone bool `json:"gone,omitempty"`
}

// ModelChanged sets the model.
type ModelChanged struct {
	Model    string `json:"model"`
	Previous string `json:"previous,omitempty"`
}

// ContextWindowChanged sets the size of the model's context window.
type ContextWindowChanged struct {
	Tokens int `json:"tokens"`
}

// ThoughtLevelChanged sets the thought level.
type ThoughtLevelChanged struct {
	Thought Thought `json:"thought"`
	// Cleared says that the agent no longer has a thought level.
	Cleared bool `json:"cleared,omitempty"`
}

// OptionChanged sets another option. The value is empty if it has vanished.
type OptionChanged struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
}

func (r Report) decide(d *decision) error {
	if d.Phase == Closed {
		return d.wrongPhase()
	}
	if err := d.speaksForAgent(); err != nil {
		return err
	}
	if err := d.recordLive(r); err != nil || !d.Link.SetsUnanswered || !d.Link.Live {
		return err
	}
	for _, setting := range d.Settings {
		if r.says(setting.Name) && setting.Wish.Value == setting.Value {
			d.conclude(setting.Name, "")
		}
	}
	return nil
}

// Then returns one report that says what r and a newer one say, one after the other.
func (r Report) Then(newer Report) Report {
	merged := newer
	merged.Complete = r.Complete || newer.Complete
	merged.Catalogs = without(r.Catalogs, func(c Catalog) bool { return newer.lists(c.Setting) || newer.Complete && c.OptionID != "" })
	merged.Catalogs = slices.Concat(merged.Catalogs, newer.Catalogs)
	if newer.Mode == "" && !newer.FullAccess {
		merged.Mode, merged.Level, merged.Inferred, merged.FullAccess = r.Mode, r.Level, r.Inferred, r.FullAccess
	}
	merged.Model, merged.ContextTokens = cmp.Or(newer.Model, r.Model), cmp.Or(newer.ContextTokens, r.ContextTokens)
	if !newer.Complete {
		merged.Thought, merged.Options = cmp.Or(newer.Thought, r.Thought), slices.Concat(r.Options, newer.Options)
	}
	return merged
}

// record appends the facts of a report that are news.
func (d *decision) record(r Report) error {
	if err := r.check(); err != nil {
		return err
	}
	r = r.clipped()
	room := MaxCatalogBytes
	for _, catalog := range r.Catalogs {
		catalog = catalog.fit(&room)
		if d.tracks(catalog.Setting) && !d.Setting(catalog.Setting).Catalog.equal(catalog) {
			d.emit(CatalogChanged{Catalog: catalog})
		}
	}
	if r.Complete {
		d.recordVanished(r)
	}
	if r.Model != "" {
		d.recordModel(r.Model)
	}
	if r.ContextTokens != 0 && r.ContextTokens != d.ContextTokens {
		d.emit(ContextWindowChanged{Tokens: r.ContextTokens})
	}
	if r.Thought != nil {
		d.recordThought(*r.Thought)
	}
	for _, option := range r.Options {
		d.recordOption(option.Setting, option.Value)
	}
	d.recordMode(r)
	return nil
}

func (r Report) check() error {
	if r.ContextTokens < 0 || r.Thought != nil && r.Thought.BudgetTokens < 0 {
		return failf(ErrInvalid, "a number of tokens is negative")
	}
	for _, option := range r.Options {
		if option.Setting == "" || isStandard(option.Setting) {
			return failf(ErrInvalid, "%q cannot name an option; mode, model and thought have fields of their own", option.Setting)
		}
	}
	err := r.Level.check()
	for _, catalog := range r.Catalogs {
		if catalog.Setting == "" {
			return failf(ErrInvalid, "a catalog names no setting")
		}
		for _, choice := range catalog.Choices {
			err = cmp.Or(err, choice.Level.check())
		}
	}
	return err
}

// clipped cuts the names that are too long, so that none keeps the rest of the
// report, such as a mode, from being recorded.
func (r Report) clipped() Report {
	r.Mode, r.Model = clip(r.Mode, MaxNameBytes), clip(r.Model, MaxNameBytes)
	if r.Thought != nil {
		r.Thought = new(*r.Thought)
		r.Thought.Value = clip(r.Thought.Value, MaxNameBytes)
	}
	r.Options = without(r.Options, func(o OptionValue) bool { return checkNames("option", o.Setting) != nil })
	r.Catalogs = without(r.Catalogs, func(c Catalog) bool { return checkNames("setting", c.Setting, "option id", c.OptionID) != nil })
	return r
}

func (r Report) lists(name string) bool {
	return slices.ContainsFunc(r.Catalogs, func(c Catalog) bool { return c.Setting == name })
}

// says reports whether the report holds a confirmed value for a setting.
func (r Report) says(name string) bool {
	switch name {
	case SettingMode:
		return r.Mode != "" && !r.Inferred || r.FullAccess
	case SettingModel:
		return r.Model != ""
	case SettingThought:
		return r.Thought != nil
	}
	return slices.ContainsFunc(r.Options, func(o OptionValue) bool { return o.Setting == name })
}

func (d *decision) tracks(name string) bool {
	return isStandard(name) || d.hasSetting(name) || len(d.Settings) < MaxSettings
}

// recordVanished clears the options that a complete report leaves out. The mode
// is kept, since forgetting it would leave nothing to restore.
func (d *decision) recordVanished(r Report) {
	for _, setting := range d.Settings {
		if r.lists(setting.Name) || setting.Catalog.OptionID == "" || setting.Name == SettingMode {
			continue
		}
		d.emit(CatalogChanged{Catalog: Catalog{Setting: setting.Name, OptionID: setting.Catalog.OptionID}, Gone: true})
		switch setting.Name {
		case SettingModel:
			d.recordModel("")
		case SettingThought:
			d.emit(ThoughtLevelChanged{Cleared: true})
		default:
			d.recordOption(setting.Name, "")
		}
	}
}

func (d *decision) recordModel(model string) {
	if model != d.Model {
		d.emit(ModelChanged{Model: model, Previous: d.Model})
	}
}

func (d *decision) recordThought(thought Thought) {
	if thought != d.Thought || d.Setting(SettingThought).Value == "" {
		d.emit(ThoughtLevelChanged{Thought: thought})
	}
}

// recordOption takes a value that is too long for unknown.
func (d *decision) recordOption(name, value string) {
	if checkNames("value", value) != nil {
		value = ""
	}
	if d.tracks(name) && value != d.Setting(name).Value {
		d.emit(OptionChanged{Setting: name, Value: value})
	}
}

// fit returns the catalog as it is stored, and takes its size from room.
func (c Catalog) fit(room *int) Catalog {
	const perChoice = 64 // the JSON around a choice
	unusable := func(x Choice) bool { return x.ID == "" || checkNames("id", x.ID) != nil }
	c.Title, c.Choices = clip(c.Title, MaxLabelBytes), orNil(slices.DeleteFunc(slices.Clone(c.Choices), unusable))
	c.Permissions = c.Permissions && !isStandard(c.Setting)
	var bare, described int
	for i := range c.Choices {
		choice := &c.Choices[i]
		choice.Name, choice.Description = clip(choice.Name, MaxLabelBytes), clip(choice.Description, MaxNameBytes)
		if c.Permissions && (choice.ID == "off" || choice.ID == "false") {
			choice.Level = cmp.Or(choice.Level, LevelPlan)
		}
		if c.Permissions || c.Setting == SettingMode {
			choice.Level = cmp.Or(choice.Level, LevelOf(choice.ID, ""))
		}
		bare += perChoice + storedSize(choice.ID, choice.Name)
		described += storedSize(choice.Description)
	}
	switch {
	case bare > *room:
		c.Choices = nil
	case bare+described > *room/2:
		*room -= bare
		for i := range c.Choices {
			c.Choices[i].Description = ""
		}
	default:
		*room -= bare + described
	}
	return c
}

func (c Catalog) equal(other Catalog) bool {
	return c.Setting == other.Setting && c.OptionID == other.OptionID && c.Title == other.Title &&
		c.Boolean == other.Boolean && c.Permissions == other.Permissions && c.ByLevel == other.ByLevel && slices.Equal(c.Choices, other.Choices)
}

func (p CatalogChanged) apply(s *State, _ Event) {
	if p.Gone {
		kept := cmp.Or(s.guard(p.Setting).Bound, s.confirmed(p.Setting)).narrowedBy(s.Setting(p.Setting).Wish.mode())
		s.changeGuard(p.Setting, func(g *guard) {
			*g = guard{Setting: g.Setting, Stage: restoreMachine.initial, History: g.History, Bound: kept}
		})
	}
	s.change(p.Setting, func(x *Setting) {
		x.Catalog, x.Gone = p.Catalog, p.Gone
		if p.Gone {
			x.Catalog = Catalog{}
		}
	})
	if !p.Gone && !s.Setting(p.Setting).guarded() {
		s.keepGuards(s.guardsBut(p.Setting))
	}
}

func (p OptionChanged) apply(s *State, _ Event) {
	s.changeGuard(p.Setting, func(g *guard) { g.Exceeded = false })
	s.enter(p.Setting, Mode{ID: p.Value})
}

func (p ThoughtLevelChanged) apply(s *State, _ Event) {
	if p.Cleared {
		s.setValue(SettingThought, "")
	} else {
		s.setValue(SettingThought, p.Thought.String())
	}
}

func (p ModelChanged) apply(s *State, _ Event)   { s.setValue(SettingModel, p.Model) }
func (ContextWindowChanged) apply(*State, Event) {}
