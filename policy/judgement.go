package policy

import (
	"slices"

	"github.com/turnstile/turnstile/fsm"
)

// judgement is the work on one call.
type judgement struct {
	rules *rulebook
	call  Call
	place *place
	start directories
	// parts are the request's own paths, and then those of its command.
	parts []part
	// names has, for each part, the paths that guards see in it. If there were too many
	// to look at, it is shorter than parts.
	names [][]name
	// bulky says that the request's own paths are too long to hold. Guards then locate
	// one at a time, and no rule with paths allows the call.
	bulky bool
	// accesses are the kinds of the command's redirections.
	accesses []fsm.ToolKind
	// request has the request's own paths as allow rules see them, once they are located.
	request []name
	located bool
}

func newJudgement(rules *rulebook, call Call) *judgement {
	j := &judgement{rules: rules, call: call, place: newPlace(call)}
	j.start = j.place.start(call.Dir)
	size := 0
	for _, file := range call.Paths {
		size += len(j.start.paths[0]) + len(file)
		j.parts = append(j.parts, part{text: file, files: []word{{file, literal}}, dirs: j.start, exempt: "the request names it"})
	}
	j.bulky = size > maxLocatedBytes
	if call.Command != "" {
		j.parts = append(j.parts, readCommand(call.Command, j.place, j.start)...)
	}
	for i := range j.parts {
		if access := j.parts[i].access; access != "" && !slices.Contains(j.accesses, access) {
			j.accesses = append(j.accesses, access)
		}
	}
	j.locateFiles()
	return j
}

func (j *judgement) ruling() fsm.Ruling {
	if guards := j.matchingGuards(); len(guards) > 0 {
		return guardRuling(guards)
	}
	if r := j.allowingRule(); r != nil {
		return r.ruling()
	}
	return fsm.Ruling{}
}

// guardRuling takes at least one rule, in the order of their names.
func guardRuling(guards []*rule) fsm.Ruling {
	ruling := strictest(guards).ruling()
	if ruling.Verdict == fsm.VerdictAsk {
		for _, r := range guards {
			ruling.Demands = append(ruling.Demands, r.demand())
		}
	}
	return ruling
}

// strictest returns the first deny rule, or else the first rule.
func strictest(guards []*rule) *rule {
	deny := slices.IndexFunc(guards, func(r *rule) bool { return r.effect == fsm.VerdictDeny })
	return guards[max(deny, 0)]
}

// concerns reports whether a rule's tools and labels hold.
func (j *judgement) concerns(r *rule) bool {
	for _, l := range r.labels {
		if value, ok := j.call.Labels[l.key]; !ok || value != l.value {
			return false
		}
	}
	return r.tools == nil || slices.ContainsFunc(r.tools, func(tool toolPattern) bool { return tool.matches(j.call.Tool) })
}
