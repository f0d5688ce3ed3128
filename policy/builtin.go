package policy

import (
	"regexp"
	"slices"
	"strings"
)

// builtin reads a command that wraps no other. A few of those built into the shell would
// undo what is known about the rest of the script. It returns where the shell may be
// if the command succeeds.
func (r *reader) builtin(p part, name string, args []word) directories {
	r.add(p, obstacleOf(name, args))
	switch name {
	case "cd", "chdir", "pushd", "popd":
		return r.move(name, args)
	case "eval":
		r.runScript(join(withoutOptions(args)))
	case "trap", "su":
		for _, arg := range args {
			r.runScript(arg.text)
		}
	}
	return r.dirs
}

// maxMoves limits the changes of directory that are followed in one command.
const maxMoves = 64

func (r *reader) move(name string, args []word) directories {
	r.moves++
	entered := r.dirs
	if target, ok := destination(name, args); ok && r.moves <= maxMoves {
		entered = r.place.enter(r.dirs, target)
	} else {
		entered.unsure = true
	}
	// With -P it follows links, and pushd -n stays where it is.
	entered.unsure = entered.unsure || slices.ContainsFunc(args, word.isOption)
	r.dirs = entered.or(r.dirs)
	return entered
}

func withoutOptions(args []word) []word {
	for len(args) > 0 && args[0].isOption() {
		args = args[1:]
	}
	return args
}

func destination(name string, args []word) (word, bool) {
	args = withoutOptions(args)
	if name == "popd" || len(args) != 1 || args[0].text == "-" || strings.HasPrefix(args[0].text, "+") {
		return word{}, false
	}
	return args[0], !args[0].isUnknown()
}

// obstacleOf returns why no rule can allow a command, if that is so.
func obstacleOf(name string, args []word) string {
	switch name {
	case "eval", "trap", "su", "compgen", "complete", "bind", "fc":
		return name + " runs text as a command"
	case "alias", "enable", "hash", "shopt", "setopt", "emulate":
		return name + " can change what other commands mean"
	case "declare", "export", "getopts", "let", "local", "mapfile", "readarray", "readonly", "typeset", "unset":
		return assigns
	case "set":
		if !spells(harmlessShellOptions, args) {
			return "these options can change what other commands mean"
		}
	case "read":
		if slices.ContainsFunc(args, readsHarm) {
			return assigns
		}
	case "printf":
		if len(args) > 0 && (args[0].isUnknown() || strings.HasPrefix(args[0].text, "-v")) {
			return assigns
		}
	case "jobs", "wait":
		if slices.ContainsFunc(args, word.isOption) || !allLiteral(args) {
			return "an option of " + name + " can assign, or run a command"
		}
	case "test", "[":
		if slices.ContainsFunc(args, mayTestVariable) {
			return "with -v, test runs code that is in a subscript"
		}
	}
	return ""
}

func readsHarm(arg word) bool {
	return arg.text != "-r" && !harmlessVariable(arg.text)
}

func mayTestVariable(arg word) bool { return arg.isUnknown() || arg.text == "-v" }

var (
	localName = regexp.MustCompile(`^([A-Z]|[a-z][a-z0-9_]*)$`)
	// Names in lower case that shells or common programs heed.
	heededName = regexp.MustCompile(`path$|_proxy$|^npm_|^(histchars|auto_resume)$`)
)

// harmlessVariable reports whether a loop or read may set a variable. Those that steer
// programs, such as PATH, are in upper case by custom.
func harmlessVariable(name string) bool {
	return localName.MatchString(name) && !heededName.MatchString(name)
}
