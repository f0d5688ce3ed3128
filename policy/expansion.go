package policy

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const evaluates = "arithmetic on a variable can assign, or run code that is in its value"

var (
	// plainParameter is an expansion that only reads: a name, perhaps its length or all
	// its elements, and perhaps an operator with plain text. The parser and bash differ
	// on quotes in that text.
	plainParameter = regexp.MustCompile(
		`^\$\{#?(\w+|[@*#?$!-])(\[([@*]|\d+)\])?((:?[-+?]|[#%/^,])[\w\s$./*?:,%#+=@~^-]*)?\}$`)
	plainArithmetic = regexp.MustCompile(`^\$\(\([\d\s()*/%+-]*\)\)$`)
)

func (r *reader) parameter(node *syntax.ParamExp) {
	if node.Short && node.Index == nil {
		return
	}
	if text := r.textOf(node); !plainParameter.MatchString(text) {
		r.refuse(text, "this kind of expansion can assign, or run code")
	}
	r.nested(node)
}

func (r *reader) arithmetic(node *syntax.ArithmExp) {
	if text := r.textOf(node); !plainArithmetic.MatchString(text) {
		r.refuse(text, evaluates)
	}
	r.nested(node)
}

func (r *reader) substitution(node *syntax.CmdSubst) {
	text := r.textOf(node)
	switch {
	case node.TempFile || node.ReplyVar:
		r.refuse(text, "shells differ on this kind of substitution")
	case node.Backquotes && (strings.Count(text, "`") != 2 || strings.Contains(text, `\`) || strings.Contains(text, "<<")):
		r.refuse(text, "backquotes can end elsewhere than they seem to; use $( )")
	}
	r.subshell(node)
}
