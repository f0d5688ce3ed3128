package codex

import (
	"cmp"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/levels"
)

// maxAncestors bounds a chain of sub-agents, which an agent could make a ring.
const maxAncestors = 16

// adoptedBy makes the thread a sub-agent's. That starts in the mode of its parent's turn,
// with its parent's hooks.
func (t *thread) adoptedBy(parent *thread) {
	if parent != nil && parent != t {
		t.parent, t.gate.absent = parent, parent.gate.absent
		t.inForce.mode = t.inForce.mode.over(cmp.Or(parent.turn.mode, parent.inForce.mode))
	}
}

// followAncestors asks that a sub-agent at work be no wider than its ancestors have become.
// Codex may refuse that, but the request has stopped the turn, and will stop the next.
func (t *thread) followAncestors() {
	own := t.inForce.mode.rated()
	bound := levels.Bound(own, t.ancestorsModes())
	if bound == own || !t.turn.running || t.turn.interrupted {
		return
	}
	value := bound.ID
	if !slices.ContainsFunc(modeCatalog().Choices, func(c fsm.Choice) bool { return c.ID == value }) {
		value = string(bound.Level)
	}
	t.session.Note(fsm.Set{Setting: fsm.SettingMode, Value: value})
}

// ancestorsModes has the parent's first.
func (t *thread) ancestorsModes() (modes []fsm.Mode) {
	for ancestor := t.parent; ancestor != nil && len(modes) < maxAncestors; ancestor = ancestor.parent {
		modes = append(modes, ancestor.inForce.mode.rated())
	}
	return modes
}
