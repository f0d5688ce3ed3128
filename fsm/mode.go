package fsm

// ModeChanged sets the mode.
type ModeChanged struct {
	Mode     string `json:"mode"`
	Level    Level  `json:"level,omitempty"`
	Previous string `json:"previous,omitempty"`
	// Inferred says that the mode was read from chat text.
	Inferred bool `json:"inferred,omitempty"`
}

// FullAccessEntered follows the mode_changed that enters [LevelBypass].
type FullAccessEntered struct {
	Mode string `json:"mode"`
}

// modeMemory is what the rules know of the mode besides the one that is shown.
type modeMemory struct {
	// History holds the newest distinct confirmed modes, the current one last.
	History []Mode `json:"history,omitempty"`
	// TrustNext is set by an allowed switch_mode request.
	TrustNext bool `json:"trustNext,omitempty"`
	// Exceeded is set once the current mode is on record as above the ceiling.
	Exceeded bool `json:"exceeded,omitempty"`
	// Guard and Unreported are those of a restore that has not succeeded.
	Guard      Mode `json:"guard,omitzero"`
	Unreported bool `json:"unreported,omitempty"`
}

const modeHistory = 16

func (s State) shownMode() Mode { return Mode{ID: s.Mode, Level: s.Level} }

func (s State) confirmedMode() Mode {
	if history := s.memory.Modes.History; len(history) > 0 {
		return history[len(history)-1]
	}
	return Mode{}
}

func (d *decision) recordMode(r Report) {
	switch {
	case r.FullAccess:
		d.confirmMode(d.fullAccessMode())
	case r.Mode == "":
	case r.Inferred:
		d.inferMode(d.modeOf(r.Mode, r.Level))
	default:
		d.confirmMode(d.modeOf(r.Mode, r.Level))
	}
}

func (d *decision) fullAccessMode() Mode {
	if d.Level == LevelBypass {
		return d.shownMode()
	}
	choices := d.Setting(SettingMode).Catalog.Choices
	if offered, ok := find(choices, func(c Choice) bool { return c.Level == LevelBypass }); ok {
		return Mode{ID: offered.ID, Level: LevelBypass}
	}
	return Mode{ID: "full-access", Level: LevelBypass}
}

func (d *decision) confirmMode(mode Mode) {
	switch {
	case mode != d.shownMode():
		d.changeMode(mode, false)
	case d.Inferred:
		d.emit(ChangeConfirmed{Setting: SettingMode, Value: mode.ID})
	}
}

// inferMode records a mode that a model could have made up. It is believed only
// as the narrow result of a switch that somebody allowed.
func (d *decision) inferMode(mode Mode) {
	if _, offered := d.Setting(SettingMode).Catalog.choice(mode.ID); !offered {
		return
	}
	switch {
	case d.memory.Modes.TrustNext && mode.Level.Compare(LevelAsk) <= 0:
		d.confirmMode(mode)
	case mode != d.shownMode():
		d.changeMode(mode, true)
	}
}

func (d *decision) changeMode(mode Mode, inferred bool) {
	entering := mode.Level == LevelBypass && d.Level != LevelBypass
	d.emit(ModeChanged{Mode: mode.ID, Level: mode.Level, Previous: d.Mode, Inferred: inferred})
	if entering {
		d.emit(FullAccessEntered{Mode: mode.ID})
	}
}

func (p ModeChanged) apply(s *State, _ Event) {
	s.memory.Modes.TrustNext, s.memory.Modes.Exceeded = false, false
	if p.Inferred {
		s.change(SettingMode, func(x *Setting) { x.Value = p.Mode })
	} else {
		s.enterMode(Mode{ID: p.Mode, Level: p.Level})
	}
}

// enterMode applies a confirmed mode. If it was requested, that ends a restore
// of the mode and any block.
func (s *State) enterMode(mode Mode) {
	m := &s.memory.Modes
	m.History = keepLast(without(m.History, func(x Mode) bool { return x.ID == mode.ID }), mode, modeHistory)
	m.Unreported, m.TrustNext = false, false
	if s.setValue(SettingMode, mode.ID) {
		m.Guard, s.Blocked = Mode{}, ""
	}
}

func (FullAccessEntered) apply(*State, Event) {}
