package policy

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// pathPattern is an entry of a rule's paths: a glob for each choice that its braces give.
type pathPattern []glob

// glob is a pattern without braces. It is matched part by part, because doublestar has
// no rule for dots, and can take exponential time on a whole pattern.
type glob struct {
	parts []globPart
	// stars are the parts that are **.
	stars states
	// A relative glob starts up directories above the session's.
	relative bool
	up       int
	// clue and letters are in the lower case of every path that matches.
	clue    string
	letters letters
}

type globPart struct{ text, lower string }

var globSyntax = regexp.MustCompile(`[*?]|\\.|\[(\\.|[^\]])*\]`)

func parsePathPattern(text string) (pathPattern, error) {
	if !doublestar.ValidatePattern(text) {
		return nil, fmt.Errorf(`%.80q is not a glob; close each [ and {, or put a \ before it`, text)
	}
	choices, err := expandBraces(text)
	if err != nil {
		return nil, err
	}
	var pattern pathPattern
	for _, choice := range choices {
		g, err := parseGlob(choice)
		if err != nil {
			return nil, fmt.Errorf("%.80q %w", text, err)
		}
		pattern = append(pattern, g)
	}
	return pattern, nil
}

var (
	// backslashAsSlash finds a backslash before what needs no escape.
	backslashAsSlash = regexp.MustCompile(`\\([\w.]|\*\*)`)
	backtrack        = regexp.MustCompile(`\*\*/(.*/)?\.\.(/|$)`)
)

// checkGlob refuses what would silently match nothing, or not what its writer meant.
func checkGlob(text string) error {
	switch {
	case text == "~" || strings.HasPrefix(text, "~/") || strings.HasPrefix(text, "$HOME"):
		return errors.New("names a home directory, which differs between hosts; start it with **/ or spell the directory out")
	case len(text) > 1 && strings.HasSuffix(text, "/"):
		return errors.New("ends in a slash; for a directory and all that is in it, end it with /**")
	case strings.HasPrefix(text, "**") && text != "**" && !strings.HasPrefix(text, "**/"):
		return errors.New("has ** as a piece of a name; start it with **/*")
	case backslashAsSlash.MatchString(text):
		return errors.New(`has a \ between names; write /, also for Windows`)
	case backtrack.MatchString(text):
		return errors.New("has .. after **; name the directory itself")
	case strings.Count(text, "/") >= maxSteps:
		return fmt.Errorf("has more than %d parts; put ** in place of some", maxSteps)
	}
	return nil
}

func parseGlob(text string) (glob, error) {
	if err := checkGlob(text); err != nil {
		return glob{}, err
	}
	if hasDrive(text) {
		text = rootDrive(text)
	}
	g := glob{relative: !path.IsAbs(text) && !strings.HasPrefix(text, "**")}
	for part := range strings.SplitSeq(path.Clean(text), "/") {
		switch {
		case !doublestar.ValidatePattern(part):
			return glob{}, errors.New(`has a / in brackets or after a \; write it on its own`)
		case part == "..":
			g.up++
		case part != "" && part != ".":
			g.add(part)
		}
	}
	return g, nil
}

func (g *glob) add(part string) {
	if part == "**" {
		g.stars |= state(len(g.parts))
	}
	lower := strings.ToLower(part)
	for _, piece := range globSyntax.Split(lower, -1) {
		g.letters |= lettersOf(piece)
		if len(piece) > len(g.clue) {
			g.clue = piece
		}
	}
	g.parts = append(g.parts, globPart{part, lower})
}

// keys returns some of those that a path must have to match, as [name.keys] gives them.
func (g *glob) keys() []string {
	var keys []string
	for _, part := range g.parts {
		if !globSyntax.MatchString(part.lower) {
			keys = append(keys, part.lower)
		}
	}
	if len(g.parts) > 0 {
		pieces := globSyntax.Split(g.parts[len(g.parts)-1].lower, -1)
		if extension := path.Ext(pieces[len(pieces)-1]); extension != "" {
			keys = append(keys, "*"+extension)
		}
	}
	return keys
}

// allows reports whether the pattern matches a path, with each dot that starts a name spelled.
func (p pathPattern) allows(file name, cwds []name) bool {
	for i := range p {
		if p[i].matches(file, cwds, strictly) {
			return true
		}
	}
	return false
}

// manner is how a glob is matched.
type manner bool

const (
	strictly   manner = true  // a wildcard does not match a leading dot
	generously manner = false // it does, and case is ignored as it is by some file systems
)

// matches takes the session's directory in each of its spellings.
func (g *glob) matches(file name, cwds []name, how manner) bool {
	if !strings.Contains(file.lowerText, g.clue) {
		return false
	}
	if !g.relative {
		return g.matchesFrom(file, 0, how)
	}
	return slices.ContainsFunc(cwds, func(cwd name) bool {
		start := max(len(cwd.parts)-g.up, 0)
		return file.shares(cwd, start, how) && g.matchesFrom(file, start, how)
	})
}

func (g *glob) matchesFrom(file name, start int, how manner) bool {
	at := state(0).skipping(g.stars)
	for n := start; n < len(file.parts) && at != 0; n++ {
		var next states
		for i := range at.before(len(g.parts)) {
			switch {
			case !g.parts[i].matches(file.parts[n], file.lower[n], how):
			case g.stars.has(i):
				next |= state(i)
			default:
				next |= state(i + 1)
			}
		}
		at = next.skipping(g.stars)
	}
	return at.has(len(g.parts))
}

func (p globPart) matches(text, lower string, how manner) bool {
	if how == strictly && strings.HasPrefix(text, ".") && !strings.HasPrefix(p.text, ".") {
		return false
	}
	return p.text == "**" || doublestar.MatchUnvalidated(p.text, text) ||
		how == generously && doublestar.MatchUnvalidated(p.lower, lower)
}
