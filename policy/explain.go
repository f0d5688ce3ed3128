package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// explain gives each part the verdict of the rules that speak of it.
func (j *judgement) explain() []Part {
	guards := j.matchingGuards()
	parts := j.explainCall(guards)
	doubter, doubted := j.doubt()
	for i := range j.parts {
		p := &j.parts[i]
		guard := j.guardOf(i, guards)
		switch {
		case guard != nil:
			parts = append(parts, guard.verdictOn(p.text, "it matches the rule"))
		case p.obstacle != "":
			parts = append(parts, Part{Text: p.text, Why: "no rule can allow it: " + p.obstacle})
		case doubter != nil && i == doubted && len(guards) == 0:
			why := fmt.Sprintf("rule %q may match by a word or a directory that is not known before it runs", doubter.name)
			parts = append(parts, Part{Text: p.text, Why: why})
		case p.exempt == "":
			parts = append(parts, j.explainAllow(p))
		}
	}
	if parts == nil {
		return []Part{{Text: j.call.Command, Why: "it runs no command"}}
	}
	return parts
}

// explainCall has what is said of the call as a whole, if anything.
func (j *judgement) explainCall(guards []*rule) []Part {
	text := strings.Join(slices.Concat([]string{cmp.Or(j.call.Tool, string(j.call.Kind), "the call")}, j.call.Paths), " ")
	plain := slices.DeleteFunc(slices.Clone(guards), func(r *rule) bool { return r.commands != nil || r.paths != nil })
	if len(plain) > 0 {
		return []Part{strictest(plain).verdictOn(text, "its kind, tool and labels match the rule")}
	}
	if j.call.Command != "" || len(guards) > 0 {
		return nil
	}
	if r := j.allowOfCall(); r != nil {
		return []Part{r.verdictOn(text, "it matches the rule")}
	}
	return []Part{{Text: text, Why: "no rule matches it"}}
}

// guardOf returns the strictest of the matching guards that has a pattern for a part.
func (j *judgement) guardOf(i int, guards []*rule) *rule {
	found := map[*rule]matched{}
	j.gather(i, found)
	guards = slices.DeleteFunc(slices.Clone(guards), func(r *rule) bool { return found[r] == matched{} })
	if len(guards) == 0 {
		return nil
	}
	return strictest(guards)
}

func (j *judgement) explainAllow(p *part) Part {
	r := j.allowOfPart(p)
	switch {
	case r != nil:
		return r.verdictOn(p.text, "it matches the rule")
	case p.access == fsm.KindEdit:
		return Part{Text: p.text, Why: "no rule allows editing this file"}
	}
	return Part{Text: p.text, Why: "no rule matches it"}
}

func (r *rule) verdictOn(text, why string) Part {
	return Part{Text: text, Verdict: r.effect, Rule: r.name, Why: why}
}
