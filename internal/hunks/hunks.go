// Package hunks stores the changed lines of files that are too large to store whole.
//
// Its work grows no faster than its input, and equal inputs give equal results.
package hunks

import (
	"bytes"
	"encoding/json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// Type is that of an [Item].
const Type = "hunks"

// Item stands for a diff in a request's content.
type Item struct {
	Type     string `json:"type"`
	Path     string `json:"path"`
	OldLines int    `json:"oldLines"`
	NewLines int    `json:"newLines"`
	// Added and Removed count the whole change, and Omitted those of its lines that no hunk has.
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Hunks   []Hunk `json:"hunks"`
	Omitted int    `json:"omitted,omitempty"`
}

// Hunk is a run of lines, each of them a mark and then its text with its own ending.
type Hunk struct {
	// OldStart and NewStart count from 1.
	OldStart int      `json:"oldStart"`
	NewStart int      `json:"newStart"`
	Lines    []string `json:"lines"`
}

// The marks of a hunk's lines.
const (
	Kept    = ' '
	Removed = '-'
	Added   = '+'
)

// Shorten is a host's [fsm.Env.Shorten]. It returns the redacted content with an [Item] in
// place of each diff, or nothing if that cannot be made to fit.
func Shorten(content, redacted json.RawMessage) json.RawMessage {
	parts, ok := split(content, redacted)
	if !ok {
		return nil
	}
	var files []*file
	comparer := newComparer()
	room := fsm.MaxTextBytes - len("[")
	for i := range parts {
		p := &parts[i]
		if p.diff != nil {
			p.file = newFile(comparer, *p.diff, p.original)
			files = append(files, p.file)
		}
		room -= len(p.encode()) + len(",")
	}
	if room < 0 {
		return nil
	}
	room = shareRoom(files, room)
	addContext(files, room)

	var items [][]byte
	for _, p := range parts {
		items = append(items, p.encode())
	}
	return append(append([]byte("["), bytes.Join(items, []byte(","))...), ']')
}

// encode returns the part as it would be stored, with the lines that it has so far.
func (p part) encode() []byte {
	if p.file == nil {
		return []byte(p.other)
	}
	data, _ := plainjson.Marshal(p.file.item()) // Texts and numbers always have a JSON form.
	return data
}
