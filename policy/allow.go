package policy

import (
	"slices"

	"github.com/turnstile/turnstile/fsm"
)

// allowingRule returns nil unless every part is allowed. Of several rules it names the
// one for the first part.
func (j *judgement) allowingRule() *rule {
	var first *rule
	if j.call.Command == "" {
		first = j.allowOfCall()
	}
	for i := range j.parts {
		p := &j.parts[i]
		if p.exempt != "" {
			continue
		}
		r := j.allowOfPart(p)
		if r == nil {
			return nil
		}
		if first == nil {
			first = r
		}
	}
	if first == nil {
		return nil
	}
	if guard, _ := j.doubt(); guard != nil {
		return nil
	}
	return first
}

func (j *judgement) allowOfPart(p *part) *rule {
	switch {
	case p.obstacle != "":
		return nil
	case p.access == fsm.KindEdit:
		return j.allowOfEdit(p)
	}
	return j.allowOfCommand(p.command)
}

// allowOfCall returns a rule without commands that holds for the call.
func (j *judgement) allowOfCall() *rule {
	// The paths of a request say little of what its command does.
	executes := j.call.Command != "" && j.call.Kind == fsm.KindExecute
	for _, r := range j.rules.plainAllows {
		if (r.paths == nil || !executes) && j.admits(r) {
			return r
		}
	}
	return nil
}

func (j *judgement) allowOfCommand(command []word) *rule {
	var best *rule
	for entry := range j.rules.allowCommands.find(keysOf(command)) {
		if (best == nil || entry.rule.name < best.name) && entry.pattern.allows(command) && j.admits(entry.rule) {
			best = entry.rule
		}
	}
	if best == nil {
		return j.allowOfCall()
	}
	return best
}

func (j *judgement) allowOfEdit(p *part) *rule {
	target := j.locateAll(p.files, p.dirs)
	for _, r := range j.rules.plainAllows {
		if slices.Contains(r.kinds, fsm.KindEdit) && j.concerns(r) && j.allowsPaths(r, target) {
			return r
		}
	}
	return nil
}

// admits reports whether all conditions of an allow rule but its commands hold.
func (j *judgement) admits(r *rule) bool {
	return r.hasKind(j.call.Kind) && j.concerns(r) && (r.paths == nil || j.allowsPaths(r, j.requestNames()))
}

func (j *judgement) allowsPaths(r *rule, names []name) bool {
	if r.paths == nil {
		return true
	}
	cwds := j.place.sessionNames()
	for _, file := range names {
		if !slices.ContainsFunc(r.paths, func(p pathPattern) bool { return p.allows(file, cwds) }) {
			return false
		}
	}
	return len(names) > 0
}

func (j *judgement) requestNames() []name {
	if !j.located && !j.bulky {
		var files []word
		for _, file := range j.call.Paths {
			files = append(files, word{file, literal})
		}
		j.request = j.locateAll(files, j.start)
		j.located = true
	}
	return j.request
}

// locateAll returns every name that files may have, or none if any is uncertain.
func (j *judgement) locateAll(files []word, dirs directories) []name {
	var names []name
	for _, file := range files {
		if !file.isLiteral() || file.text == "" || dirs.unsure && !j.place.isAbs(file.text) {
			return nil
		}
		for _, dir := range dirs.paths {
			located, certain := j.place.locate(dir, file.text)
			if !certain {
				return nil
			}
			names = append(names, located...)
		}
	}
	return names
}
