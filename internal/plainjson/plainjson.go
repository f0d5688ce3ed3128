// Package plainjson encodes JSON without the escapes that make it safe inside HTML:
// <, > and & are common in commands and diffs, and are kept as they came.
//
// It uses only the standard library, so that package fsm can use it too.
package plainjson

import (
	"bytes"
	"encoding/json"
)

// Marshal is [json.Marshal] without those escapes.
func Marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}
