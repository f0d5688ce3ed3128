package policy

import "strings"

// wildcard is a text in which each * stands for any text, held as the pieces around them.
type wildcard []string

func (w wildcard) literal() bool { return len(w) == 1 }

// onlyStar reports whether the wildcard is one * and nothing else.
func (w wildcard) onlyStar() bool { return len(w) == 2 && w[0] == "" && w[1] == "" }

func (w wildcard) matches(text string) bool {
	if w.literal() {
		return text == w[0]
	}
	text, ok := strings.CutPrefix(text, w[0])
	for _, piece := range w[1 : len(w)-1] {
		if !ok {
			break
		}
		// The first place leaves the most for the rest, so no other need be tried.
		_, text, ok = strings.Cut(text, piece)
	}
	return ok && strings.HasSuffix(text, w[len(w)-1])
}
