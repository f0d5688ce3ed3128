package policy

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/turnstile/turnstile/fsm"
)

// field is a value of the file, under the name and line that an error about it gives.
type field struct {
	name  string
	line  int
	value *yaml.Node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// members returns the fields of a mapping. If names are given, it may have no others.
func (f field) members(names ...string) ([]field, error) {
	if f.value.Kind != yaml.MappingNode {
		return nil, invalid(f.line, `%s must be a mapping; write lines of "key: value"`, f.name)
	}
	var members []field
	lines := map[string]int{}
	for pair := range slices.Chunk(f.value.Content, 2) {
		key := pair[0]
		switch {
		case key.Kind != yaml.ScalarNode || key.Value == "":
			return nil, invalid(key.Line, "a key of %s is not a word; put a name before the colon", f.name)
		case names != nil && !slices.Contains(names, key.Value):
			return nil, invalid(key.Line, "%.80q is not a field of %s; choose from %s", key.Value, f.name, strings.Join(names, ", "))
		case lines[key.Value] != 0:
			return nil, invalid(key.Line, "%.80q is already on line %d; keep one of the two", key.Value, lines[key.Value])
		}
		lines[key.Value] = key.Line
		members = append(members, field{key.Value, key.Line, pair[1]})
	}
	return members, nil
}

// entries returns those of a list. A field without a value has none.
func (f field) entries() ([]field, error) {
	if f.value.Kind != yaml.SequenceNode && !isNull(f.value) {
		return nil, invalid(f.line, "%s must be a list; put its entries in [ ]", f.name)
	}
	var entries []field
	for _, node := range f.value.Content {
		entries = append(entries, field{"an entry of " + f.name, node.Line, node})
	}
	return entries, nil
}

// text returns a scalar as it is written, so that the command true is no boolean.
func (f field) text() (string, error) {
	switch {
	case f.value.Kind != yaml.ScalarNode || f.value.Style&yaml.TaggedStyle != 0 && f.value.Tag != "!!str":
		return "", invalid(f.line, "%.80s must be text; put it in single quotes", f.name)
	case isNull(f.value):
		return "", invalid(f.line, "%.80s has no value; give it one, or remove it", f.name)
	case len(f.value.Value) > fsm.MaxNameBytes:
		return "", tooLarge(f.line, "%.80s has %d bytes; shorten it to %d", f.name, len(f.value.Value), fsm.MaxNameBytes)
	}
	return f.value.Value, nil
}

func (f field) boolean() (bool, error) {
	var value bool
	if isNull(f.value) || f.value.Decode(&value) != nil {
		return false, invalid(f.line, "%s must be true or false, without quotes", f.name)
	}
	return value, nil
}

func (f field) count(most int) (int, error) {
	value, err := strconv.Atoi(f.value.Value)
	if err != nil || value < 1 || value > most {
		return 0, invalid(f.line, "%s must be a whole number from 1 to %d", f.name, most)
	}
	return value, nil
}

// parseText reads a field's text with a function whose error need not know of lines.
func parseText[T any](f field, parse func(string) (T, error)) (T, error) {
	var zero T
	text, err := f.text()
	if err != nil {
		return zero, err
	}
	if strings.TrimSpace(text) == "" {
		return zero, invalid(f.line, "%s is empty; fill it in, or remove it", f.name)
	}
	value, err := parse(text)
	if err != nil {
		return zero, invalid(f.line, "%v", err)
	}
	return value, nil
}

// parseList is parseText for each entry of a list.
func parseList[T any](f field, parse func(string) (T, error)) ([]T, error) {
	entries, err := f.entries()
	if err != nil {
		return nil, err
	}
	var values []T
	for _, entry := range entries {
		value, err := parseText(entry, parse)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// parseChoices is parseList for a list of which one entry must match. An empty one could
// mean everything as well as nothing.
func parseChoices[T any](f field, parse func(string) (T, error)) ([]T, error) {
	values, err := parseList(f, parse)
	if err == nil && len(values) == 0 {
		return nil, invalid(f.line, "%s is empty; give it an entry, or remove it", f.name)
	}
	return values, err
}
