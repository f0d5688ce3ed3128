package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/rawjson"
)

// maxWrapping is how many objects, arrays and strings may lie around a message.
const maxWrapping = 6

// wrapped is a message as a tool saved it.
type wrapped struct {
	raw string
	// labels are the words around it, of which one may be its direction.
	labels []label
}

// label is a field with a short value. The key that holds the message may be the
// direction too, so it counts as the value of a field named holderField.
type label struct{ field, word string }

const holderField = "{}"

// unwrap finds the messages in a value: the value itself, or else those under the
// one key that has any. It finds none in a header, or in a line of stderr.
func unwrap(value gjson.Result, around []label, depth int) ([]wrapped, error) {
	switch {
	case depth > maxWrapping:
		return nil, nil
	case value.Type == gjson.String && gjson.Valid(value.Str):
		return unwrap(gjson.Parse(value.Str), around, depth+1)
	case value.IsArray():
		return unwrapItems(value, around, depth)
	case !value.IsObject():
		return nil, nil
	}
	own := labelsOf(value, depth)
	labels := slices.Concat(around, own)
	if hasVersion(value) && (depth == 0 || isMessage(value, depth)) {
		return []wrapped{{asJSONRPC(value, nil), labels}}, nil
	}
	if isStderr(own) {
		return nil, nil
	}
	found, err := unwrapFields(value, labels, depth)
	if err == nil && len(found) == 0 && isMessage(value, depth) {
		return []wrapped{{asJSONRPC(value, own), labels}}, nil
	}
	return found, err
}

func unwrapItems(array gjson.Result, around []label, depth int) (found []wrapped, _ error) {
	var damaged bool
	for _, item := range array.Array() {
		more, err := unwrap(item, around, depth+1)
		if err != nil {
			return nil, err
		}
		damaged = damaged || len(more) == 0 && holdsFragment(item)
		found = append(found, more...)
	}
	if len(found) > 0 && damaged {
		return nil, errFragment
	}
	return found, nil
}

func unwrapFields(object gjson.Result, labels []label, depth int) (found []wrapped, _ error) {
	var holder string
	ownsBody := isMessage(object, depth)
	for key, value := range object.ForEach {
		if key.Str == "stderr" || ownsBody && isMessageField(key.Str) {
			continue
		}
		held := label{fieldAt(depth, holderField), key.Str}
		more, err := unwrap(value, append(slices.Clip(labels), held), depth+1)
		switch {
		case err != nil:
			return nil, err
		case len(found) == 0:
			found, holder = more, key.Str
		case len(more) > 0 && !slices.EqualFunc(found, more, sameMessage):
			return nil, fmt.Errorf("%w: both %.40q and %.40q hold a message; give each a line of its own", ErrMalformed, holder, key.Str)
		}
	}
	return found, nil
}

// sameMessage serves recorders that keep a message both as text and parsed.
func sameMessage(a, b wrapped) bool {
	return reflect.DeepEqual(gjson.Parse(a.raw).Value(), gjson.Parse(b.raw).Value())
}

// isMessage asks more of an object inside a line, where a "method" alone could be
// any setting of the recorder's.
func isMessage(object gjson.Result, depth int) bool {
	m := parseMessage(object.Raw)
	if m.Method != "" {
		return depth == 0 || m.Params.Exists() || m.ID.Exists() || hasVersion(object)
	}
	return m.ID.Exists() && (m.Result.Exists() || m.Error.Exists())
}

// hasVersion tells the field of JSON-RPC from a recorder's key of the same name.
func hasVersion(object gjson.Result) bool {
	version := object.Get("jsonrpc")
	return version.Exists() && !strings.HasPrefix(version.String(), "{")
}

func isMessageField(key string) bool {
	return slices.Contains([]string{"jsonrpc", "id", "method", "params", "result", "error"}, key)
}

func labelsOf(object gjson.Result, depth int) (labels []label) {
	const longest = 64
	for key, value := range object.ForEach {
		if value.Type != gjson.JSON && len(value.Raw) <= longest && !isMessageField(key.Str) {
			labels = append(labels, label{fieldAt(depth, key.Str), value.String()})
		}
	}
	return labels
}

// fieldAt keeps equal keys of nested wrappers apart.
func fieldAt(depth int, key string) string { return strings.Repeat(".", depth) + key }

func says(labels []label, word string) bool {
	return slices.ContainsFunc(labels, func(l label) bool { return strings.EqualFold(l.word, word) })
}

func isStderr(labels []label) bool { return says(labels, "stderr") }

// asJSONRPC restores a message whose fields a tool has spread among its own. There
// a reply may repeat its request's method, and have its body under "params".
func asJSONRPC(object gjson.Result, labels []label) string {
	m := parseMessage(object.Raw)
	answers := m.Result.Exists() || m.IsError()
	restored := envelope{Version: "2.0", ID: nonNull(m.ID)}
	switch {
	case m.Method == "":
		return object.Raw
	case says(labels, "notification"), says(labels, "request"):
		restored.Method, restored.Params = m.Method, nonNull(m.Params)
	case !says(labels, "response") && (!answers || m.Params.Exists()):
		return object.Raw
	case m.IsError():
		return errorReply(m.ID, m.Error)
	case !answers && m.Params.Get("code").Type == gjson.Number && m.Params.Get("message").Type == gjson.String:
		return errorReply(m.ID, m.Params)
	default:
		restored.Result = json.RawMessage(cmp.Or(m.Result.Raw, m.Params.Raw))
	}
	return rawjson.Encode(restored)
}

func errorReply(id, failure gjson.Result) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":%s}`, cmp.Or(id.Raw, "null"), failure.Raw)
}

func nonNull(value gjson.Result) json.RawMessage {
	if value.Type == gjson.Null {
		return nil
	}
	return json.RawMessage(value.Raw)
}

// holdsFragment reports whether a value without a message has keys of one, as when
// a recorder has cut it short or put it in its own words.
func holdsFragment(value gjson.Result) bool {
	if value.IsObject() && (isStderr(labelsOf(value, 0)) || value.Get("stderr").Exists()) {
		return false
	}
	keys := []string{"jsonrpc", "params", "sessionUpdate", "stopReason", "currentModeId", "configOptions", "toolCall", "optionId"}
	return slices.ContainsFunc(keys, func(key string) bool {
		return strings.Contains(value.Raw, `"`+key+`"`) || strings.Contains(value.Raw, `"`+key+`\"`)
	})
}

var errFragment = fmt.Errorf("%w: it holds only part of a message, or one that is not valid JSON; mend or remove it", ErrMalformed)
