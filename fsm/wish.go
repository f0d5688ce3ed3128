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
}

// Set requests a value. It is checked against the catalog and the ceiling. In a
// session that never had a link it takes effect at once; otherwise it is wanted
// until the agent confirms it.
type Set struct {
	// Setting is "mode", "model", "thought" or an option's id.
	Setting string
	// Value is an id from the catalog. A thought level without a catalog is a
	// name, a budget in tokens, "on" or "off".
	Value string
}

// RelaySet is a request that an editor makes of the agent through a link. Only
// the ceiling can refuse it: the agent is the judge of its own catalog.
type RelaySet struct {
	Setting string
	Value   string
	Level   Level
	// Wish is the id for the [SetResult].
	Wish string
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
// A restore goes one setting at a time.
func (s State) Due() []Setting {
	if !slices.ContainsFunc(s.Settings, Setting.wanted) {
		return nil
	}
	due := without(s.inOrder(), func(x Setting) bool { return !x.wanted() })
	if s.restoring() {
		due = due[:1]
	}
	return without(due, func(x Setting) bool { return x.Wish.Relayed })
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
	if err := setting.offers(c.Value); err != nil {
		return err
	}
	wish := Wish{Value: c.Value}
	if setting.Name == SettingThought {
		wish.Value = thoughtOf(c.Value, setting.Catalog).String()
	}
	if setting.Name == SettingMode {
		mode := d.modeOf(c.Value, LevelUnknown)
		if err := d.Policy.permits(mode); err != nil {
			return err
		}
		wish.Level = mode.Level
	}
	switch {
	case d.Link.Epoch == 0:
		d.setAtOnce(setting, wish)
	case setting.Wish.Value != wish.Value && !d.rests(setting, wish.Value):
		d.wish(d.env.Actor, ChangeRequested{Setting: setting.Name, Wish: wish})
		if setting.Name == SettingMode && d.Link.ModeFromNextTurn && d.InTurn && !d.confirmedMode().within(wish.mode()) {
			d.cancelTurn(d.env.Actor, "the agent applies a narrower mode only from its next turn")
		}
	}
	return nil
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
	inDoubt := setting.Name == SettingMode && (d.Inferred || d.Blocked != "")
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
			d.recordThought(thoughtOf(wish.Value, setting.Catalog))
		}
	default:
		d.recordOption(setting.Name, wish.Value)
	}
	d.conclude(setting.Name, "")
}

func (c RelaySet) decide(d *decision) error {
	if err := cmp.Or(d.ownsLink(), d.checkRequest(c.Setting, c.Value), checkNames("wish id", c.Wish), c.Level.check()); err != nil {
		return err
	}
	setting, wish := d.Setting(c.Setting), Wish{ID: c.Wish, Value: c.Value, Relayed: true}
	if setting.Name == SettingMode {
		wish.Level = d.modeOf(c.Value, c.Level).Level
		if err := d.Policy.permits(wish.mode()); err != nil {
			return err
		}
	}
	tracked := isStandard(setting.Name) || d.hasSetting(setting.Name)
	if tracked && setting.Wish.ID != c.Wish && !d.rests(setting, c.Value) {
		d.wish(d.env.Actor, ChangeRequested{Setting: setting.Name, Wish: wish})
	}
	return nil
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
	request.ID = cmp.Or(request.ID, "w"+strconv.FormatUint(d.Version+1, 10))
	// A wish that replaces part of a restore takes over its hold on prompts.
	request.Restore = request.Restore || d.Setting(request.Setting).Wish.Restore
	d.emitAs(actor, request)
}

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
	before, reason := d.memory.Modes, clip(reason, MaxNameBytes)
	d.emitAs(actor, ChangeFailed{Setting: setting.Name, Value: setting.Wish.Value, Reason: reason})
	if setting.Name == SettingMode {
		d.modeRefused = d.modeRefused || actor != byPolicy(string(ViaCeiling))
		d.blockIfWider(before, reason)
	}
}

// dropStaleWishes drops what the agent no longer offers. While a model is
// wanted, the other catalogs are still those of the old model.
func (d *decision) dropStaleWishes() {
	if !d.Link.Live || !slices.ContainsFunc(d.Settings, Setting.wanted) {
		return
	}
	for _, setting := range d.inOrder() {
		if setting.Name != SettingModel && d.Setting(SettingModel).wanted() {
			return
		}
		if setting.wanted() && (setting.Gone || !setting.Wish.Relayed) {
			if err := setting.offers(setting.Wish.Value); err != nil {
				d.fail(d.env.Actor, setting, err.Error())
			}
		}
	}
}

func (w Wish) mode() Mode { return Mode{ID: w.Value, Level: w.Level} }

func (p ChangeRequested) apply(s *State, _ Event) {
	s.change(p.Setting, func(x *Setting) { x.Wish, x.Failure = p.Wish, "" })
	if p.Restore {
		s.memory.Restores = keepLast(s.memory.Restores, p.Setting, MaxRemembered)
	}
	if p.Guard.ID != "" {
		s.memory.Modes.Guard, s.memory.Modes.Unreported = p.Guard, p.Unreported
	}
}

func (p ChangeConfirmed) apply(s *State, _ Event) {
	if p.Setting == SettingMode {
		s.enterMode(Mode{ID: s.Mode, Level: s.Level})
	} else {
		s.setValue(p.Setting, p.Value)
	}
}

func (p ChangeFailed) apply(s *State, _ Event) {
	s.change(p.Setting, func(x *Setting) { x.Wish, x.Failure = Wish{}, p.Reason })
	if p.Setting == SettingMode && s.Blocked == "" {
		s.memory.Modes.Guard = Mode{}
	}
}

// setValue applies a confirmed value, which fulfils a wish for it.
func (s *State) setValue(name, value string) (fulfilled bool) {
	s.change(name, func(x *Setting) {
		x.Value, x.Gone = value, x.Gone && value == ""
		if fulfilled = x.wanted() && x.Wish.Value == value; fulfilled {
			x.Wish = Wish{}
		}
	})
	return fulfilled
}
