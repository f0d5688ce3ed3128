package policy

import (
	"path"
	"slices"
	"strings"
)

// name is a clean absolute path, ready to be matched. A Windows drive is its first part.
type name struct {
	parts     []string
	lower     []string
	lowerText string
	letters   letters
}

func newName(absolute string) name {
	text := path.Clean(absolute)
	n := name{lowerText: strings.ToLower(text)}
	n.letters = lettersOf(n.lowerText)
	if text == "/" {
		return n
	}
	n.parts = strings.Split(text[1:], "/")
	n.lower = n.parts
	if n.lowerText != text {
		n.lower = strings.Split(n.lowerText[1:], "/")
	}
	return n
}

// keys returns the parts in lower case, and the extension as in *.go.
func (n name) keys() []string {
	if extension := path.Ext(n.lowerText); extension != "" {
		return append(slices.Clip(n.lower), "*"+extension)
	}
	return n.lower
}

// shares reports whether n starts with the first count parts of dir.
func (n name) shares(dir name, count int, how manner) bool {
	if len(n.parts) < count {
		return false
	}
	if how == generously {
		return slices.Equal(n.lower[:count], dir.lower[:count])
	}
	return slices.Equal(n.parts[:count], dir.parts[:count])
}

// letters is roughly the set of a text's bytes. It rules out most patterns in one step.
type letters uint64

func lettersOf(text string) letters {
	var set letters
	for i := range len(text) {
		set |= 1 << (text[i] % 64)
	}
	return set
}

func (l letters) include(other letters) bool { return l&other == other }

// hasDrive reports whether a path starts like C:/ or C:\.
func hasDrive(file string) bool {
	if len(file) < 3 || file[1] != ':' || file[2] != '/' && file[2] != '\\' {
		return false
	}
	return 'a' <= file[0] && file[0] <= 'z' || 'A' <= file[0] && file[0] <= 'Z'
}

// rootDrive turns c:/x into /C:/x, which the package path takes as absolute.
func rootDrive(file string) string {
	return "/" + strings.ToUpper(file[:1]) + file[1:]
}
