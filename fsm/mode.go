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

func (s State) shownMode() Mode                    { return s.shown(SettingMode) }
func (s State) confirmedMode() Mode                { return s.confirmed(SettingMode) }
func (s State) modeOf(id string, level Level) Mode { return s.levelled(SettingMode, id, level) }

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
	case d.memory.TrustNext && mode.Level.Compare(LevelAsk) <= 0:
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
	s.memory.TrustNext = false
	s.changeGuard(SettingMode, func(g *guard) { g.Exceeded = false })
	if p.Inferred {
		s.change(SettingMode, func(x *Setting) { x.Value = p.Mode })
	} else {
		s.enter(SettingMode, Mode{ID: p.Mode, Level: p.Level})
	}
}

func (FullAccessEntered) apply(*State, Event) {}
