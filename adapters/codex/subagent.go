package codex

import (
	"cmp"
	"slices"

	"github.com/turnstile/turnstile/fsm"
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
	narrowest := t.inForce.mode
	for ancestor, depth := t.parent, 0; ancestor != nil && depth < maxAncestors; ancestor, depth = ancestor.parent, depth+1 {
		if ancestor.inForce.mode.level().Compare(narrowest.level()) < 0 {
			narrowest = ancestor.inForce.mode
		}
	}
	if narrowest == t.inForce.mode || !t.turn.running || t.turn.interrupted {
		return
	}
	value := narrowest.String()
	if !slices.ContainsFunc(modeCatalog().Choices, func(c fsm.Choice) bool { return c.ID == value }) {
		value = string(narrowest.level())
	}
	t.session.Note(fsm.Set{Setting: fsm.SettingMode, Value: value})
}
