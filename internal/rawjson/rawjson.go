// Package rawjson reads and edits JSON where it stands, as a proxy must: what it does not
// touch stays as it was spelt.
//
// It reads leniently, as agents write: a field of the wrong type is a missing field.
package rawjson

import (
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// Text returns a string that does not keep its whole line in memory.
func Text(value gjson.Result) string { return strings.Clone(value.Str) }

// Items returns the items of an array, and none for anything else.
func Items(value gjson.Result) []gjson.Result {
	if !value.IsArray() {
		return nil
	}
	return value.Array()
}

// First returns the first of some fields that is there and not null.
func First(object gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if value := object.Get(path); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

// With sets a field of an object to JSON.
func With(object, path, value string) string {
	changed, err := sjson.SetRaw(strings.TrimSpace(object), path, value)
	if err != nil {
		return object
	}
	return changed
}

// Without removes fields of an object, however often it repeats them.
func Without(object string, paths ...string) string {
	for _, path := range paths {
		for gjson.Get(object, path).Exists() {
			changed, err := sjson.Delete(object, path)
			if err != nil || changed == object {
				break
			}
			object = changed
		}
	}
	return object
}

// Encode returns the JSON of a value that holds nothing that could fail to encode.
func Encode[T any](value T) string {
	data, _ := plainjson.Marshal(value)
	return string(data)
}
