package fsm

import (
	"cmp"
	"fmt"
	"slices"
)

// PromptsBlocked says that the mode could not be restored and that the agent's
// is wider or unknown. The block ends when a requested mode is confirmed.
type PromptsBlocked struct {
	Reason string `json:"reason"`
	// Mode is the one that could not be restored.
	Mode Mode `json:"mode"`
}

// maxRestores bounds how often one attachment wishes a setting back, since an
// agent may tie two settings together so that each undoes the other.
const maxRestores = 3

func byRestore() Actor { return byPolicy("restore") }

func (s State) restoring() bool {
	return slices.ContainsFunc(s.Settings, func(x Setting) bool { return x.Wish.Restore })
}

// restore records what a loaded agent reports, and in the same commit wishes
// back what the log held, so that a second crash loses nothing.
func (d *decision) restore(r Report) error {
	before := d.State
	if err := d.record(r); err != nil {
		return err
	}
	for _, earlier := range before.inOrder() {
		value := cmp.Or(earlier.Wish.Value, earlier.Value)
		switch {
		case earlier.Name == SettingMode:
			d.restoreMode(before, r.says(SettingMode))
		case value == "":
		case r.says(earlier.Name) && d.Setting(earlier.Name).Value == value:
			d.conclude(earlier.Name, "")
		default:
			d.wish(byRestore(), ChangeRequested{Setting: earlier.Name, Wish: Wish{Value: value, Restore: true}})
		}
	}
	return nil
}

func (d *decision) restoreMode(before State, reported bool) {
	earlier := cmp.Or(before.memory.Modes.Guard, before.modeToRestore())
	target, wish := earlier, before.Setting(SettingMode).Wish
	if wish.ID != "" && d.Policy.permits(wish.mode()) == nil {
		target = wish.mode()
	}
	if target.ID == "" || d.Policy.permits(target) != nil {
		return // The ceiling chooses, if the agent is above it.
	}
	switch back := reported && d.Mode == target.ID; {
	case back && (d.Blocked == "" || wish.Value == target.ID):
		d.conclude(SettingMode, "")
	case d.Blocked != "" && wish.ID == "" && reported && d.Mode == before.Mode && !back:
		// The agent has refused this very change, and the block stands.
	default:
		d.wishModeBack(target, earlier.narrowedBy(target), !reported)
	}
}

// modeToRestore is the confirmed mode, or the inferred one if that is narrower.
func (s State) modeToRestore() Mode {
	if confirmed := s.confirmedMode(); confirmed.ID != "" {
		return confirmed.narrowedBy(s.shownMode())
	}
	return Mode{}
}

func (d *decision) wishModeBack(target, guard Mode, unreported bool) {
	d.wish(byRestore(), ChangeRequested{
		Setting: SettingMode, Wish: Wish{Value: target.ID, Level: target.Level, Restore: true},
		Guard: guard, Unreported: unreported,
	})
}

// recordLive records a report from a running agent. While a restore is under
// way, whatever it changes by itself is wished back: a new model often
// resets the thought level, or even the mode.
func (d *decision) recordLive(r Report) error {
	before := d.State
	if err := d.record(r); err != nil || d.observing || !before.restoring() {
		return err
	}
	for _, earlier := range before.inOrder() {
		switch {
		case !r.says(earlier.Name) || earlier.Value == "":
		case earlier.Name == SettingMode:
			d.keepMode(before)
		case !earlier.wanted() && d.Setting(earlier.Name).Value != earlier.Value && d.timesRestored(earlier.Name) < maxRestores:
			d.wish(byRestore(), ChangeRequested{Setting: earlier.Name, Wish: Wish{Value: earlier.Value, Restore: true}})
		}
	}
	return nil
}

// keepMode follows a report of the mode during a restore.
func (d *decision) keepMode(before State) {
	mode, wish := before.modeToRestore(), before.Setting(SettingMode).Wish
	switch {
	case mode.ID == "" || d.Mode == mode.ID || d.Mode == wish.Value || wish.Restore:
	case d.Blocked != "" || d.Policy.permits(mode) != nil:
	case wish.ID == "":
		d.wishModeBack(mode, mode, false)
	default:
		// The mode that somebody wants takes the place of the one to restore.
		wish.Restore = true
		d.wish(byRestore(), ChangeRequested{Setting: SettingMode, Wish: wish, Guard: mode.narrowedBy(wish.mode())})
	}
}

func (s State) timesRestored(name string) int {
	return len(without(s.memory.Restores, func(restored string) bool { return restored != name }))
}

// blockIfWider follows the failure of a wish for a mode.
func (d *decision) blockIfWider(before modeMemory, reason string) {
	guard := before.Guard
	if guard.ID == "" || d.Blocked != "" || !before.Unreported && d.confirmedMode().within(guard) {
		return
	}
	actual := fmt.Sprintf("%q", d.confirmedMode().ID)
	if before.Unreported {
		actual = "an unknown mode"
	}
	d.emitAs(byRestore(), PromptsBlocked{
		Mode:   guard,
		Reason: fmt.Sprintf("the mode %q could not be restored (%s), and the agent is in %s", guard.ID, reason, actual),
	})
}

func (p PromptsBlocked) apply(s *State, _ Event) { s.Blocked, s.memory.Modes.Guard = p.Reason, p.Mode }
