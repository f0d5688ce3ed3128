package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

const redacted = "[redacted]"

// secret is a pattern to redact.
type secret struct {
	pattern *regexp.Regexp
	// clues are texts that every match contains. Looking for them costs a small fraction
	// of a search for the pattern, and most texts hold no secret.
	clues []string
}

func parseSecret(text string) (secret, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return secret{}, fmt.Errorf("%w; write a regular expression of Go (RE2), in single quotes", err)
	}
	if pattern.MatchString("") {
		return secret{}, fmt.Errorf("%#.80q matches the empty text; make it need a character, as with + in place of *", text)
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return secret{}, err
	}
	return secret{pattern, cluesOf(tree)}, nil
}

// cluesOf returns literals that an expression cannot match without.
func cluesOf(tree *syntax.Regexp) []string {
	var clues []string
	switch tree.Op {
	case syntax.OpLiteral:
		// U+FFFD also matches any byte that is not UTF-8.
		if tree.Flags&syntax.FoldCase == 0 && !slices.Contains(tree.Rune, '\uFFFD') {
			clues = append(clues, string(tree.Rune))
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range tree.Sub {
			clues = append(clues, cluesOf(sub)...)
		}
	}
	return clues
}

func (s secret) mayBeIn(text string) bool {
	for _, clue := range s.clues {
		if !strings.Contains(text, clue) {
			return false
		}
	}
	return true
}

// Redactor returns a function that puts "[redacted]" in place of each match of the file's
// redact patterns, or nil if it has none.
func (p *Policy) Redactor() fsm.Redactor {
	if len(p.secrets) == 0 {
		return nil
	}
	return p.redact
}

// redact tries every pattern on the text as it was given. In turn, one pattern could
// break up the match of another, and leave a piece of that secret.
func (p *Policy) redact(_, text string) string {
	var matches [][]int
	for _, s := range p.secrets {
		if s.mayBeIn(text) {
			matches = append(matches, s.pattern.FindAllStringIndex(text, -1)...)
		}
	}
	if len(matches) == 0 {
		return text
	}
	slices.SortFunc(matches, func(a, b []int) int { return cmp.Compare(a[0], b[0]) })
	var out strings.Builder
	done := 0
	for _, match := range matches {
		start, end := match[0], match[1]
		if start == end {
			continue
		}
		if start >= done {
			out.WriteString(text[done:start])
			out.WriteString(redacted)
		}
		done = max(done, end)
	}
	out.WriteString(text[done:])
	return out.String()
}
