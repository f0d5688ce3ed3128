package policy

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// invocation is a command on its way through the wrappers around it.
type invocation struct {
	text  string
	words []word
	// wrapped says that another command runs this one, and has shown its words as files.
	wrapped   bool
	redirects []*syntax.Redirect
}

func (v invocation) inner(words []word) invocation {
	return invocation{join(words), words, true, v.redirects}
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// call reads a simple command, and returns where the shell may be if it succeeds.
func (r *reader) call(node *syntax.CallExpr, redirects []*syntax.Redirect) directories {
	for _, assign := range node.Assigns {
		r.refuse(r.textOf(assign), assigns)
	}
	words := make([]word, len(node.Args))
	for i, arg := range node.Args {
		words[i] = readWord(arg)
	}
	before := r.dirs
	succeeded := r.run(invocation{text: r.textOf(node), words: words, redirects: redirects})
	after := r.dirs

	r.dirs = before
	r.children(node)
	r.dirs = after
	return succeeded
}

func (r *reader) run(v invocation) directories {
	if len(v.words) == 0 {
		return r.dirs
	}
	p := part{text: v.text, command: v.words, dirs: r.dirs}
	switch {
	case v.wrapped:
	case strings.Contains(v.words[0].text, "/"):
		p.files = v.words
	default:
		p.files = v.words[1:]
	}
	program := programName(v.words[0].text)
	wrapper, wraps := wrappers[program]
	switch {
	case v.words[0].isUnknown():
		r.add(p, "its program is not known before it runs")
	case wraps:
		r.unwrap(p, v, wrapper)
	case isShell(program):
		r.shell(p, v)
	case program == "find":
		r.find(p, v)
	default:
		return r.builtin(p, v.words[0].text, v.words[1:])
	}
	return r.dirs
}

// add takes the reason, if there is one, why no rule can allow the part.
func (r *reader) add(p part, obstacle string) {
	p.obstacle = obstacle
	r.parts = append(r.parts, p)
}

func (r *reader) runInner(v invocation, words []word) {
	if r.descend() {
		r.run(v.inner(words))
	}
	r.ascend()
}

func (r *reader) runScript(source string) {
	if r.descend() {
		r.script(source)
	}
	r.ascend()
}

func (r *reader) find(p part, v invocation) {
	v.redirects = nil // Or each action that is a shell would read the same input again.
	rest := v.words[1:]
	switch {
	case slices.ContainsFunc(rest, startsAction):
		r.add(p, "find runs other commands")
	case slices.ContainsFunc(rest, word.isUnknown):
		r.add(p, "a word that is not literal may make find run other commands")
	default:
		r.add(p, "")
	}
	for {
		start := slices.IndexFunc(rest, startsAction)
		if start < 0 {
			return
		}
		rest = rest[start+1:]
		end := slices.IndexFunc(rest, endsAction)
		if end < 0 {
			end = len(rest)
		}
		r.runInner(v, rest[:end])
		rest = rest[end:]
	}
}

func startsAction(w word) bool {
	return w.text == "-exec" || w.text == "-execdir" || w.text == "-ok" || w.text == "-okdir"
}

func endsAction(w word) bool { return w.text == ";" || w.text == "+" }
