// Package escape keeps an agent's text from being more than text on a terminal.
package escape

import (
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// blanks are drawn as nothing, though Unicode does not list them as ignorable.
	blanks = "\u2800\ufffc\U00016fe4\U0001d159"
	keycap = '\u20e3'
)

// Needed reports whether a character could drive a terminal, reorder the text around it,
// hide in it or pass for a space. [Runes] spares a few of them in their proper places.
func Needed(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) ||
		strings.ContainsRune(blanks, r)
}

// Runes yields a text's characters, and whether each must be escaped where it stands.
func Runes(text string) iter.Seq2[rune, bool] {
	return func(yield func(rune, bool) bool) {
		// base is the character before, or that before a variation selector.
		var before, base rune
		for i, r := range text {
			needed := Needed(r)
			if needed {
				after, _ := utf8.DecodeRuneInString(text[i+utf8.RuneLen(r):])
				needed = !belongs(r, base, before, after)
			}
			if !yield(r, needed) {
				return
			}
			before = r
			if needed || !unicode.Is(unicode.Variation_Selector, r) {
				base = r
			}
		}
	}
}

// belongs reports whether an unseen character is one that emoji and scripts need in that
// place. Beside ASCII, where it could disguise a command, or in a run, it is not.
func belongs(r, base, before, after rune) bool {
	switch {
	case r == '\u200c' || r == '\u200d':
		return beyondASCII(base)
	case unicode.Is(unicode.Variation_Selector, r):
		return beyondASCII(before) || after == keycap
	case unicode.Is(unicode.Zs, r):
		return beyondASCII(before) && beyondASCII(after)
	}
	return false
}

func beyondASCII(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError && !Needed(r) }

// Text returns text as one line, with the characters that need it escaped.
func Text(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, Needed) {
		return text
	}
	var b strings.Builder
	for r, needed := range Runes(text) {
		if needed {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
