// Package escape keeps an agent's text from being more than text on a terminal.
package escape

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Needed reports whether a character could drive a terminal, reorder the text
// around it or hide in it. The two joiners are spared: scripts and emoji need them.
func Needed(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return r != '\u200c' && r != '\u200d' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Text returns text as one line, with the characters that need it escaped.
func Text(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, Needed) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if Needed(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
