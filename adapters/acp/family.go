package acp

import (
	"slices"

	"github.com/turnstile/turnstile/fsm"
)

// inherit makes an attachment that of a fork or of a sub-agent's session. It waits
// for the parent's queued facts, which may hold a narrowing.
func (l *link) inherit(j *job, attach *fsm.Attach) {
	attach.How, attach.Parent, attach.Subagent = fsm.OpenedNew, l.thread.parent, l.thread.subagent
	parent := l.links[l.thread.parent]
	if parent == nil || parent == l {
		return
	}
	attach.Policy, attach.Labels = fsm.SetPolicy{}, nil // The parent has had them, and may have changed since.
	if len(parent.jobs) > 0 {
		j.after = parent.jobs[len(parent.jobs)-1]
		j.after.waiting = append(j.after.waiting, l)
	}
}

// leadSubagents has the sessions of sub-agents follow this one's permissions.
func (l *link) leadSubagents() {
	for _, id := range l.thread.subagents {
		if child := l.links[id]; child != nil {
			child.followParent()
		}
	}
}

// followParent records the parent's permissions for a sub-agent that reports none, or
// it would be answered by a mode that its parent has left.
func (l *link) followParent() {
	parent := l.links[l.thread.parent]
	if !l.thread.subagent || parent == nil || !parent.holds() || !l.holds() || l.ended || l.thread.values[fsm.SettingMode] != "" {
		return
	}
	report := parent.state.SubagentReport()
	values := valuesOf(report)
	differs := func(v fsm.OptionValue) bool { return l.state.Setting(v.Setting).Value != v.Value }
	if !slices.Equal(values, l.inherited) && (l.inherited != nil || slices.ContainsFunc(values, differs)) {
		l.inherited = values
		l.offer(&job{command: report, actor: l.actor(agentSide)})
	}
}
