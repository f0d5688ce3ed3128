package hunks

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

// leastItemBytes is below the size of any [Item].
const leastItemBytes = 80

// part is an item of content: a diff, or another one as JSON.
type part struct {
	other string
	// diff is redacted, and original is not.
	diff     *diff
	original diff
	file     *file
}

// diff holds the fields of a diff as JSON, so that none is decoded before it is needed.
type diff struct{ path, oldText, newText string }

// split returns the items of redacted content, unless they are too large even without the
// lines of its diffs.
func split(content, redacted json.RawMessage) ([]part, bool) {
	var parts []part
	room := fsm.MaxTextBytes
	list := gjson.ParseBytes(redacted)
	if !list.IsArray() {
		return nil, false
	}
	for _, item := range list.ForEach {
		if d, ok := readDiff(item); ok {
			parts = append(parts, part{diff: &d, original: d})
			room -= leastItemBytes
		} else {
			parts = append(parts, part{other: strings.ToValidUTF8(item.Raw, "\uFFFD")})
			room -= len(item.Raw)
		}
		if room < 0 {
			return nil, false
		}
	}
	if string(content) == string(redacted) {
		return parts, true
	}
	// Redaction rewrites texts, and leaves each item in its place.
	for index, item := range gjson.ParseBytes(content).ForEach {
		if i := int(index.Int()); i < len(parts) {
			parts[i].original, _ = readDiff(item)
		}
	}
	return parts, true
}

// readDiff goes by exact keys and takes the last of two, as a redactor and a browser do.
// A diff that lists its changes says more than its texts would.
func readDiff(item gjson.Result) (diff, bool) {
	var kind, path, oldText, newText, changes gjson.Result
	for key, value := range item.ForEach {
		switch key.Str {
		case "type":
			kind = value
		case "path":
			path = value
		case "oldText":
			oldText = value
		case "newText":
			newText = value
		case "changes":
			changes = value
		}
	}
	typed := path.Type == gjson.String && newText.Type == gjson.String && (oldText.Type == gjson.String || oldText.Type == gjson.Null)
	return diff{path.Raw, oldText.Raw, newText.Raw}, kind.Str == "diff" && typed && !changes.Exists()
}

// decode returns valid UTF-8.
func decode(field string) (text string) {
	_ = json.Unmarshal([]byte(field), &text) // A field that is missing is empty.
	return text
}
