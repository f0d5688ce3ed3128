package policy

import (
	"fmt"
	"regexp"
)

// maxChoices limits what the braces of one path pattern multiply to.
const maxChoices = 64

// braceToken finds braces and commas, and the escapes and classes that may hide them.
var braceToken = regexp.MustCompile(`(?s)[{,}]|\\.|\[(\\.|[^\]])*\]`)

// expandBraces returns the patterns without braces that a valid glob stands for.
func expandBraces(text string) ([]string, error) {
	var done []string
	for open := []string{text}; len(open) > 0; {
		choices := expandFirstBraces(open[0])
		if choices == nil {
			done = append(done, open[0])
		}
		open = append(open[1:], choices...)
		if len(done)+len(open) > maxChoices {
			return nil, fmt.Errorf("the braces of %.80q give more than %d choices; split it into several patterns", text, maxChoices)
		}
	}
	return done, nil
}

// expandFirstBraces returns nil if there are none.
func expandFirstBraces(text string) []string {
	var cuts []int
	depth := 0
	for _, token := range braceToken.FindAllStringIndex(text, -1) {
		char := text[token[0]]
		if char == '{' {
			depth++
		}
		if depth == 1 && (char == '{' || char == ',' || char == '}') {
			cuts = append(cuts, token[0])
		}
		if char == '}' && depth == 1 {
			return choicesAt(text, cuts)
		}
		if char == '}' {
			depth--
		}
	}
	return nil
}

func choicesAt(text string, cuts []int) []string {
	before, after := text[:cuts[0]], text[cuts[len(cuts)-1]+1:]
	var choices []string
	for i := range len(cuts) - 1 {
		choices = append(choices, before+text[cuts[i]+1:cuts[i+1]]+after)
	}
	return choices
}
