package policy

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/turnstile/turnstile/fsm"
)

var (
	descriptor     = regexp.MustCompile(`^(\d+-?|-)$`)
	plainDelimiter = regexp.MustCompile(`^(\\?\w[\w-]*|'\w[\w -]*'|"\w[\w -]*")$`)
)

func (r *reader) redirect(node *syntax.Redirect) {
	text := r.between(node.Pos(), node.Word.End())
	if r.namesVariable(node) {
		r.refuse(text, assigns)
	}
	target := readWord(node.Word)
	switch node.Op {
	case syntax.WordHdoc:
	case syntax.Hdoc, syntax.DashHdoc:
		r.checkHereDocument(text, node)
	case syntax.RdrIn:
		r.open(text, target, fsm.KindRead)
	case syntax.DplIn, syntax.DplOut:
		if !target.isLiteral() || !descriptor.MatchString(target.text) {
			// Bash expands the name after >& a second time.
			target.form = max(target.form, formWhenReread(target.text))
			r.open(text, target, fsm.KindEdit)
		}
	default:
		if !isProcess(node.Word) {
			r.open(text, target, fsm.KindEdit)
		}
	}
	r.children(node)
}

// namesVariable finds {name}>file. The parser takes {name[$i]} for an argument instead.
func (r *reader) namesVariable(node *syntax.Redirect) bool {
	return node.N != nil && strings.HasPrefix(node.N.Value, "{") ||
		strings.HasSuffix(r.between(syntax.Pos{}, node.OpPos), "]}")
}

// formWhenReread is that of a word whose text is expanded once more.
func formWhenReread(text string) form {
	if strings.ContainsAny(text, "$`\\'\"*?[{~<>(") || strings.HasSuffix(text, "-") {
		return unknown
	}
	return literal
}

func isProcess(node *syntax.Word) bool {
	if len(node.Parts) != 1 {
		return false
	}
	_, ok := node.Parts[0].(*syntax.ProcSubst)
	return ok
}

func (r *reader) open(text string, file word, access fsm.ToolKind) {
	if file == (word{"/dev/null", literal}) {
		return
	}
	p := part{text: text, files: []word{file}, dirs: r.dirs, access: access}
	switch {
	case file.isUnknown():
		p.obstacle = "its file is not known before it runs"
	case strings.HasPrefix(file.text, "/dev/tcp/") || strings.HasPrefix(file.text, "/dev/udp/"):
		p.obstacle = "it opens a connection"
	case access == fsm.KindRead:
		p.exempt = "it only reads"
	}
	r.parts = append(r.parts, p)
}

// checkHereDocument refuses one that bash may end on another line than the parser does.
func (r *reader) checkHereDocument(text string, node *syntax.Redirect) {
	spelled := r.textOf(node.Word)
	if !plainDelimiter.MatchString(spelled) {
		r.refuse(text, "the delimiter is not a plain word")
		return
	}
	if node.Hdoc == nil {
		return
	}
	delimiter := readWord(node.Word).text
	body := r.textOf(node.Hdoc)
	if delimiter == spelled && strings.Contains(body, "\\\n") {
		r.refuse(text, "a line of the here-document is continued")
	}
	ended := false
	for line := range strings.Lines(body) {
		line = strings.TrimLeft(line, "\t")
		if ended || strings.HasPrefix(line, delimiter) && strings.Contains(line, ")") {
			r.refuse(text, "the here-document may end before it seems to")
			return
		}
		ended = line == delimiter+"\n"
	}
}

// inputOf returns the texts that here-documents and here-strings feed to a command.
func inputOf(redirects []*syntax.Redirect) []string {
	var texts []string
	for _, node := range redirects {
		if node.Op == syntax.WordHdoc {
			texts = append(texts, readWord(node.Word).text)
		}
		if node.Hdoc != nil {
			texts = append(texts, bodyOf(node.Hdoc))
		}
	}
	return texts
}

func bodyOf(document *syntax.Word) string {
	var body strings.Builder
	for _, part := range document.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			body.WriteString(lit.Value)
		} else {
			body.WriteString(expansion)
		}
	}
	return body.String()
}
