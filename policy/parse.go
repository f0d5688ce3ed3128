package policy

import (
	"fmt"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// maxGlobs limits what every host must hold in memory for a file full of braces.
const maxGlobs = 50_000

// Parse reads a policy from YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark.
// An error names the line, and matches [fsm.ErrInvalid] or [fsm.ErrTooLarge].
func Parse(file []byte) (*Policy, error) {
	text, err := decode(file)
	if err != nil {
		return nil, err
	}
	root, err := readDocument(text)
	if err != nil {
		return nil, err
	}
	fields, err := field{"the file", root.Line, root}.members("ceiling", "expire", "recordCalls", "redact", "rules")
	if err != nil {
		return nil, err
	}
	p := &Policy{text: text}
	for _, f := range fields {
		if err := p.set(f); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Policy) set(f field) (err error) {
	switch f.name {
	case "ceiling":
		p.Ceiling, err = parseText(f, fsm.ParseLevel)
	case "expire":
		p.Expire, err = parseText(f, parseExpiry)
	case "recordCalls":
		p.RecordCalls, err = f.boolean()
	case "redact":
		p.secrets, err = parseList(f, parseSecret)
	case "rules":
		p.rules, err = parseRules(f)
	}
	return err
}

func parseExpiry(text string) (time.Duration, error) {
	expiry, err := time.ParseDuration(text)
	if err != nil || expiry <= 0 {
		return 0, fmt.Errorf("%.80q is not an expiry; write a time above zero such as 90s, 15m or 24h", text)
	}
	return expiry, nil
}

func parseRules(f field) (rulebook, error) {
	entries, err := f.entries()
	if err != nil {
		return rulebook{}, err
	}
	if len(entries) > MaxRules {
		return rulebook{}, tooLarge(entries[MaxRules].line,
			"there are %d rules and the limit is %d; join rules that have the same effect", len(entries), MaxRules)
	}
	var rules []*rule
	lines := map[string]int{}
	globs := 0
	for _, entry := range entries {
		r, err := parseRule(entry)
		if err != nil {
			return rulebook{}, err
		}
		if first, ok := lines[r.name]; ok {
			return rulebook{}, invalid(r.line, "the rule on line %d is also named %q; rename one of them", first, r.name)
		}
		globs += r.countGlobs()
		if globs > maxGlobs {
			return rulebook{}, tooLarge(r.line, "with their braces expanded, paths, tools and approvers have more than %d patterns; use fewer", maxGlobs)
		}
		lines[r.name] = r.line
		rules = append(rules, r)
	}
	return newRulebook(rules), nil
}
