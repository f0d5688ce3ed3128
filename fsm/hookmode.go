package fsm

import (
	"cmp"
	"fmt"
)

// recordHooked records a report, and brings the wishes up to date with it.
func (d *decision) recordHooked(r Report) error {
	if err := d.record(r); err != nil {
		return err
	}
	for _, setting := range d.Settings {
		switch {
		case !setting.wanted() || !r.says(setting.Name):
		case setting.Wish.Value == setting.Value:
			d.conclude(setting.Name, "")
		case setting.Name == SettingMode && !d.guard(SettingMode).Requested && d.confirmedMode().within(setting.Wish.mode()):
			d.fail(byRestore(), setting, "the agent is in a narrower mode")
		}
	}
	// As a wish, the limit shows among what is wanted, and binds a link that takes over.
	if limit := d.Hooks.Limit; limit.ID != "" && r.says(SettingMode) && !d.confirmedMode().within(limit) {
		d.wishAgain(limit)
	}
	return nil
}

// holdToEarlierMode follows a start after a crash. The agent may have been given its launch
// options again, so the mode that it was last seen in is wanted until it is seen within that.
func (d *decision) holdToEarlierMode(before State) {
	orderly := before.Phase == Closed || before.Phase == Detached && before.memory.Whole
	if earlier := before.intended(SettingMode); !orderly && earlier.ID != "" {
		d.wishAgain(earlier)
	}
}

func (d *decision) wishAgain(mode Mode) {
	if !d.Setting(SettingMode).wanted() && d.covers(mode.Level) {
		d.wish(byRestore(), ChangeRequested{Setting: SettingMode, Wish: Wish{Value: mode.ID, Level: mode.Level}})
	}
}

// setHooked makes a value wanted. A mode is recorded even if the agent was last seen in it,
// since it also becomes the limit.
func (d *decision) setHooked(setting Setting, wish Wish) {
	known := setting.Wish.Value == wish.Value || d.rests(setting, wish.Value)
	if known && (setting.Name != SettingMode || d.Hooks.Limit == wish.mode()) {
		return
	}
	d.wish(d.env.Actor, ChangeRequested{Setting: setting.Name, Wish: wish})
	if setting.Value == wish.Value {
		d.conclude(setting.Name, "")
	}
}

// whyTooWide returns why a call in the mode of a report must be asked, or nothing.
func (s State) whyTooWide(r Report) string {
	mode := s.confirmedMode()
	if r.Mode != "" {
		mode = s.modeOf(clip(r.Mode, MaxNameBytes), r.Level)
	}
	subject := fmt.Sprintf("The agent's mode %q", cmp.Or(mode.ID, "unknown"))
	if !s.covers(mode.Level) {
		return fmt.Sprintf("%s is above the ceiling %s.", subject, s.Ceiling())
	}
	for _, bound := range []Mode{s.Hooks.Limit, s.Setting(SettingMode).Wish.mode(), s.guard(SettingMode).Bound} {
		if bound.ID != "" && !mode.within(bound) {
			return fmt.Sprintf("%s is wider than %q, which the session is held to.", subject, bound.ID)
		}
	}
	return ""
}

// checkAllowsUnderCeiling spares an agent with hooks, whose calls above the ceiling are
// asked one by one instead.
func (s State) checkAllowsUnderCeiling() error {
	if s.Hooks.Attached {
		return nil
	}
	return s.checkCeiling()
}

// noteCeiling is all that the ceiling does by itself to an agent with hooks, which cannot
// be told to change its mode or to stop.
func (d *decision) noteCeiling() {
	if mode := d.Setting(SettingMode); mode.wanted() {
		if err := d.permits(SettingMode, mode.Wish.mode()); err != nil {
			d.fail(byCeiling(), mode, err.Error())
		}
	}
	if mode, above := d.exceeds(SettingMode); above && mode.ID != "" && !d.guard(SettingMode).Exceeded {
		d.emitAs(byCeiling(), CeilingExceeded{Mode: mode.ID, Level: mode.Level, Ceiling: d.Ceiling()})
	}
}
