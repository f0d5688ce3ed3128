package stdio

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// MaxLineBytes limits a line, without its newline.
const MaxLineBytes = 128 << 20

// readLine returns a line with its newline, which is valid until the next read.
// Of a line that is too long it returns only the start.
func readLine(r *bufio.Reader, limit int) (data []byte, tooLong bool, err error) {
	var chunks [][]byte
	size := 0
	for data, err = r.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull); data, err = r.ReadSlice('\n') {
		size += len(data)
		if size <= limit || len(chunks) == 0 {
			chunks = append(chunks, bytes.Clone(data))
		} else {
			chunks = slices.Delete(chunks, 1, len(chunks))
		}
	}
	switch tooLong = size+len(bytes.TrimSuffix(data, []byte("\n"))) > limit; {
	case len(chunks) == 0:
		return data, tooLong, err
	case tooLong:
		return chunks[0], true, err
	}
	return slices.Concat(append(chunks, data)...), false, err
}

// terminalEscape matches a string such as a window's title, a control sequence, or a
// shorter escape. No JSON holds one.
var terminalEscape = regexp.MustCompile(`\x1b(?:[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])`)

// AsRead returns the JSON that a peer may find in a line. Editors strip what a
// terminal or a text editor would not show.
func AsRead(line string) (string, bool) {
	if isJSON([]byte(line)) {
		return line, true
	}
	unseen := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) || r == '\uFEFF' }
	line = strings.TrimFunc(terminalEscape.ReplaceAllString(line, ""), unseen) + "\n"
	return line, isJSON([]byte(line))
}

// isJSON also takes a line that is nested more deeply than package json will go. A
// peer may well read it, so a request in it must not pass unrecorded.
func isJSON(data []byte) bool {
	if json.Valid(data) {
		return true
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	return err != nil && strings.Contains(err.Error(), "max depth")
}
