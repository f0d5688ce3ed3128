package fsm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Fingerprints and digests are stored, so the canonical form may never change.
func FuzzCanonicalAgreesWithDecoding(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `{`, `[]`, `{}`, `[[],{},""]`, ` { "b" : 1.0, "a" : [ 1e3, {"d":null,"c":"x,:]}"} ] } `,
		`{"a":1,"\u0061":2,"b":"","c":{"e":0}}`, `{"":0,"\"\\":"\\","é\n":"\u00e9"}`, `{"x":{"\ud800":1,"\ud801":2},"a":0}`,
		"{\"b\xff\":1,\"a\":2}", strings.Repeat(`{"b":1,"a":[`, maxDepth) + strings.Repeat(`]}`, maxDepth),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		for _, drop := range []dropper{nil, isEmpty} {
			if got, want := canonical(value, drop), byDecoding(value, drop, 0); !bytes.Equal(got, want) {
				t.Errorf("%s\n got %s\nwant %s", value, got, want)
			}
		}
	})
}

// byDecoding defines the canonical form by way of package json, which is slow.
func byDecoding(value json.RawMessage, drop dropper, depth int) []byte {
	if depth == 0 {
		value = compact(value)
	}
	var pieces [][]byte
	var items []json.RawMessage
	var members map[string]json.RawMessage
	switch {
	case len(value) == 0 || depth > maxDepth:
	case value[0] == '[' && json.Unmarshal(value, &items) == nil:
		for _, item := range items {
			pieces = append(pieces, byDecoding(item, drop, depth+1))
		}
		return fmt.Appendf(nil, "[%s]", bytes.Join(pieces, []byte(",")))
	case value[0] == '{' && json.Unmarshal(value, &members) == nil:
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if strings.Contains(key, replacement) {
				return value // Decoding may have made two keys one.
			}
			if member := byDecoding(members[key], drop, depth+1); drop == nil || !drop(depth, key, member) {
				pieces = append(pieces, fmt.Appendf(nil, "%q:%s", key, member))
			}
		}
		return fmt.Appendf(nil, "{%s}", bytes.Join(pieces, []byte(",")))
	}
	return value
}
