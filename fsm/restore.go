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
	// Option and Value stand in its place for an option that holds permissions.
	Option string `json:"option,omitempty"`
	Value  string `json:"value,omitempty"`
	// Unreported says that the agent did not say what it came back in.
	Unreported bool `json:"unreported,omitempty"`
}

// ChangeDeclined says why a value was kept from the agent. It changes nothing.
type ChangeDeclined struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
	Reason  string `json:"reason"`
}

// maxRestores bounds how often one attachment wishes a setting back, since an
// agent may tie two settings together so that each undoes the other.
const maxRestores = 3

const factsInDoubt = "the last link did not end by its own detach, so the log may have missed a narrowing"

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
		now, value := d.Setting(earlier.Name), cmp.Or(earlier.Wish.Value, earlier.Value)
		switch {
		case now.guarded():
			d.restoreGuarded(now.Name, before, before.memory.Whole, r.says(now.Name))
		case earlier.guarded() && now.Gone || earlier.Catalog.replacedBy(now.Catalog):
			d.conclude(now.Name, "the agent no longer has that option")
		case value == "":
		case r.says(now.Name) && now.Value == value:
			d.conclude(now.Name, "")
		default:
			d.wish(byRestore(), ChangeRequested{Setting: now.Name, Wish: Wish{Value: value, Restore: true}})
		}
	}
	return nil
}

// replacedBy reports whether the setting is now another of the agent's options.
func (c Catalog) replacedBy(now Catalog) bool {
	return c.OptionID != "" && now.OptionID != "" && c.OptionID != now.OptionID
}

// restoreGuarded brings a guarded setting back to what an earlier state held. Unless
// that state is whole, a person may have narrowed the setting since.
func (d *decision) restoreGuarded(name string, before State, whole, reported bool) {
	past, wish := before.guard(name), before.Setting(name).Wish
	earlier := d.levelled(name, cmp.Or(past.Bound, before.toRestore(name)).ID, LevelUnknown)
	target, sure := earlier, whole && past.Blocked == ""
	actual, blocked := d.confirmed(name), d.guard(name).Blocked != ""
	if wish.ID != "" && d.covers(wish.Level) {
		// What a person has asked for stands, unless there are signs of a narrowing since.
		narrowed := reported && !cmp.Or(past.Bound, before.confirmed(name)).within(actual)
		target, sure = wish.mode(), sure || past.Requested && (past.Unlinked || !narrowed)
	}
	back, narrower := reported && actual.ID == target.ID, reported && actual.within(target)
	switch refusal := d.permits(name, target); {
	case target.ID == "" || refusal != nil && narrower:
		return
	case refusal != nil:
		d.block(name, target, !reported, refusal.Error())
		return
	case back && (!blocked || wish.Value == target.ID):
		d.conclude(name, "")
		return
	case blocked && wish.ID == "" && reported && actual.ID == before.confirmed(name).ID && !back:
		return // The agent has refused this very change, and the block stands.
	case sure || reported && target.within(actual):
	case !reported:
		d.restoreUnreported(name, before, target, earlier)
		return
	case narrower:
		d.stayNarrower(name, target)
		return
	case actual.Level == LevelBypass || actual.Level == LevelYolo: // The agent may do anything as it is.
	default:
		d.block(name, target, false, "which of the two is narrower is unknown, and "+factsInDoubt)
		return
	}
	d.wishBack(name, before.wishFor(name, target), earlier.narrowedBy(target), !reported)
}

// restoreUnreported brings an agent that may be in any value to one at which it asks first.
func (d *decision) restoreUnreported(name string, before State, target, earlier Mode) {
	const reason = "the agent did not say what it came back in, and " + factsInDoubt
	asks := func(m Mode) bool { return m.Level.Compare(LevelAsk) <= 0 && m.within(target) }
	if !asks(target) {
		cautious, ok := d.Setting(name).widestOffered(asks)
		if !ok {
			d.block(name, earlier.narrowedBy(target), true, reason)
			return
		}
		d.emitAs(byRestore(), ChangeDeclined{Setting: name, Value: target.ID, Reason: reason})
		target = cautious
	}
	d.wishBack(name, before.wishFor(name, target), earlier.narrowedBy(target), true)
}

// stayNarrower leaves an agent in what it came back in.
func (d *decision) stayNarrower(name string, target Mode) {
	const reason = "it is wider than what the agent came back in, and " + factsInDoubt
	if setting := d.Setting(name); setting.wanted() {
		d.fail(byRestore(), setting, reason)
	} else {
		d.emitAs(byRestore(), ChangeDeclined{Setting: name, Value: target.ID, Reason: reason})
	}
	if g, actual := d.guard(name), d.confirmed(name); g.Blocked != "" && actual.within(g.Bound) {
		d.wishBack(name, d.wishFor(name, actual), actual, false) // Its confirmation ends the block.
	}
}

// wishFor returns the wish that brings back a value which the state has held.
func (s State) wishFor(name string, value Mode) Wish {
	setting := s.Setting(name)
	unlisted := setting.offers(value.ID) != nil && (value.ID == s.confirmed(name).ID || setting.Wish.Unlisted)
	return Wish{Value: value.ID, Level: value.Level, Unlisted: unlisted}
}

func (d *decision) wishBack(name string, wish Wish, bound Mode, unreported bool) {
	wish.Restore = true
	request := ChangeRequested{Setting: name, Wish: wish, Unreported: unreported}
	if name == SettingMode {
		request.Guard = bound
	} else {
		request.Bound = bound.ID
	}
	d.wish(byRestore(), request)
}

// recordLive records a report from a running agent. While a restore is under
// way, whatever it changes by itself is wished back: a new model often
// resets the thought level, or even the mode.
func (d *decision) recordLive(r Report) error {
	before := d.State
	if err := d.record(r); err != nil || d.observing {
		return err
	}
	restoring := before.restoring()
	for _, earlier := range before.inOrder() {
		switch now, past := d.Setting(earlier.Name), before.guard(earlier.Name); {
		case !r.says(now.Name):
		case now.guarded() && d.Link.Live && (earlier.Gone || past.Unreported && past.Stage == stageBlocked):
			d.restoreGuarded(now.Name, before, false, true) // Only now does the agent say what it came back in.
		case !restoring || earlier.Value == "":
		case now.guarded():
			d.keepGuarded(now.Name, before)
		case !earlier.wanted() && now.Value != earlier.Value && d.timesRestored(now.Name) < maxRestores:
			d.wish(byRestore(), ChangeRequested{Setting: now.Name, Wish: Wish{Value: earlier.Value, Restore: true}})
		}
	}
	return nil
}

// keepGuarded follows a report of a guarded setting during a restore.
func (d *decision) keepGuarded(name string, before State) {
	earlier, wish, now := before.toRestore(name), before.Setting(name).Wish, d.shown(name).ID
	switch {
	case earlier.ID == "" || now == earlier.ID || now == wish.Value || wish.Restore:
	case d.guard(name).Blocked != "" || !d.covers(earlier.Level):
	case wish.ID == "":
		d.wishBack(name, before.wishFor(name, earlier), earlier, false)
	default:
		// The value that somebody wants takes the place of the one to restore.
		d.wishBack(name, wish, earlier.narrowedBy(wish.mode()), false)
	}
}

func (s State) timesRestored(name string) int {
	return len(without(s.memory.Restores, func(restored string) bool { return restored != name }))
}

// blockIfWider follows the failure of a wish for a guarded setting.
func (d *decision) blockIfWider(before guard, reason string) {
	if before.Bound.ID != "" && d.Setting(before.Setting).guarded() && (before.Unreported || !d.confirmed(before.Setting).within(before.Bound)) {
		d.block(before.Setting, before.Bound, before.Unreported, reason)
	}
}

// block refuses prompts, since a setting is not known to be within a bound.
func (d *decision) block(name string, bound Mode, unreported bool, reason string) {
	if setting := d.Setting(name); setting.wanted() {
		d.fail(byRestore(), setting, reason)
	}
	if d.guard(name).Blocked != "" {
		return
	}
	actual := fmt.Sprintf("%q", d.confirmed(name).ID)
	if unreported {
		actual = "an unknown " + name
	}
	reason = fmt.Sprintf("the %s %q could not be restored (%s), and the agent is in %s", name, bound.ID, reason, actual)
	event := PromptsBlocked{Reason: reason, Unreported: unreported}
	if name == SettingMode {
		event.Mode = bound
	} else {
		event.Option, event.Value = name, bound.ID
	}
	d.emitAs(byRestore(), event)
}

// widensAfterLoad reports whether an editor's saved pick would undo a restore.
func (s State) widensAfterLoad(name string, pick Mode) bool {
	held, intended := s.guard(name).Held, s.intended(name)
	return !s.memory.FirstSeen && intended.ID != "" && !pick.within(intended) && (held.ID == "" || !pick.within(held))
}

// sidesteps reports whether a pick is another value than the intended one, and no narrower.
func (s State) sidesteps(name string, pick Mode) bool {
	intended := s.intended(name)
	return !s.memory.FirstSeen && intended.ID != "" && pick.ID != intended.ID && intended.within(pick)
}

func (p PromptsBlocked) apply(s *State, _ Event) {
	name, bound := SettingMode, p.Mode
	if p.Option != "" {
		name, bound = p.Option, s.levelled(p.Option, p.Value, LevelUnknown)
	}
	s.changeGuard(name, func(g *guard) {
		g.Stage, g.Blocked, g.Bound = restoreMachine.next(g.Stage, onBlock), p.Reason, bound
		g.Unreported = g.Unreported || p.Unreported
	})
}

func (ChangeDeclined) apply(*State, Event) {}
