package fsm

import "cmp"

// SubagentReport returns the permissions that a sub-agent of the session works
// under, unless it reports its own. Of a change that is under way it takes the
// narrower side.
func (s State) SubagentReport() Report {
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

// parent returns the session that an attachment inherits from, or the zero State.
func (d *decision) parent(c Attach) State {
	if c.Parent == "" || d.env.Parent == nil || d.env.Parent.CheckExists() != nil {
		return State{}
	}
	return *d.env.Parent
}

func (d *decision) inheritPolicy(parent State) error {
	if parent.Version == 0 {
		return nil
	}
	return cmp.Or(Label{Labels: parent.Labels}.decide(d), d.setPolicy(parent.Policy))
}

// inheritPermissions records a new session's report. A fork is then brought to its
// parent's permissions, as a loaded session is to its own.
func (d *decision) inheritPermissions(c Attach, parent State) error {
	start := parent.SubagentReport()
	start.Catalogs = without(start.Catalogs, func(catalog Catalog) bool { return c.Report.lists(catalog.Setting) })
	if !c.Subagent {
		start = Report{Catalogs: start.Catalogs}
	}
	if err := cmp.Or(d.record(start), d.record(c.Report)); err != nil {
		return err
	}
	whole := parent.wholeFor(Attach{}) || parent.Link.Live && parent.Link.Owner == c.Owner
	for _, name := range parent.guardedNames() {
		if reported := c.Report.says(name); d.Setting(name).guarded() && (reported || !c.Subagent) {
			d.restoreGuarded(name, parent, whole && !c.Subagent, reported)
		}
	}
	return nil
}
