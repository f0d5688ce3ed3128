package httpapi

import (
	"errors"
	"io"
)

// maxItems limits the items of a body's arrays and objects together. Three bytes of JSON
// can decode to a hundred, so the size of a body does not bound its memory.
const maxItems = 50_000

var errTooManyItems = errors.New("too many items")

// census counts the items of JSON as it is read, and fails once there are too many. Those
// of a tool's "input" and "content" are counted apart, since these are shortened rather than
// refused. Whether the JSON is valid is left to its decoder.
type census struct {
	body             io.Reader
	items, toolItems int
	depth            int
	// toolDepth is the depth of the object whose input or content is being read, or 0.
	toolDepth         int
	inString, escaped bool
	// text is the start of the newest string, long enough to tell those two names from others.
	text []byte
}

func (c *census) Read(data []byte) (int, error) {
	n, err := c.body.Read(data)
	for _, b := range data[:n] {
		if c.inString {
			c.takeText(b)
		} else {
			c.takeSyntax(b)
		}
	}
	if c.items > maxItems {
		return n, errTooManyItems
	}
	return n, err
}

func (c *census) takeText(b byte) {
	c.inString = b != '"' || c.escaped
	c.escaped = b == '\\' && !c.escaped
	if c.inString && len(c.text) <= len("content") {
		c.text = append(c.text, b)
	}
}

func (c *census) takeSyntax(b byte) {
	switch b {
	case '"':
		c.inString, c.text = true, c.text[:0]
	case ':':
		if c.toolDepth == 0 && (string(c.text) == "input" || string(c.text) == "content") {
			c.toolDepth = c.depth
		}
	case '{', '[':
		c.depth++
		c.count()
	case ',':
		c.endMember()
		c.count()
	case '}', ']':
		c.endMember()
		c.depth--
	}
}

func (c *census) endMember() {
	if c.depth == c.toolDepth {
		c.toolDepth = 0
	}
}

func (c *census) count() {
	if c.toolDepth == 0 {
		c.items++
	} else {
		c.toolItems++
	}
}
