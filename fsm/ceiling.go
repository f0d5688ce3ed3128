package fsm

import "slices"

// CeilingExceeded says that the agent is in a mode above the ceiling.
type CeilingExceeded struct {
	Mode    string `json:"mode"`
	Level   Level  `json:"level,omitempty"`
	Ceiling Level  `json:"ceiling"`
}

// AboveCeiling reports whether the agent's confirmed or inferred mode is above
// the ceiling, which an unknown one always is. No allow wins while it is.
func (s State) AboveCeiling() bool {
	return !s.Policy.covers(s.Level) || !s.Policy.covers(s.confirmedMode().Level)
}

func (s State) whyAboveCeiling() error {
	if s.Mode == "" {
		return failf(ErrAboveCeiling, "the agent has reported no mode, which counts as above the ceiling %s", s.Policy.Ceiling)
	}
	return failf(ErrAboveCeiling, "the agent's %v", s.Policy.permits(s.modeAboveCeiling()))
}

func (s State) modeAboveCeiling() Mode {
	if s.Policy.covers(s.Level) {
		return s.confirmedMode()
	}
	return s.shownMode()
}

func (p Policy) covers(level Level) bool {
	return p.Ceiling == LevelUnknown || level.Known() && level.Compare(p.Ceiling) <= 0
}

func (p Policy) permits(mode Mode) error {
	if p.covers(mode.Level) {
		return nil
	}
	return failf(ErrAboveCeiling, "mode %q (level %s) is above the ceiling %s", mode.ID, mode.Level.words(), p.Ceiling)
}

// enforceCeiling ends every commit, so no order of commands can get round it.
func (d *decision) enforceCeiling() {
	if d.Policy.Ceiling == LevelUnknown {
		return
	}
	ceiling := byPolicy(string(ViaCeiling))
	if setting := d.Setting(SettingMode); setting.wanted() {
		if err := d.Policy.permits(setting.Wish.mode()); err != nil {
			d.fail(ceiling, setting, err.Error())
		}
	}
	if !d.AboveCeiling() {
		return
	}
	if !d.memory.Modes.Exceeded {
		mode := d.modeAboveCeiling()
		d.emitAs(ceiling, CeilingExceeded{Mode: mode.ID, Level: mode.Level, Ceiling: d.Policy.Ceiling})
		if back, ok := d.permittedMode(); ok && !d.modeRefused && !d.Setting(SettingMode).wanted() {
			d.wish(ceiling, ChangeRequested{Setting: SettingMode, Wish: Wish{Value: back.ID, Level: back.Level}})
		}
	}
	if d.InTurn && !d.Turn.Cancelled {
		d.cancelTurn(ceiling, "the mode is above the ceiling")
	}
}

// permittedMode returns the last permitted mode that is still on offer, or else
// the highest permitted one.
func (s State) permittedMode() (best Mode, ok bool) {
	setting, bound := s.Setting(SettingMode), s.memory.Modes.Guard
	if confirmed := s.confirmedMode(); bound.ID == "" && s.Policy.covers(confirmed.Level) {
		bound = confirmed
	}
	// Nobody asked for this mode, so it must not widen what a crash interrupted,
	// nor what was confirmed before chat text claimed more.
	fits := func(m Mode) bool {
		return s.Policy.covers(m.Level) && (!bound.Level.Known() || m.within(bound))
	}
	for _, earlier := range slices.Backward(s.memory.Modes.History) {
		if mode := s.modeOf(earlier.ID, LevelUnknown); fits(mode) && setting.offers(mode.ID) == nil {
			return mode, true
		}
	}
	for _, choice := range setting.Catalog.Choices {
		if mode := (Mode{ID: choice.ID, Level: choice.Level}); fits(mode) && (!ok || mode.Level.Compare(best.Level) > 0) {
			best, ok = mode, true
		}
	}
	return best, ok
}

// checkAllow returns why the ceiling forbids allowing with an option.
func (d *decision) checkAllow(option Option) error {
	switch {
	case d.observing:
		return nil
	case d.AboveCeiling():
		return d.whyAboveCeiling()
	case option.LeadsTo != LevelUnknown && !d.Policy.covers(option.LeadsTo):
		return failf(ErrAboveCeiling, "option %q leads to level %s, above the ceiling %s", option.ID, option.LeadsTo, d.Policy.Ceiling)
	case option.Mode != "":
		return d.Policy.permits(d.modeOf(option.Mode, LevelUnknown))
	}
	return nil
}

func (CeilingExceeded) apply(s *State, _ Event) { s.memory.Modes.Exceeded = true }
