package policy

import (
	"maps"
	"slices"
)

const (
	// maxLocatedBytes limits the paths that guards look at in one command, written out in full.
	maxLocatedBytes = 1 << 20
	// nameOverhead is added for each, since it may cost a look at the disk.
	nameOverhead = 64
)

// locateFiles does nothing unless a guard wants to know.
func (j *judgement) locateFiles() {
	j.names = make([][]name, len(j.parts))
	if !slices.ContainsFunc(j.rules.pathGuards, j.concerns) {
		return
	}
	own := len(j.call.Paths)
	for i := 0; i < own && !j.bulky; i++ {
		j.names[i], _ = j.place.locate(j.start.paths[0], j.call.Paths[i])
	}
	room := maxLocatedBytes
	for i := own; i < len(j.parts); i++ {
		room -= j.parts[i].nameBytes()
		if room < 0 {
			j.names = j.names[:i]
			return
		}
		j.names[i] = j.namesIn(&j.parts[i])
	}
}

func (j *judgement) namesOf(i int) []name {
	if !j.bulky || i >= len(j.call.Paths) || len(j.rules.pathGuards) == 0 {
		return j.names[i]
	}
	names, _ := j.place.locate(j.start.paths[0], j.call.Paths[i])
	return names
}

func (p *part) nameBytes() int {
	total := 0
	for _, dir := range p.dirs.paths {
		for _, file := range p.files {
			total += len(dir) + len(file.text) + nameOverhead
		}
	}
	return total
}

func (j *judgement) namesIn(p *part) []name {
	var names []name
	for _, w := range p.files {
		if w.isUnknown() || w.text == "" {
			continue
		}
		for _, file := range pathsIn(w.text) {
			for _, dir := range p.dirs.paths {
				located, _ := j.place.locate(dir, file)
				names = append(names, located...)
			}
		}
	}
	return names
}

// matched says which of a guard's two kinds of pattern have matched.
type matched struct{ command, path bool }

func (m matched) satisfy(r *rule) bool {
	return (m.command || r.commands == nil) && (m.path || r.paths == nil)
}

// gather notes the guards that have a pattern for a part.
func (j *judgement) gather(i int, found map[*rule]matched) {
	p := &j.parts[i]
	if p.command != nil {
		for entry := range j.rules.guardCommands.find(keysOf(p.command)) {
			if entry.pattern.catches(p.command, surely) {
				found[entry.rule] = matched{command: true, path: found[entry.rule].path}
			}
		}
	}
	if i >= len(j.names) {
		return
	}
	for _, file := range j.namesOf(i) {
		for entry := range j.rules.guardPaths.find(file.keys()) {
			if !file.letters.include(entry.glob.letters) {
				continue
			}
			if entry.glob.matches(file, j.place.sessionNames(), generously) && j.coversKind(entry.rule, p) {
				found[entry.rule] = matched{command: found[entry.rule].command, path: true}
			}
		}
	}
}

// matchingGuards returns the deny and ask rules that match, in the order of their names.
func (j *judgement) matchingGuards() []*rule {
	found := map[*rule]matched{}
	for i := range j.parts {
		j.gather(i, found)
	}
	var guards []*rule
	for _, r := range slices.AppendSeq(slices.Clip(j.rules.plainGuards), maps.Keys(found)) {
		if found[r].satisfy(r) && j.binds(r) {
			guards = append(guards, r)
		}
	}
	slices.SortFunc(guards, byName)
	return guards
}

// binds reports whether a guard's kinds, tools and labels hold.
func (j *judgement) binds(r *rule) bool {
	return j.concerns(r) && (r.hasKind(j.call.Kind) || slices.ContainsFunc(j.accesses, r.hasKind))
}

// coversKind counts a redirection also as the edit or the read that it is.
func (j *judgement) coversKind(r *rule, p *part) bool {
	return r.hasKind(j.call.Kind) || r.hasKind(p.access)
}

// doubt returns a guard that might match by what is not known before the call runs, and
// the index of the part that hides it.
func (j *judgement) doubt() (*rule, int) {
	var vague []int
	for i := range j.parts {
		if p := &j.parts[i]; !allLiteral(p.command) || j.hidesFiles(i) {
			vague = append(vague, i)
		}
	}
	if vague == nil {
		return nil, 0
	}
	found := map[*rule]matched{}
	for i := range j.parts {
		j.gather(i, found)
	}
	for _, r := range j.rules.guards {
		if !j.binds(r) {
			continue
		}
		possible := found[r]
		for _, i := range vague {
			possible.command = possible.command || r.mightCatch(j.parts[i].command)
			possible.path = possible.path || j.hidesFiles(i) && j.coversKind(r, &j.parts[i])
			if possible.satisfy(r) {
				return r, i
			}
		}
	}
	return nil, 0
}

func (j *judgement) hidesFiles(i int) bool {
	return i >= len(j.names) || j.parts[i].hidesFiles()
}

func (r *rule) mightCatch(command []word) bool {
	for i := range r.commands {
		if command != nil && r.commands[i].catches(command, possibly) {
			return true
		}
	}
	return false
}
