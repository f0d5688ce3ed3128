package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/turnstile/turnstile/fsm"
)

// maxRuleNameBytes leaves room for the name inside an actor's id, and inside the many
// demands that one request can carry.
const maxRuleNameBytes = 128

// rule is one entry of a file's rules. A condition that it does not name is nil.
type rule struct {
	name   string
	line   int // of the name
	effect fsm.Verdict
	reason string

	commands []commandPattern
	paths    []pathPattern
	kinds    []fsm.ToolKind
	tools    []toolPattern
	labels   []label

	approvals int
	approvers []string
	notOwner  bool
}

type label struct{ key, value string }

var (
	conditionFields = []string{"commands", "paths", "kinds", "tools", "labels"}
	demandFields    = []string{"approvals", "approvers", "notOwner"}
	ruleFields      = slices.Concat([]string{"name", "effect", "reason"}, conditionFields, demandFields)
)

func parseRule(entry field) (*rule, error) {
	entry.name = "a rule"
	fields, err := entry.members(ruleFields...)
	if err != nil {
		return nil, err
	}
	r := &rule{}
	for _, f := range fields {
		if err := r.set(f); err != nil {
			return nil, err
		}
	}
	return r, r.check(entry.line, fields)
}

func (r *rule) set(f field) (err error) {
	switch f.name {
	case "name":
		r.line = f.line
		r.name, err = parseText(f, parseName)
	case "effect":
		r.effect, err = parseText(f, parseEffect)
	case "reason":
		r.reason, err = f.text()
		r.reason = strings.TrimSpace(r.reason)
	case "commands":
		r.commands, err = parseChoices(f, parseCommandPattern)
	case "paths":
		r.paths, err = parseChoices(f, parsePathPattern)
	case "kinds":
		r.kinds, err = parseChoices(f, parseKind)
	case "tools":
		r.tools, err = parseChoices(f, parseToolPattern)
	case "labels":
		r.labels, err = parseLabels(f)
	case "approvals":
		r.approvals, err = f.count(fsm.MaxApprovals)
	case "approvers":
		var approvers [][]string
		approvers, err = parseChoices(f, parseApprover)
		r.approvers = slices.Concat(approvers...)
	case "notOwner":
		r.notOwner, err = f.boolean()
	}
	return err
}

// check finds what is wrong with the fields together.
func (r *rule) check(line int, fields []field) error {
	_, conditional := firstOf(fields, conditionFields)
	demand, demanding := firstOf(fields, demandFields)
	switch {
	case r.name == "":
		return invalid(line, `the rule has no name; add one, such as "name: routine"`)
	case r.effect == fsm.VerdictNone:
		return invalid(line, `rule %q has no effect; add "effect:" with allow, ask or deny`, r.name)
	case !conditional:
		return invalid(line, "rule %q has no condition; add one of %s", r.name, strings.Join(conditionFields, ", "))
	case demanding && r.effect != fsm.VerdictAsk:
		return invalid(demand.line, "%s needs the effect ask; change the effect of %q, or remove the field", demand.name, r.name)
	case r.effect == fsm.VerdictAllow && r.paths != nil && r.kinds == nil:
		return invalid(line, `rule %q allows paths without saying for what; add kinds, such as "kinds: [read]"`, r.name)
	}
	return nil
}

func firstOf(fields []field, names []string) (field, bool) {
	for _, f := range fields {
		if slices.Contains(names, f.name) {
			return f, true
		}
	}
	return field{}, false
}

func parseName(text string) (string, error) {
	if len(text) > maxRuleNameBytes || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("%.80q cannot name a rule; use one line of at most %d bytes", text, maxRuleNameBytes)
	}
	return text, nil
}

func parseEffect(text string) (fsm.Verdict, error) {
	switch effect := fsm.Verdict(text); effect {
	case fsm.VerdictAllow, fsm.VerdictAsk, fsm.VerdictDeny:
		return effect, nil
	}
	return "", fmt.Errorf("%.80q is not an effect; choose one of allow, ask, deny", text)
}

// kinds are those of the Agent Client Protocol. A misspelt one would never match.
var kinds = []string{"read", "search", "edit", "delete", "move", "execute", "fetch", "think", "switch_mode", "other"}

func parseKind(text string) (fsm.ToolKind, error) {
	if !slices.Contains(kinds, text) {
		return "", fmt.Errorf("%.80q is not a kind; choose from %s", text, strings.Join(kinds, ", "))
	}
	return fsm.ToolKind(text), nil
}

// parseApprover returns a pattern for each choice that its braces give.
func parseApprover(text string) ([]string, error) {
	kind, id, _ := strings.Cut(text, ":")
	if text != "*" && (kind == "" || id == "" || strings.ContainsFunc(kind, unicode.IsSpace)) {
		return nil, fmt.Errorf(`%.80q is not like KIND:ID; write an approver such as "user:ada" or "user:*"`, text)
	}
	return expandBraces(text)
}

func parseLabels(f field) ([]label, error) {
	members, err := f.members()
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, invalid(f.line, "labels is empty; give it an entry, or remove it")
	}
	var labels []label
	for _, member := range members {
		value, err := member.text()
		if err != nil {
			return nil, err
		}
		if value == "" {
			return nil, invalid(member.line, "%.80s is empty, and no session has such a label; give it a value", member.name)
		}
		if max(len(member.name), len(value)) > fsm.MaxLabelBytes {
			return nil, tooLarge(member.line, "no session can have this label; shorten its key and value to %d bytes", fsm.MaxLabelBytes)
		}
		labels = append(labels, label{member.name, value})
	}
	return labels, nil
}

func (r *rule) countGlobs() int {
	return len(slices.Concat(r.paths...)) + len(slices.Concat(r.tools...)) + len(r.approvers)
}

func (r *rule) hasKind(kind fsm.ToolKind) bool {
	return r.kinds == nil || slices.Contains(r.kinds, kind)
}

func (r *rule) ruling() fsm.Ruling {
	return fsm.Ruling{Verdict: r.effect, Rule: r.name, Reason: r.reason}
}

func (r *rule) demand() fsm.Demand {
	return fsm.Demand{
		Rule: r.name, Reason: r.reason,
		Approvals: r.approvals, Approvers: slices.Clone(r.approvers), NotOwner: r.notOwner,
	}
}
