package listing

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnstile/turnstile/eventlog"
)

// Each word of a search is looked for in every row, so both have a limit.
const (
	maxSearchBytes = 1024
	maxSearchWords = 16
)

// border stands between two texts. It is in no folded word, since it is not UTF-8.
const border = 0xff

// Search is some words that must all be found, in any case. It reuses its memory for
// each row, so it is not safe for concurrent use. The zero Search matches everything.
type Search struct {
	words []word
	// texts and labels are those of the row at hand, folded, between borders.
	texts, labels []byte
}

// word is what is looked for in a row's texts, or else in its labels.
type word struct{ inTexts, inLabels []byte }

// ParseSearch splits a text at white space.
func ParseSearch(text string) (*Search, error) {
	if len(text) > maxSearchBytes {
		return nil, fmt.Errorf("%w: the search has %d bytes; the limit is %d", eventlog.ErrInvalid, len(text), maxSearchBytes)
	}
	search := &Search{}
	for field := range strings.FieldsSeq(text) {
		folded := appendFolded(nil, field)
		search.words = append(search.words, word{folded, asLabel(folded)})
	}
	if len(search.words) > maxSearchWords {
		return nil, fmt.Errorf("%w: the search has %d words; the limit is %d", eventlog.ErrInvalid, len(search.words), maxSearchWords)
	}
	return search, nil
}

// asLabel makes the key and the value of a word such as team=red match only whole ones.
func asLabel(folded []byte) []byte {
	key, value, isLabel := bytes.Cut(folded, []byte("="))
	var pattern []byte
	if isLabel && len(key) > 0 {
		pattern = append(pattern, border)
	}
	pattern = append(pattern, folded...)
	if len(value) > 0 {
		pattern = append(pattern, border)
	}
	return pattern
}

// Matches reports whether each word is part of one of some texts, or of a label. A word
// with = names a whole label, or with one side left empty its whole key or value.
func (s *Search) Matches(labels map[string]string, texts ...string) bool {
	if len(s.words) == 0 {
		return true
	}
	s.take(labels, texts)
	for _, word := range s.words {
		if !bytes.Contains(s.texts, word.inTexts) && !bytes.Contains(s.labels, word.inLabels) {
			return false
		}
	}
	return true
}

func (s *Search) take(labels map[string]string, texts []string) {
	s.texts = s.texts[:0]
	for _, text := range texts {
		s.texts = append(appendFolded(s.texts, text), border)
	}
	s.labels = append(s.labels[:0], border)
	for key, value := range labels {
		s.labels = append(appendFolded(s.labels, key), '=')
		s.labels = append(appendFolded(s.labels, value), border)
	}
}

// appendFolded goes by way of the upper case, since a letter may have two lower ones.
func appendFolded(folded []byte, text string) []byte {
	for _, r := range text {
		switch {
		case r >= utf8.RuneSelf:
			folded = utf8.AppendRune(folded, unicode.ToLower(unicode.ToUpper(r)))
		case 'A' <= r && r <= 'Z':
			folded = append(folded, byte(r)+'a'-'A')
		default:
			folded = append(folded, byte(r))
		}
	}
	return folded
}
