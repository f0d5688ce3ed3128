package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The settings that every session can have. Any other name is an option of the agent's.
const (
	SettingMode    = "mode"
	SettingModel   = "model"
	SettingThought = "thought"
)

// Setting is one setting of a session: what it is, may be, and is wanted to be.
type Setting struct {
	Name string `json:"name"`
	// Value is the current value, or empty if that is unknown.
	Value   string  `json:"value,omitempty"`
	Catalog Catalog `json:"catalog,omitzero"`
	// Gone reports that the agent no longer offers the setting.
	Gone bool `json:"gone,omitempty"`
	Wish Wish `json:"wish,omitzero"`
	// Failure says why the newest wish was dropped.
	Failure string `json:"failure,omitempty"`
}

// Catalog is what an agent offers for a setting.
type Catalog struct {
	Setting string `json:"setting"`
	// OptionID is the agent's own name for the setting, if it has one.
	OptionID string `json:"optionId,omitempty"`
	Title    string `json:"title,omitempty"`
	// Boolean marks an option whose values are "true" and "false".
	Boolean bool `json:"boolean,omitempty"`
	// Permissions marks an option that holds permissions, such as one that approves
	// everything. The ceiling and a restore guard it as they do the mode.
	Permissions bool `json:"permissions,omitempty"`
	// ByLevel lets a [Set] name a level, which stands for the first choice at that level.
	ByLevel bool `json:"byLevel,omitempty"`
	// Choices is empty if any value may be tried.
	Choices []Choice `json:"choices,omitempty"`
}

// Choice is one value on offer.
type Choice struct {
	ID          string `json:"id"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Level is for modes, and options that hold permissions. If it is left out,
	// [LevelOf] supplies it, and an option that is "off" or "false" is at [LevelPlan].
	Level Level `json:"level,omitempty"`
}

// Thought is a thought level. Agents use either a name or a budget.
type Thought struct {
	Enabled      bool   `json:"enabled"`
	Value        string `json:"value,omitempty"`
	BudgetTokens int    `json:"budgetTokens,omitempty"`
}

// NamedThought returns the thought level of a name. It is enabled unless the
// name is off, none, disabled or false.
func NamedThought(name string) Thought {
	off := slices.Contains([]string{"off", "none", "disabled", "false"}, name)
	return Thought{Enabled: !off, Value: name}
}

// String returns the level as a [Set] names it: a name, a budget, "on" or "off".
func (t Thought) String() string {
	switch {
	case t.Value != "" && (t.Enabled || !NamedThought(t.Value).Enabled):
		return t.Value
	case !t.Enabled:
		return "off"
	case t.BudgetTokens > 0:
		return strconv.Itoa(t.BudgetTokens)
	}
	return "on"
}

// Thought is the inverse of [Thought.String]. What the catalog offers is a name,
// whatever it looks like.
func (c Catalog) Thought(value string) Thought {
	budget, err := strconv.Atoi(value)
	switch _, offered := c.choice(value); {
	case offered:
	case err == nil && budget >= 0:
		return Thought{Enabled: budget > 0, BudgetTokens: budget}
	case value == "on" || value == "off":
		return Thought{Enabled: value == "on"}
	}
	return NamedThought(value)
}

// Setting returns a setting by its name, or else by the agent's own name for it.
// One that the session knows nothing of has only its Name.
func (s State) Setting(name string) Setting {
	if setting, ok := find(s.Settings, func(x Setting) bool { return x.Name == name }); ok {
		return setting
	}
	if name != "" && !isStandard(name) {
		if setting, ok := find(s.Settings, func(x Setting) bool { return x.Catalog.OptionID == name }); ok {
			return setting
		}
	}
	return Setting{Name: name}
}

func isStandard(name string) bool {
	return name == SettingMode || name == SettingModel || name == SettingThought
}

func (s State) hasSetting(name string) bool {
	return slices.ContainsFunc(s.Settings, func(x Setting) bool { return x.Name == name })
}

// change edits a copy of a setting, which it adds if need be.
func (s *State) change(name string, edit func(*Setting)) {
	s.Settings = slices.Clone(s.Settings)
	i := slices.IndexFunc(s.Settings, func(x Setting) bool { return x.Name == name })
	if i < 0 {
		i, s.Settings = len(s.Settings), append(s.Settings, Setting{Name: name})
	}
	edit(&s.Settings[i])
}

// inOrder returns the settings in the order of a restore. The model decides which
// thought levels and options exist, but a wish that is not on offer waits for the
// others: a model for its provider, say. Permissions come last, so that no other
// change can undo them.
func (s State) inOrder() []Setting {
	const late, last = 3, 6
	waits := func(x Setting) bool { return x.wanted() && x.offers(x.Wish.Value) != nil }
	rank := func(x Setting) int {
		rank := 2
		switch {
		case x.Name == SettingMode:
			return last + 1
		case x.guarded():
			return last
		case x.Name == SettingModel:
			rank = 0
		case x.Name == SettingThought:
			rank = 1
		}
		if waits(x) || x.Name == SettingThought && waits(s.Setting(SettingModel)) {
			return late + rank
		}
		return rank
	}
	settings := slices.Clone(s.Settings)
	slices.SortStableFunc(settings, func(a, b Setting) int { return rank(a) - rank(b) })
	return settings
}

func (c Catalog) choice(id string) (Choice, bool) {
	return find(c.Choices, func(x Choice) bool { return x.ID == id })
}

// meant returns the id of the choice that a value stands for.
func (c Catalog) meant(value string) string {
	level, notALevel := ParseLevel(value)
	if _, offered := c.choice(value); offered || !c.ByLevel || notALevel != nil {
		return value
	}
	choice, _ := find(c.Choices, func(x Choice) bool { return x.Level == level })
	return cmp.Or(choice.ID, value)
}

// offers returns nil if a value may be asked of the agent.
func (s Setting) offers(value string) error {
	if s.Gone {
		return failf(ErrNotOffered, "the agent does not offer the setting %q now", s.Name)
	}
	if _, ok := s.Catalog.choice(value); ok || len(s.Catalog.Choices) == 0 {
		return nil
	}
	return failf(ErrNotOffered, "%s %q is not on offer; choose one of %s",
		s.Name, value, list(s.Catalog.Choices, func(c Choice) string { return c.ID }))
}

// list names the first items, for an error.
func list[T any](items []T, name func(T) string) string {
	const most = 12
	var names []string
	for _, item := range items[:min(most, len(items))] {
		names = append(names, name(item))
	}
	if len(items) > most {
		names = append(names, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(names, ", ")
}
