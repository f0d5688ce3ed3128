package policy

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// toolPattern is an entry of a rule's tools: a glob for each choice that its braces give.
type toolPattern []string

func parseToolPattern(text string) (toolPattern, error) {
	if !doublestar.ValidatePattern(text) {
		return nil, fmt.Errorf(`%.80q is not a glob; close each [ and {, or put a \ before it`, text)
	}
	choices, err := expandBraces(text)
	for i := range choices {
		choices[i] = hideSlashes(choices[i])
	}
	return choices, err
}

func (p toolPattern) matches(tool string) bool {
	for _, choice := range p {
		if doublestar.MatchUnvalidated(choice, hideSlashes(tool)) {
			return true
		}
	}
	return false
}

// hideSlashes lets a * match them, since a tool's name is no path.
func hideSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
