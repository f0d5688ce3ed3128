package fsm

import (
	"cmp"
	"slices"
)

// A guarded setting is one that holds permissions: the mode, and each option whose
// catalog says so. Its values have levels, so a [Mode] stands for any of them.

// guard is what the rules remember of a guarded setting.
type guard struct {
	Setting string `json:"setting"`
	Stage   stage  `json:"stage"`
	// History holds the newest distinct confirmed values, the current one last.
	History []Mode `json:"history,omitempty"`
	// Exceeded is set once the current value is on record as above the ceiling.
	Exceeded bool `json:"exceeded,omitempty"`
	// Bound and Unreported are those of a restore that has not succeeded, and
	// Blocked says why it has failed. An option that has vanished keeps its value in Bound.
	Bound      Mode   `json:"bound,omitzero"`
	Unreported bool   `json:"unreported,omitempty"`
	Blocked    string `json:"blocked,omitempty"`
	// Requested says that the newest wish came from a [Set], and Unlinked that no link
	// was live to have passed it on.
	Requested bool `json:"requested,omitempty"`
	Unlinked  bool `json:"unlinked,omitempty"`
	// Held is the value that the log held at the last attach.
	Held Mode `json:"held,omitzero"`
}

const guardHistory = 16

func (s Setting) guarded() bool { return s.Name == SettingMode || s.Catalog.Permissions }

// guardedNames lists the guarded settings. The mode is one even if it is unknown.
func (s State) guardedNames() []string {
	names := []string{SettingMode}
	for i := range s.Settings {
		if s.Settings[i].Catalog.Permissions {
			names = append(names, s.Settings[i].Name)
		}
	}
	return names
}

func (s State) guard(name string) guard {
	if g, ok := find(s.memory.Guards, func(g guard) bool { return g.Setting == name }); ok {
		return g
	}
	return guard{Setting: name, Stage: restoreMachine.initial}
}

// changeGuard edits a copy of a setting's guard, if the setting is guarded.
func (s *State) changeGuard(name string, edit func(*guard)) {
	if !s.Setting(name).guarded() {
		return
	}
	g := s.guard(name)
	edit(&g)
	s.keepGuards(with(s.guardsBut(name), g))
}

func (s *State) changeGuards(edit func(*guard)) {
	for _, g := range s.memory.Guards {
		s.changeGuard(g.Setting, edit)
	}
}

func (s State) guardsBut(name string) []guard {
	return without(s.memory.Guards, func(g guard) bool { return g.Setting == name })
}

func (s *State) keepGuards(guards []guard) {
	blocked, _ := find(guards, func(g guard) bool { return g.Blocked != "" })
	s.memory.Guards, s.Blocked = guards, blocked.Blocked
}

// shown is a guarded setting's value as people see it, which for the mode may be inferred.
func (s State) shown(name string) Mode {
	if name == SettingMode {
		return Mode{ID: s.Mode, Level: s.Level}
	}
	return s.levelled(name, s.Setting(name).Value, LevelUnknown)
}

func (s State) confirmed(name string) Mode {
	if name != SettingMode {
		return s.shown(name)
	}
	if history := s.guard(name).History; len(history) > 0 {
		return history[len(history)-1]
	}
	return Mode{}
}

// toRestore is the confirmed value, or the inferred one if that is narrower.
func (s State) toRestore(name string) Mode {
	if confirmed := s.confirmed(name); confirmed.ID != "" {
		return confirmed.narrowedBy(s.shown(name))
	}
	return Mode{}
}

// intended is the value that a guarded setting has, or is on its way to.
func (s State) intended(name string) Mode {
	return cmp.Or(s.Setting(name).Wish.mode(), s.guard(name).Bound, s.toRestore(name))
}

// levelled finds the level of a guarded setting's value: the catalog's, and for a
// mode first the given one, and failing both the one it had before or the default.
func (s State) levelled(name, id string, level Level) Mode {
	setting := s.Setting(name)
	offered, _ := setting.Catalog.choice(id)
	if name != SettingMode {
		return Mode{ID: id, Level: offered.Level.rated()}
	}
	known := slices.Concat([]Mode{s.shown(name), setting.Wish.mode()}, s.guard(name).History)
	before, _ := find(known, func(m Mode) bool { return m.ID == id && m.Level.Known() })
	return Mode{ID: id, Level: cmp.Or(level, offered.Level, before.Level, LevelOf(id, "")).rated()}
}

// widestOffered returns the widest value on offer that fits.
func (s Setting) widestOffered(fits func(Mode) bool) (best Mode, ok bool) {
	for _, choice := range s.Catalog.Choices {
		if value := (Mode{ID: choice.ID, Level: choice.Level.rated()}); fits(value) && (!ok || value.Level.Compare(best.Level) > 0) {
			best, ok = value, true
		}
	}
	return best, ok
}

// enter applies a confirmed value. If it was requested, that ends a restore of the
// setting and any block.
func (s *State) enter(name string, value Mode) {
	fulfilled := s.setValue(name, value.ID)
	s.changeGuard(name, func(g *guard) {
		if g.Stage != stageOpen && len(g.History) > 0 {
			g.History = g.History[:len(g.History)-1] // Nobody chose what a restore undoes.
		}
		g.History = keepLast(without(g.History, func(x Mode) bool { return x.ID == value.ID }), value, guardHistory)
		g.Unreported = false
		if fulfilled {
			g.Stage, g.Blocked = restoreMachine.next(g.Stage, onConfirm), ""
		}
		if g.Stage == stageOpen {
			g.Bound = Mode{}
		}
	})
}

// optionName is how events that began with the mode name a guarded setting.
func optionName(name string) string {
	if name == SettingMode {
		return ""
	}
	return name
}
