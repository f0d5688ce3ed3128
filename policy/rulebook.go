package policy

import (
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// rulebook holds rules in the order of their names, arranged so that a call is compared
// with few of them. A guard is a deny or ask rule.
type rulebook struct {
	guards []*rule
	// plainGuards have neither commands nor paths.
	plainGuards   []*rule
	pathGuards    []*rule
	guardCommands index[commandEntry]
	guardPaths    index[pathEntry]

	// plainAllows have no commands.
	plainAllows   []*rule
	allowCommands index[commandEntry]
}

type commandEntry struct {
	rule    *rule
	pattern *commandPattern
}

type pathEntry struct {
	rule *rule
	glob *glob
}

func byName(a, b *rule) int { return strings.Compare(a.name, b.name) }

func newRulebook(rules []*rule) rulebook {
	var b rulebook
	slices.SortFunc(rules, byName)
	for _, r := range rules {
		if r.effect == fsm.VerdictAllow {
			b.addAllow(r)
		} else {
			b.addGuard(r)
		}
	}
	return b
}

func (b *rulebook) addAllow(r *rule) {
	if r.commands == nil {
		b.plainAllows = append(b.plainAllows, r)
	}
	indexCommands(&b.allowCommands, r)
}

func (b *rulebook) addGuard(r *rule) {
	b.guards = append(b.guards, r)
	if r.commands == nil && r.paths == nil {
		b.plainGuards = append(b.plainGuards, r)
	}
	if r.paths != nil {
		b.pathGuards = append(b.pathGuards, r)
	}
	indexCommands(&b.guardCommands, r)
	for _, pattern := range r.paths {
		for i := range pattern {
			b.guardPaths.add(pattern[i].keys(), pathEntry{r, &pattern[i]})
		}
	}
}

func indexCommands(x *index[commandEntry], r *rule) {
	for i := range r.commands {
		x.add(r.commands[i].keys(), commandEntry{r, &r.commands[i]})
	}
}
