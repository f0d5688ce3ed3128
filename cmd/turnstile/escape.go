package main

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/turnstile/turnstile/internal/escape"
)

func escapeForTerminal(text string) string { return escape.Text(text) }

// escapeJSONForTerminal returns the same JSON value with the characters that need it escaped.
// Those below a space are escaped already, or are white space between tokens. Other spaces stay.
func escapeJSONForTerminal(data []byte) []byte {
	escaped := func(r rune) bool { return r > ' ' && escape.Needed(r) && !unicode.Is(unicode.Zs, r) }
	if utf8.Valid(data) && !bytes.ContainsFunc(data, escaped) {
		return data
	}
	var out []byte
	for r, needed := range escape.Runes(string(data)) {
		if !needed || !escaped(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
