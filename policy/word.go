package policy

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// word is a word of a command, without its quotes.
type word struct {
	text string
	form form
}

// form is how much of a word is known before it runs.
type form int

const (
	literal form = iota
	tilde        // all but a home directory
	unknown      // it may become any words, or none
)

const (
	// expansion stands in a word's text for what the shell will put there. It is still
	// an expansion if the word is then read as a script.
	expansion = "${_}"
	// pipeName is like the name that a process substitution becomes.
	pipeName = "/dev/fd/63"
	// quotedByte stands for a byte that has no special meaning.
	quotedByte = "\x00"
)

var (
	globOrBraces = regexp.MustCompile(`(?s)[*?]|\[.*\]|\{.*(,|\.\.).*\}`)
	homePrefix   = regexp.MustCompile(`(?s)^~|=(.*:)?~`)
)

func (w word) isLiteral() bool { return w.form == literal }
func (w word) isUnknown() bool { return w.form == unknown }
func (w word) isOption() bool  { return len(w.text) > 1 && w.text[0] == '-' }

// literalPrefix returns the words before the first one that is not literal.
func literalPrefix(words []word) []word {
	for i, w := range words {
		if !w.isLiteral() {
			return words[:i]
		}
	}
	return words
}

func allLiteral(words []word) bool { return len(literalPrefix(words)) == len(words) }

func readWord(node *syntax.Word) word {
	s := spell(node)
	switch {
	case s.expands || strings.ContainsAny(s.bare, "*?[{") && globOrBraces.MatchString(s.bare):
		return word{s.text, unknown}
	case strings.Contains(s.bare, "~") && homePrefix.MatchString(s.bare):
		return word{s.text, tilde}
	}
	return word{s.text, literal}
}

// spelling is a word's text, and which of its bytes were quoted.
type spelling struct {
	text string
	// bare is as long as text, with a quotedByte for each byte that was quoted.
	bare    string
	expands bool
}

func spell(node *syntax.Word) spelling {
	if lit, ok := soleLit(node); ok && !strings.Contains(lit, `\`) {
		return spelling{text: lit, bare: lit}
	}
	var s speller
	for _, part := range node.Parts {
		s.add(part)
	}
	return spelling{s.text.String(), s.bare.String(), s.expands}
}

func soleLit(node *syntax.Word) (string, bool) {
	if len(node.Parts) != 1 {
		return "", false
	}
	lit, ok := node.Parts[0].(*syntax.Lit)
	if !ok {
		return "", false
	}
	return lit.Value, true
}

// speller removes quotes. The package expand does too, but it forgets what was quoted,
// and looks up home directories.
type speller struct {
	text, bare strings.Builder
	expands    bool
}

var doubleQuoteEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`")

func (s *speller) add(part syntax.WordPart) {
	switch part := part.(type) {
	case *syntax.Lit:
		s.addUnquoted(part.Value)
	case *syntax.SglQuoted:
		if part.Dollar {
			s.addEscapes(part.Value)
		} else {
			s.addQuoted(part.Value)
		}
	case *syntax.DblQuoted:
		for _, inner := range part.Parts {
			if lit, ok := inner.(*syntax.Lit); ok {
				s.addQuoted(doubleQuoteEscapes.Replace(lit.Value))
			} else {
				s.addExpansion()
			}
		}
	case *syntax.ProcSubst:
		s.addQuoted(pipeName)
	default:
		s.addExpansion()
	}
}

func (s *speller) addUnquoted(text string) {
	for text != "" {
		plain, rest, escaped := strings.Cut(text, `\`)
		s.text.WriteString(plain)
		s.bare.WriteString(plain)
		if rest == "" {
			// Shells differ on a backslash that ends the script.
			s.expands = s.expands || escaped
			return
		}
		s.addQuoted(rest[:1])
		text = rest[1:]
	}
}

// addEscapes adds the inside of $'...', as far as its escapes mean the same in Go and
// in every locale.
func (s *speller) addEscapes(text string) {
	for {
		plain, _, escaped := strings.Cut(text, `\`)
		s.addQuoted(plain)
		if !escaped {
			return
		}
		r, _, rest, err := strconv.UnquoteChar(text[len(plain):], '\'')
		if err != nil || r == 0 || r >= utf8.RuneSelf {
			s.addExpansion()
			return
		}
		s.addQuoted(string(r))
		text = rest
	}
}

func (s *speller) addQuoted(text string) {
	s.text.WriteString(text)
	s.bare.WriteString(strings.Repeat(quotedByte, len(text)))
}

func (s *speller) addExpansion() {
	s.addQuoted(expansion)
	s.expands = true
}
