package fsm

import (
	"cmp"
	"slices"
)

// CeilingExceeded says that the agent is in a mode above the ceiling.
type CeilingExceeded struct {
	// Option is set if it is an option that holds permissions, whose value is then Mode.
	Option  string `json:"option,omitempty"`
	Mode    string `json:"mode"`
	Level   Level  `json:"level,omitempty"`
	Ceiling Level  `json:"ceiling"`
}

// AboveCeiling reports whether the agent's confirmed or inferred mode, or an option
// that holds permissions, is above the ceiling. A value of unknown level always is.
// No allow wins while one is, unless the agent has [Hooks].
func (s State) AboveCeiling() bool { return s.checkCeiling() != nil }

func (s State) checkCeiling() error {
	if s.Ceiling() == LevelUnknown {
		return nil
	}
	for _, name := range s.guardedNames() {
		if value, above := s.exceeds(name); above {
			return s.whyAbove(name, value)
		}
	}
	return nil
}

// exceeds returns the value by which a guarded setting is above the ceiling.
func (s State) exceeds(name string) (Mode, bool) {
	return find([]Mode{s.shown(name), s.confirmed(name)}, func(m Mode) bool { return !s.covers(m.Level) })
}

func (s State) whyAbove(name string, value Mode) error {
	if value.ID == "" {
		return failf(ErrAboveCeiling, "the agent has reported no %s, which counts as above the ceiling %s", name, s.Ceiling())
	}
	return failf(ErrAboveCeiling, "the agent's %v", s.permits(name, value))
}

// Ceiling returns the stricter of the session's own ceiling and its namespace's.
func (s State) Ceiling() Level { return narrowest(s.Policy.Ceiling, s.Imposed.Ceiling) }

// CheckMode returns why the ceiling forbids a mode.
func (s State) CheckMode(mode Mode) error { return s.permits(SettingMode, mode) }

// BeyondCeiling returns the values on offer for a setting that the ceiling forbids. Only
// the mode and options that hold permissions have any.
func (s State) BeyondCeiling(name string) (values []string) {
	setting := s.Setting(name)
	if s.Ceiling() == LevelUnknown || !setting.guarded() || setting.Gone {
		return nil
	}
	for _, choice := range setting.Catalog.Choices {
		if !s.covers(s.levelled(setting.Name, choice.ID, LevelUnknown).Level) {
			values = append(values, choice.ID)
		}
	}
	return values
}

func (s State) covers(level Level) bool {
	ceiling := s.Ceiling()
	return ceiling == LevelUnknown || level.Known() && level.Compare(ceiling) <= 0
}

func (s State) permits(name string, value Mode) error {
	switch {
	case s.covers(value.Level):
		return nil
	case value.Level.Known():
		return failf(ErrAboveCeiling, "%s %q (level %s) is above the ceiling %s", name, value.ID, value.Level, s.Ceiling())
	}
	return failf(ErrAboveCeiling, "%s %q has an unknown level, which counts as above the ceiling %s; %s", name, value.ID, s.Ceiling(), giveALevel)
}

const giveALevel = "give it a level in the agent's profile (--profiles) or its catalog"

// enforceCeiling ends every commit, so no order of commands can get round it.
func (d *decision) enforceCeiling() {
	if d.Ceiling() == LevelUnknown {
		return
	}
	if d.Hooks.Attached {
		d.noteCeiling()
		return
	}
	for _, name := range d.guardedNames() {
		d.bringUnderCeiling(name)
	}
	if d.AboveCeiling() && d.InTurn && !d.Turn.Cancelled {
		d.cancelTurn(byCeiling(), "the agent is above the ceiling")
	}
}

func byCeiling() Actor { return byPolicy(string(ViaCeiling)) }

func (d *decision) bringUnderCeiling(name string) {
	if setting := d.Setting(name); setting.wanted() {
		if err := d.permits(name, setting.Wish.mode()); err != nil {
			d.fail(byCeiling(), setting, err.Error())
		}
	}
	value, above := d.exceeds(name)
	if !above || d.guard(name).Exceeded {
		return
	}
	d.emitAs(byCeiling(), CeilingExceeded{Option: optionName(name), Mode: value.ID, Level: value.Level, Ceiling: d.Ceiling()})
	if back, ok := d.permittedValue(name); ok && !slices.Contains(d.refused, name) && !d.Setting(name).wanted() {
		d.wish(byCeiling(), ChangeRequested{Setting: name, Wish: Wish{Value: back.ID, Level: back.Level}})
	}
}

// permittedValue returns the last permitted value that is still on offer, or else
// the highest permitted one.
func (s State) permittedValue(name string) (Mode, bool) {
	setting, confirmed, bound := s.Setting(name), s.confirmed(name), s.guard(name).Bound
	if s.covers(confirmed.Level) {
		bound = cmp.Or(bound, confirmed)
	}
	// Nobody asked for this value, so it must not widen what a crash interrupted,
	// nor what was confirmed before chat text claimed more.
	fits := func(m Mode) bool { return s.covers(m.Level) && (bound.ID == "" || m.within(bound)) }
	for _, earlier := range slices.Backward(s.guard(name).History) {
		if value := s.levelled(name, earlier.ID, LevelUnknown); fits(value) && setting.offers(value.ID) == nil {
			return value, true
		}
	}
	if !confirmed.Level.Known() {
		return Mode{}, false // It may be narrower than anything else on offer.
	}
	return setting.widestOffered(fits)
}

// checkAllow returns why a freeze or the ceiling forbids allowing with an option.
func (d *decision) checkAllow(option Option) error {
	if d.observing {
		return nil
	}
	switch err := cmp.Or(d.checkFrozen(), d.checkAllowsUnderCeiling()); {
	case err != nil:
		return err
	case option.LeadsTo == LevelUnrated && !d.covers(option.LeadsTo):
		return failf(ErrAboveCeiling, "option %q leads to an unknown level, which counts as above the ceiling %s; %s", option.ID, d.Ceiling(), giveALevel)
	case option.LeadsTo != LevelUnknown && !d.covers(option.LeadsTo):
		return failf(ErrAboveCeiling, "option %q leads to level %s, above the ceiling %s", option.ID, option.LeadsTo, d.Ceiling())
	case option.Mode != "":
		return d.permits(SettingMode, d.modeOf(option.Mode, LevelUnknown))
	}
	return nil
}

func (p CeilingExceeded) apply(s *State, _ Event) {
	s.changeGuard(cmp.Or(p.Option, SettingMode), func(g *guard) { g.Exceeded = true })
}
