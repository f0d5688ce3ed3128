package fsm

import (
	"encoding/json"
	"regexp"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// conceal returns a name or a reason as it is stored. Only the policy redacts it: a host's
// own [Redactor] was not written with such texts in mind.
func (d *decision) conceal(text string) string {
	return d.mandate().Redact.text("", text, MaxNameBytes)
}

// jsonScalar finds each string, key and number of JSON.
var jsonScalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*`)

// concealKeys takes valid JSON, and has the policy redact what a [Redactor] is not given
// of it: its keys and numbers.
func (d *decision) concealKeys(value json.RawMessage) json.RawMessage {
	redact := d.mandate().Redact
	if redact == nil || redact("", string(value)) == string(value) {
		return value
	}
	return jsonScalar.ReplaceAllFunc(compact(value), func(token []byte) []byte {
		text, after := string(token), ""
		switch token[len(token)-1] {
		case '"':
			return token
		case ':':
			_ = json.Unmarshal(token[:len(token)-1], &text) // It is a string of valid JSON.
			after = ":"
		}
		hidden := redact("", text)
		if hidden == text {
			return token
		}
		quoted, _ := plainjson.Marshal(hidden) // A text always has a JSON form.
		return append(quoted, after...)
	})
}
