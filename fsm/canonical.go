package fsm

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// dropper names the members of objects that are left out.
type dropper func(depth int, key string, value []byte) bool

// canonical returns valid JSON without white space, with sorted keys, and without
// the members that drop names. Strings and numbers keep their spelling, since
// decoding them could make different ones equal.
func canonical(value json.RawMessage, drop dropper) []byte {
	value = compact(value)
	return appendCanonical(make([]byte, 0, len(value)), value, drop, 0)
}

// appendCanonical takes JSON that is valid and compact.
func appendCanonical(out, value []byte, drop dropper, depth int) []byte {
	switch {
	case len(value) == 0 || depth > maxDepth:
	case value[0] == '[':
		out = append(out, '[')
		for item := range parts(value) {
			out = append(appendCanonical(out, item, drop, depth+1), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case value[0] == '{':
		members := sortedMembers(value)
		if slices.ContainsFunc(members, func(m member) bool { return strings.Contains(m.key, replacement) }) {
			break // Decoding may have made two keys one.
		}
		out = append(out, '{')
		for _, m := range members {
			before := len(out)
			out = append(strconv.AppendQuote(out, m.key), ':')
			start := len(out)
			out = appendCanonical(out, m.value, drop, depth+1)
			if drop != nil && drop(depth, m.key, out[start:]) {
				out = out[:before]
			} else {
				out = append(out, ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	return append(out, value...)
}

type member struct {
	key   string
	value []byte
}

// sortedMembers keeps the last of the members that share a key, as parsers do.
func sortedMembers(object []byte) []member {
	members := make([]member, 0, 8)
	var key []byte
	for part := range parts(object) {
		if key == nil {
			key = part
		} else {
			members, key = append(members, member{unquote(key), part}), nil
		}
	}
	slices.Reverse(members)
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	return slices.CompactFunc(members, func(a, b member) bool { return a.key == b.key })
}

func unquote(quoted []byte) string {
	if utf8.Valid(quoted) && bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // It is valid.
	return text
}

// parts yields the items of a compact array, or an object's keys and values in turn.
func parts(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		start, depth, inString := 1, 0, false
		for i := 1; i < len(value); i++ {
			switch c := value[i]; {
			case c == '\\':
				i++
			case c == '"':
				inString = !inString
			case inString:
			case depth == 0 && (c == ',' || c == ':' || i == len(value)-1):
				if i > start && !yield(value[start:i]) {
					return
				}
				start = i + 1
			case c == '{' || c == '[':
				depth++
			case c == '}' || c == ']':
				depth--
			}
		}
	}
}
