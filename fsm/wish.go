package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Wish is a value that was requested and that the agent has yet to confirm.
type Wish struct {
	// ID tells wishes apart, so that a result settles only its own.
	ID    string `json:"id"`
	Value string `json:"value"`
	Level Level  `json:"level,omitempty"`
	// Relayed marks a wish that an editor has sent to the agent itself.
	Relayed bool `json:"relayed,omitempty"`
	// Restore marks a wish that holds prompts until it is settled.
	Restore bool `json:"restore,omitempty"`
	// Unlisted marks a mode that the agent once confirmed without offering it.
	Unlisted bool `json:"unlisted,omitempty"`
}

// Set requests a value. It is checked against the catalog and the ceiling. In a
// session that never had a link or hooks it takes effect at once; otherwise it is
// wanted until the agent confirms it.
type Set struct {
	// Setting is "mode", "model", "thought" or an option's id.
	Setting string
	// Value is an id from the catalog. A thought level without a catalog is a
	// name, a budget in tokens, "on" or "off".
	Value string
}

// RelaySet is a request that an editor makes of the agent through a link. Only
// the ceiling can refuse it: the agent is the judge of its own catalog. If the
// decision has a [ChangeDeclined], the request must not reach the agent.
type RelaySet struct {
	Setting string
	Value   string
	Level   Level
	// Wish is the id for the [SetResult].
	Wish string
	// Unanswered says that the agent will give no result. The value becomes an
	// ordinary wish, so that it is sent again and confirmed.
	Unanswered bool
	// Saved says that this may be a pick that the editor has saved and sends after
	// each load. It is declined if it is wider than what the log held.
	Saved bool
	// Repeated goes with Saved, for an option that a client sends whether or not anybody has
	// picked it anew. Another value of the same level is then declined too.
	Repeated bool `json:",omitzero"`
}

// SetResult is the agent's answer to the set that was sent for a wish.
type SetResult struct {
	Setting string
	Wish    string
	// Refusal is the agent's reason, if it refused.
	Refusal string
	// Report is what the answer confirms. If that leaves the setting at another
	// value than the wish, the wish has failed.
	Report Report
}

// ChangeRequested makes a value wanted, in place of any earlier wish.
type ChangeRequested struct {
	Setting string `json:"setting"`
	Wish
	// Guard is set when a mode is restored. If the wish fails and the agent is
	// not within it, prompts are blocked.
	Guard Mode `json:"guard,omitzero"`
	// Bound stands in its place for an option that holds permissions.
	Bound string `json:"bound,omitempty"`
	// Unreported says that the agent did not say which mode it came back in.
	Unreported bool `json:"unreported,omitempty"`
}

// ChangeConfirmed says that the agent confirmed the value that is already shown.
type ChangeConfirmed struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
}

// ChangeFailed drops a wish.
type ChangeFailed struct {
	Setting string `json:"setting"`
	Value   string `json:"value"`
	Reason  string `json:"reason"`
}

// Due returns the settings whose wishes the owner of the link should send now.
// A restore goes one setting at a time, unless the agent would answer none.
func (s State) Due() []Setting {
	if !slices.ContainsFunc(s.Settings, Setting.wanted) {
		return nil
	}
	due := without(s.inOrder(), func(x Setting) bool { return !x.wanted() })
	if s.restoring() && !s.Link.SetsUnanswered {
		due = due[:1]
	}
	// A host of an earlier release does not hold an option to the ceiling.
	return without(due, func(x Setting) bool { return x.Wish.Relayed || x.guarded() && !s.covers(x.Wish.Level) })
}

func (s Setting) wanted() bool { return s.Wish.ID != "" }

func (c Set) decide(d *decision) error {
	setting := d.Setting(c.Setting)
	if err := d.checkRequest(c.Setting, c.Value); err != nil {
		return err
	}
	if !isStandard(setting.Name) && !d.hasSetting(setting.Name) {
		return d.unknownSetting(c.Setting)
	}
	c.Value = setting.Catalog.meant(c.Value)
	if err := setting.offers(c.Value); err != nil {
		return err
	}
	wish := Wish{Value: c.Value}
	if setting.Name == SettingThought {
		wish.Value = setting.Catalog.Thought(c.Value).String()
	}
	if setting.guarded() {
		wish.Level = d.levelled(setting.Name, c.Value, LevelUnknown).Level
		if err := d.permits(setting.Name, wish.mode()); err != nil {
			return err
		}
	}
	switch {
	case d.Hooks.Attached:
		d.setHooked(setting, wish)
	case d.Link.Epoch == 0:
		d.setAtOnce(setting, wish)
	case setting.Wish.Value != wish.Value && !d.rests(setting, wish.Value):
		d.wish(d.env.Actor, ChangeRequested{Setting: setting.Name, Wish: wish})
		if d.InTurn && d.narrowsTooLate(setting.Name, wish) {
			d.cancelTurn(d.env.Actor, "the agent applies a narrower mode only from its next turn")
		}
	}
	return nil
}

// narrowsTooLate reports whether a turn would go on in a wider mode than a wish's.
func (s State) narrowsTooLate(name string, wish Wish) bool {
	return name == SettingMode && s.Link.ModeFromNextTurn && !s.confirmedMode().within(wish.mode())
}

func (d *decision) checkRequest(setting, value string) error {
	switch {
	case d.Phase == Closed:
		return d.wrongPhase()
	case setting == "" || value == "":
		return failf(ErrInvalid, "a set needs a setting and a value")
	}
	return checkNames("setting", setting, "value", value)
}

func (d *decision) unknownSetting(name string) error {
	names := []string{SettingMode, SettingModel, SettingThought}
	for _, setting := range d.Settings {
		if !isStandard(setting.Name) && !setting.Gone {
			names = append(names, setting.Name)
		}
	}
	return failf(ErrNotOffered, "the session has no setting %q; choose one of %s", name, list(names, func(n string) string { return n }))
}

// rests reports whether a setting has a value with nothing left to settle.
func (d *decision) rests(setting Setting, value string) bool {
	inDoubt := setting.Name == SettingMode && d.Inferred || d.guard(setting.Name).Blocked != ""
	return setting.Value == value && !setting.wanted() && !inDoubt
}

func (d *decision) setAtOnce(setting Setting, wish Wish) {
	switch setting.Name {
	case SettingMode:
		d.confirmMode(wish.mode())
	case SettingModel:
		d.recordModel(wish.Value)
	case SettingThought:
		if setting.Value != wish.Value {
			d.recordThought(setting.Catalog.Thought(wish.Value))
		}
	default:
		d.recordOption(setting.Name, wish.Value)
	}
	d.conclude(setting.Name, "")
}

func (c RelaySet) decide(d *decision) error {
	c.Value = clip(c.Value, MaxNameBytes) // Its length must not get it past the ceiling.
	if err := cmp.Or(d.ownsLink(), d.checkRequest(c.Setting, c.Value), checkNames("wish id", c.Wish), c.Level.check()); err != nil {
		return err
	}
	setting, wish := d.Setting(c.Setting), Wish{ID: c.Wish, Value: c.Value, Relayed: !c.Unanswered}
	if setting.guarded() {
		wish.Level = d.levelled(setting.Name, c.Value, c.Level).Level
		if err := d.permits(setting.Name, wish.mode()); err != nil {
			return err
		}
		if c.Saved && (d.widensAfterLoad(setting.Name, wish.mode()) || c.Repeated && d.sidesteps(setting.Name, wish.mode())) {
			reason := fmt.Sprintf("the editor sent it straight after a load, and it is not known to be within %.300q; pick it again to have it", d.intended(setting.Name).ID)
			d.emitAs(byRestore(), ChangeDeclined{Setting: setting.Name, Value: c.Value, Reason: reason})
			return nil
		}
	}
	tracked := isStandard(setting.Name) || d.hasSetting(setting.Name)
	if tracked && setting.Wish.ID != c.Wish && !d.rests(setting, c.Value) {
		d.wish(d.env.Actor, ChangeRequested{Setting: setting.Name, Wish: wish})
	}
	return nil
}

// MayWiden reports whether a saved pick could widen the agent as it is in a state, for
// an owner that has yet to learn what the log holds.
func (c RelaySet) MayWiden(s State) bool {
	setting := s.Setting(c.Setting)
	return c.Saved && setting.guarded() && !s.levelled(setting.Name, c.Value, c.Level).within(s.confirmed(setting.Name))
}

func (c SetResult) decide(d *decision) error {
	if d.Phase == Closed {
		return d.wrongPhase()
	}
	if err := d.speaksForAgent(); err != nil {
		return err
	}
	if err := d.recordLive(c.Report); err != nil {
		return err
	}
	if setting := d.Setting(c.Setting); setting.wanted() && setting.Wish.ID == c.Wish {
		d.conclude(setting.Name, c.Refusal)
	}
	return nil
}

func (d *decision) wish(actor Actor, request ChangeRequested) {
	request.ID = cmp.Or(request.ID, wishID(d.Version+1))
	// A wish that replaces part of a restore takes over its hold on prompts.
	request.Restore = request.Restore || d.Setting(request.Setting).Wish.Restore
	d.emitAs(actor, request)
}

func wishID(version uint64) string { return "w" + strconv.FormatUint(version, 10) }

// conclude settles a setting's wish, if it has one, by the value that stands.
func (d *decision) conclude(name, refusal string) {
	switch setting := d.Setting(name); {
	case !setting.wanted():
	case refusal != "":
		d.fail(d.env.Actor, setting, refusal)
	case setting.Value == setting.Wish.Value && (name != SettingMode || !d.Inferred):
		d.emit(ChangeConfirmed{Setting: name, Value: setting.Value})
	default:
		d.fail(d.env.Actor, setting, fmt.Sprintf("the agent settled on %q", setting.Value))
	}
}

func (d *decision) fail(actor Actor, setting Setting, reason string) {
	before, reason := d.guard(setting.Name), d.conceal(reason)
	d.emitAs(actor, ChangeFailed{Setting: setting.Name, Value: setting.Wish.Value, Reason: reason})
	if actor != byCeiling() && actor != byRestore() {
		d.refused = append(d.refused, setting.Name)
	}
	d.blockIfWider(before, reason)
}

// dropStaleWishes drops what the agent no longer offers. While a model is wanted,
// or an earlier part of a restore, a catalog may yet change.
func (d *decision) dropStaleWishes() {
	if !d.Link.Live || !slices.ContainsFunc(d.Settings, Setting.wanted) {
		return
	}
	behind := false
	for _, setting := range without(d.inOrder(), func(x Setting) bool { return !x.wanted() }) {
		waits := setting.Name != SettingModel && d.Setting(SettingModel).wanted() || behind && setting.Wish.Restore
		if err := setting.offers(setting.Wish.Value); err != nil && !waits && !d.agentJudges(setting) {
			d.fail(d.env.Actor, setting, err.Error())
		} else {
			behind = true
		}
	}
}

// agentJudges reports whether a wish goes to the agent although it is not on offer.
// A catalog need not list all that an agent takes, such as a value that it once
// confirmed. It does settle a mode that it has withdrawn, and the thought level of a
// model that could not be restored.
func (s State) agentJudges(setting Setting) bool {
	switch {
	case setting.Gone:
		return false
	case setting.Wish.Relayed || setting.Wish.Unlisted:
		return true
	case setting.Name == SettingThought && s.Setting(SettingModel).Failure != "":
		return false
	}
	return setting.Wish.Restore && !setting.guarded()
}

func (w Wish) mode() Mode { return Mode{ID: w.Value, Level: w.Level} }

func (p ChangeRequested) apply(s *State, e Event) {
	if s.Setting(p.Setting).Catalog.Permissions && p.Level == LevelUnknown {
		p.Level = s.levelled(p.Setting, p.Value, LevelUnknown).Level // A writer of format 1 gives an option none.
	}
	s.change(p.Setting, func(x *Setting) { x.Wish, x.Failure = p.Wish, "" })
	if p.Restore {
		s.memory.Restores = keepLast(s.memory.Restores, p.Setting, MaxRemembered)
	}
	s.changeGuard(p.Setting, func(g *guard) {
		g.Stage = restoreMachine.next(g.Stage, p.trigger())
		g.Requested, g.Unlinked = e.Actor.Kind != ActorPolicy && !p.Relayed && p.ID == wishID(e.Version), !s.Link.Live
		if e.Actor != byRestore() {
			g.Held = Mode{}
		}
		switch {
		case p.Guard.ID != "":
			g.Bound, g.Unreported = p.Guard, p.Unreported
		case p.Bound != "":
			g.Bound, g.Unreported = s.levelled(p.Setting, p.Bound, LevelUnknown), p.Unreported
		}
	})
}

func (p ChangeRequested) trigger() trigger {
	if p.Restore {
		return onRestore
	}
	return onWish
}

func (p ChangeConfirmed) apply(s *State, _ Event) {
	value := Mode{ID: p.Value}
	if p.Setting == SettingMode {
		value, s.memory.TrustNext = s.shownMode(), false
	}
	s.enter(p.Setting, value)
}

func (p ChangeFailed) apply(s *State, _ Event) {
	s.change(p.Setting, func(x *Setting) { x.Wish, x.Failure = Wish{}, p.Reason })
	s.changeGuard(p.Setting, func(g *guard) {
		g.Stage = restoreMachine.next(g.Stage, onFail)
		if g.Stage != stageBlocked {
			g.Bound = Mode{}
		}
	})
}

// setValue applies a confirmed value, which fulfils a wish for it.
func (s *State) setValue(name, value string) (fulfilled bool) {
	s.change(name, func(x *Setting) {
		x.Value, x.Gone = value, x.Gone && value == ""
		fulfilled = x.wanted() && x.Wish.Value == value
		if fulfilled {
			x.Wish = Wish{}
		}
	})
	return fulfilled
}
