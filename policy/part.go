package policy

import (
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// part is a piece of a call that is judged on its own: a command, a redirection, a path
// of the request, or something that keeps a script from being allowed.
type part struct {
	text string
	// command is a program and its arguments.
	command []word
	// files are the words that may be paths, from any of dirs.
	files []word
	dirs  directories
	// access is what a redirection does to its file: edit or read.
	access fsm.ToolKind
	// exempt says why the part needs no allow of its own, and obstacle why it can get none.
	exempt   string
	obstacle string
}

// hidesFiles reports whether the part may name other files than it seems to.
func (p *part) hidesFiles() bool {
	return len(p.files) > 0 && (p.dirs.unsure || !allLiteral(p.files))
}

// mayBeScript reports whether a command is one word with a space in it. Codex drops the
// "bash -lc" before a script, and leaves it quoted if the quoting is mixed.
func (p *part) mayBeScript() bool {
	return len(p.command) == 1 && strings.ContainsAny(p.command[0].text, " \t\n")
}

// pathsIn returns an argument, and what may be a path inside it, as in --file=x, -fx,
// @x and HEAD:x.
func pathsIn(argument string) []string {
	paths := []string{argument}
	for _, mark := range []string{"=", "@", ":"} {
		if _, value, _ := strings.Cut(argument, mark); value != "" && !strings.HasPrefix(value, "//") {
			paths = append(paths, value)
		}
	}
	if len(argument) > 2 && argument[0] == '-' && argument[1] != '-' && strings.ContainsAny(argument, "./") {
		paths = append(paths, argument[2:])
	}
	return paths
}
