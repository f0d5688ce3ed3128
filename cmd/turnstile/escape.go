package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// needsEscape reports whether a character could drive a terminal, reorder the text
// around it or hide in it. The two joiners are spared: scripts and emoji need them.
func needsEscape(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return r != '\u200c' && r != '\u200d' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// escapeForTerminal returns text as one line, with the characters that need it escaped.
func escapeForTerminal(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, needsEscape) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if needsEscape(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// escapeJSONForTerminal returns the same JSON value with those characters escaped.
// Those below a space are escaped already, or are white space between tokens.
func escapeJSONForTerminal(data []byte) []byte {
	escaped := func(r rune) bool { return r > ' ' && needsEscape(r) }
	if utf8.Valid(data) && !bytes.ContainsFunc(data, escaped) {
		return data
	}
	var out []byte
	for _, r := range string(data) {
		if !escaped(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
