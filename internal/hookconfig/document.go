package hookconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/turnstile/turnstile/internal/plainjson"
)

const byteOrderMark = "\uFEFF"

// document is a JSON object with its white space, and the style for what is added to it.
type document struct {
	value                 hujson.Value
	root                  *hujson.Object
	mark, newline, indent string
}

// parse takes an empty file for an empty object. It refuses comments and trailing commas,
// as the agents do.
func parse(text []byte) (*document, error) {
	doc := &document{newline: "\n", indent: "  "}
	if rest, marked := bytes.CutPrefix(text, []byte(byteOrderMark)); marked {
		text, doc.mark = rest, byteOrderMark
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not UTF-8; save it in that encoding")
	}
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("it is not JSON: line %d: %w", line, err)
	}
	doc.value, err = hujson.Parse(text)
	if err != nil {
		return nil, err
	}
	root, ok := doc.value.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it is not a JSON object")
	}
	doc.root = root
	if bytes.Contains(text, []byte("\r\n")) {
		doc.newline = "\r\n"
	}
	if len(root.Members) > 0 {
		before := string(root.Members[0].Name.BeforeExtra)
		if end := strings.LastIndexByte(before, '\n'); end >= 0 {
			doc.indent = before[end+1:]
		}
	}
	return doc, nil
}

func (doc *document) text() []byte { return append([]byte(doc.mark), doc.value.Pack()...) }

func (doc *document) line(depth int) hujson.Extra {
	return hujson.Extra(doc.newline + strings.Repeat(doc.indent, depth))
}

// encode takes only texts and numbers, which always have a JSON form.
func (doc *document) encode(value any, depth int) hujson.ValueTrimmed {
	compact, _ := plainjson.Marshal(value)
	var indented bytes.Buffer
	_ = json.Indent(&indented, compact, strings.Repeat(doc.indent, depth), doc.indent)
	parsed, _ := hujson.Parse(bytes.ReplaceAll(indented.Bytes(), []byte("\n"), []byte(doc.newline)))
	return parsed.Value
}

func (doc *document) addMember(object *hujson.Object, name string, value hujson.ValueTrimmed, depth int) {
	if len(object.Members) == 0 {
		object.AfterExtra = doc.line(depth - 1)
	}
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: doc.line(depth), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value},
	})
}

func (doc *document) addElement(array *hujson.Array, value hujson.ValueTrimmed, depth int) {
	if len(array.Elements) == 0 {
		array.AfterExtra = doc.line(depth - 1)
	}
	array.Elements = append(array.Elements, hujson.Value{BeforeExtra: doc.line(depth), Value: value})
}

// untouched is how many items are said to be left where none was removed.
const untouched = -1

func removeElements(array *hujson.Array, drop func(hujson.Value) bool) (left int) {
	if !slices.ContainsFunc(array.Elements, drop) {
		return untouched
	}
	array.Elements = slices.DeleteFunc(array.Elements, drop)
	if n := len(array.Elements); n > 0 {
		array.Elements[n-1].AfterExtra = nil // It would stand for a trailing comma.
	}
	return len(array.Elements)
}

func removeMembers(object *hujson.Object, drop func(hujson.Value) bool) (left int) {
	dropMember := func(m hujson.ObjectMember) bool { return drop(m.Value) }
	if !slices.ContainsFunc(object.Members, dropMember) {
		return untouched
	}
	object.Members = slices.DeleteFunc(object.Members, dropMember)
	if n := len(object.Members); n > 0 {
		object.Members[n-1].Value.AfterExtra = nil
	} else {
		object.AfterExtra = nil
	}
	return len(object.Members)
}
