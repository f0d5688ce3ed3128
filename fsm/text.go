package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// Redactor rewrites a text before it is stored. The field is "title",
// "description", "option", "path", "reason", "activity" or "thought", or the place
// of a string inside a request's JSON, such as "input.env.TOKEN" or
// "content.newText". Grants and rules see the request as it was.
type Redactor func(field, text string) string

const (
	replacement  = "\uFFFD"
	previewBytes = 16 << 10
	// maxDepth bounds the nesting of stored JSON, well below what parsers accept.
	maxDepth = 64
)

// preview stands in for JSON that is too large or too deep to store.
type preview struct {
	Truncated bool   `json:"truncated"`
	Bytes     int    `json:"bytes"`
	SHA256    string `json:"sha256"`
	Preview   string `json:"preview"`
}

func (r Redactor) text(field, text string, limit int) string {
	if r != nil && text != "" {
		text = r(field, text)
	}
	return clip(text, limit)
}

func (r Redactor) paths(paths []string) []string {
	var kept []string
	room := MaxTextBytes
	for i, path := range paths {
		path = r.text("path", path, MaxPathBytes)
		room -= storedSize(path) + len(`"",`)
		if room < 0 {
			return append(kept, fmt.Sprintf("… [truncated: %d more paths]", len(paths)-i))
		}
		kept = append(kept, path)
	}
	return kept
}

// json takes valid JSON and returns it compact and redacted, or nothing for null.
func (r Redactor) json(field string, value json.RawMessage) json.RawMessage {
	value = compact(value)
	if len(value) == 0 || string(value) == "null" {
		return nil
	}
	if r != nil {
		value = r.strings(field, value, 0)
	}
	return value
}

func fits(value json.RawMessage) bool { return len(value) <= MaxTextBytes && !tooDeep(value) }

// wholeOrPreview returns redacted JSON as it is stored.
func wholeOrPreview(value json.RawMessage) json.RawMessage {
	if value == nil {
		return nil
	}
	if fits(value) {
		return bytes.ToValidUTF8(value, []byte(replacement))
	}
	value, _ = plainjson.Marshal(preview{
		Truncated: true, Bytes: len(value), SHA256: fmt.Sprintf("%x", sha256.Sum256(value)),
		Preview: head(string(value[:min(len(value), previewBytes+utf8.UTFMax)]), previewBytes),
	})
	return value
}

// strings redacts every string value in compact JSON. What lies too deep is
// redacted as one text.
func (r Redactor) strings(field string, value json.RawMessage, depth int) json.RawMessage {
	var text string
	var items []json.RawMessage
	var members map[string]json.RawMessage
	switch {
	case depth > maxDepth:
		value, _ = plainjson.Marshal(r(field, string(value)))
	case value[0] == '"' && json.Unmarshal(value, &text) == nil:
		value, _ = plainjson.Marshal(r(field, text))
	case value[0] == '[' && json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			items[i] = r.strings(field, item, depth+1)
		}
		value, _ = plainjson.Marshal(items)
	case value[0] == '{' && json.Unmarshal(value, &members) == nil:
		for key, member := range members {
			members[key] = r.strings(field+"."+key, member, depth+1)
		}
		value, _ = plainjson.Marshal(members)
	}
	return value
}

// clip returns valid UTF-8 within a limit. A longer text ends in a mark with
// its size and hash.
func clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, replacement)
	if len(text) <= limit {
		return text
	}
	mark := fmt.Sprintf("… [truncated: %d bytes, sha256 %x]", len(text), sha256.Sum256([]byte(text)))
	return head(text, limit-len(mark)) + mark
}

// abridge returns the start of a name, in a few stored bytes.
func abridge(name string) string {
	const most = 48
	if storedSize(name) <= most {
		return name
	}
	for name = head(name, most); storedSize(name) > most-len("…"); {
		name = head(name, len(name)-1)
	}
	return name + "…"
}

// storedSize is at least the size of texts inside JSON strings, where a control
// character takes six bytes.
func storedSize(texts ...string) (size int) {
	for _, text := range texts {
		size += len(text)
		for _, r := range text {
			switch {
			case r == '"' || r == '\\':
				size++
			case r < ' ' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
				size += len(`u0000`)
			}
		}
	}
	return size
}

// head returns at most n bytes of text, and never half a character.
func head(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}

func tooDeep(value []byte) bool {
	depth, inString := 0, false
	for i := 0; i < len(value) && depth <= maxDepth; i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxDepth
}

// isEmpty drops a command's own empty fields.
func isEmpty(depth int, _ string, value []byte) bool {
	return depth == 0 && slices.Contains([]string{`""`, "0", "false", "null"}, string(value))
}

func isNull(_ int, _ string, value []byte) bool { return string(value) == "null" }

func compact(value json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	if len(value) == 0 || json.Compact(&out, value) != nil {
		return nil
	}
	return out.Bytes()
}
