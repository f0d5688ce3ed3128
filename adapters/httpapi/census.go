package httpapi

import (
	"errors"
	"io"
)

// maxItems limits the items of a body's arrays and objects together. Three bytes of JSON
// can decode to a hundred, so the size of a body does not bound its memory.
const maxItems = 50_000

var errTooManyItems = errors.New("too many items")

// census counts the items of JSON as it is read, and fails once there are too many. It
// passes over a tool's "input" and "content", which are not decoded into items and are
// shortened rather than refused. Whether the JSON is valid is left to its decoder.
type census struct {
	body         io.Reader
	items, depth int
	// freeDepth is the depth of the object whose member is being passed over, or 0.
	freeDepth         int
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
		if c.freeDepth == 0 && (string(c.text) == "input" || string(c.text) == "content") {
			c.freeDepth = c.depth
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
	if c.depth == c.freeDepth {
		c.freeDepth = 0
	}
}

func (c *census) count() {
	if c.freeDepth == 0 {
		c.items++
	}
}
