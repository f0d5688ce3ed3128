package fsm

import (
	"cmp"
	"slices"
)

// Inherit has a sub-agent's session follow its parent, which a link sends before each
// of its turns and requests. The session takes the parent's remembered denies, and what
// is stricter of its policy.
type Inherit struct {
	Parent string
	// Permissions says that the sub-agent reports no mode of its own, and is in its parent's.
	Permissions bool
}

func (c Inherit) decide(d *decision) error {
	parent := d.parent(c.Parent)
	if err := d.ownsLink(); err != nil || parent.Version == 0 {
		return err
	}
	d.inheritDenies(parent)
	if err := d.setPolicy(d.Policy.tightenedBy(parent.Policy)); err != nil || !c.Permissions {
		return err
	}
	return d.recordLive(parent.permissions())
}

func (p Policy) tightenedBy(other Policy) Policy {
	p.Ceiling, p.Auto = narrowest(p.Ceiling, other.Ceiling), p.Auto && other.Auto
	p.Expire = shorter(p.Expire, other.Expire)
	return p
}

// permissions reports the guarded settings. Of a change that is under way it takes the
// narrower side.
func (s State) permissions() Report {
	var report Report
	for _, name := range s.guardedNames() {
		setting, value := s.Setting(name), s.toRestore(name)
		if above, ok := s.exceeds(name); ok {
			value = above
		} else if value.ID != "" {
			value = value.narrowedBy(s.intended(name))
		}
		if setting.Catalog.Setting != "" {
			report.Catalogs = append(report.Catalogs, setting.Catalog)
		}
		if name == SettingMode {
			report.Mode, report.Level = value.ID, cmp.Or(value.Level, LevelUnrated)
		} else {
			report.Options = append(report.Options, OptionValue{Setting: name, Value: value.ID})
		}
	}
	return report
}

// parent returns the session that a command inherits from, or the zero State.
func (d *decision) parent(id string) State {
	if id == "" || d.env.Parent == nil || d.env.Parent.CheckExists() != nil || !d.env.Scope.Covers(d.env.Parent.Labels) {
		return State{}
	}
	return *d.env.Parent
}

func (d *decision) inheritPolicy(parent State) error {
	if parent.Version == 0 {
		return nil
	}
	return cmp.Or(Label{Labels: d.withoutEscapes(parent.Labels)}.decide(d), d.setPolicy(parent.Policy))
}

func (d *decision) inheritDenies(parent State) {
	for _, grant := range parent.Grants {
		has := func(g Grant) bool { return g.Effect == Deny && g.Fingerprint == grant.Fingerprint && g.Active(d.now) }
		if grant.Effect == Deny && grant.Active(d.now) && !slices.ContainsFunc(d.Grants, has) {
			grant.ID, grant.Permission, grant.Cwd, grant.Given = d.nextGrant(), "", d.Cwd, d.now
			d.emitAs(byPolicy(string(ViaGrant)), GrantAdded{grant})
		}
	}
}

// inheritPermissions records a new session's report. A fork is then brought to its
// parent's permissions, as a loaded session is to its own.
func (d *decision) inheritPermissions(c Attach, parent State) error {
	start := parent.permissions()
	start.Catalogs = without(start.Catalogs, func(catalog Catalog) bool { return c.Report.lists(catalog.Setting) })
	if !c.Subagent {
		start = Report{Catalogs: start.Catalogs}
	}
	if err := cmp.Or(d.record(start), d.record(c.Report)); err != nil {
		return err
	}
	d.inheritDenies(parent)
	whole := parent.wholeFor(Attach{}) || parent.Link.Live && parent.Link.Owner == c.Owner
	for _, name := range parent.guardedNames() {
		if reported := c.Report.says(name); d.Setting(name).guarded() && (reported || !c.Subagent) {
			d.restoreGuarded(name, parent, whole && !c.Subagent, reported)
		}
	}
	return nil
}
