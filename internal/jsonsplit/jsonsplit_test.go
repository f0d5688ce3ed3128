package jsonsplit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile/fsm"
)

// split returns the line of each object, and then that of an error.
func split(r io.Reader, limit int) (objects []string, lines []int, _ error) {
	for s := New(r, limit); ; {
		object, line, err := s.Next()
		if errors.Is(err, io.EOF) {
			return objects, lines, nil
		} else if err != nil {
			return objects, append(lines, line), err
		}
		objects, lines = append(objects, string(object)), append(lines, line)
	}
}

func TestLinesAreCountedAsAnEditorDoes(t *testing.T) {
	for text, want := range map[string][]int{
		"{}\n{}\r\n{}\r{}\n\r{}":                 {1, 2, 3, 4, 6},
		"\uFEFF\n\n{}{} {}\n\uFEFF{}\x1A":        {3, 3, 3, 4},
		"[\r\n{\r\n},\r\n[{},\r\n{}]\r\n]\n[{}]": {2, 4, 5, 7},
		`{"a":"}\"\n{\\"}` + "\n{}":              {1, 2},
	} {
		if _, lines, err := split(strings.NewReader(text), 99); err != nil || !cmp.Equal(lines, want) {
			t.Errorf("%q: got %v, %v; want %v", text, lines, err, want)
		}
	}
}

func TestBadTextNamesItsLineAndCause(t *testing.T) {
	for _, c := range []struct {
		text  string
		line  int
		kind  error
		words string
	}{
		{"{}\nnpm warn\n{}", 2, ErrMalformed, `found "npm warn"`},
		{"{}\n{\"a\":\"cut\n{}", 2, ErrMalformed, "in string"},
		{"{}\n{\"a\":1\n{}\n" + strings.Repeat("{}\n", 99), 2, ErrMalformed, "on line 3"},
		{"{}\n{\n\"a\":\n nobody}", 2, ErrMalformed, "on line 4"},
		{"{}\n{\"a\":", 2, ErrMalformed, "ends in the middle"},
		{"[{},\n{}\n\n", 2, ErrMalformed, "never closed"},
		{"{}\n]", 2, ErrMalformed, "expected a JSON object"},
		{"{}\n[[[{}]]]", 2, ErrMalformed, "expected a JSON object"},
		{"{}\n{\"a\":\"caf\xe9\"}", 2, ErrMalformed, "not UTF-8"},
		{"{}\n{\"a\":\"" + strings.Repeat("x", 92) + `"}`, 2, fsm.ErrTooLarge, "99 bytes"},
	} {
		_, lines, err := split(strings.NewReader(c.text), 99)
		if !errors.Is(err, c.kind) || lines[len(lines)-1] != c.line || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%.40q: got %v; want line %d with %q", c.text, err, c.line, c.words)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestAnEndlessMessageIsNotReadToItsEnd(t *testing.T) {
	if _, _, err := split(io.MultiReader(strings.NewReader(`{"a":"`), endless{}), 1<<20); !errors.Is(err, fsm.ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
}

// FuzzSplitter checks that only valid objects come out, however the bytes arrive.
func FuzzSplitter(f *testing.F) {
	for _, seed := range []string{`{"a":"}\""}`, "[{},\r\n[{}]]", "{\"a\":\n", "\uFEFF{}x"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		objects, lines, err := split(bytes.NewReader(text), 256)
		for _, object := range objects {
			if !json.Valid([]byte(object)) || object[0] != '{' || len(object) > 256 {
				t.Fatalf("got %q", object)
			}
		}
		if err != nil && lines[len(lines)-1] == 0 {
			t.Fatalf("%v names no line", err)
		}
		slowObjects, slowLines, slowErr := split(iotest.OneByteReader(bytes.NewReader(text)), 256)
		if !cmp.Equal(objects, slowObjects) || !cmp.Equal(lines, slowLines) || (err == nil) != (slowErr == nil) {
			t.Fatalf("byte by byte: got %q, %v; want %q, %v", slowObjects, slowErr, objects, err)
		}
	})
}
