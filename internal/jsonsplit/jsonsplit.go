// Package jsonsplit finds the JSON objects of a UTF-8 text, however it is laid out:
// one a line, pretty-printed, or in arrays. It holds one object at a time.
//
// encoding/json's Decoder could neither take several arrays apart as it goes, nor
// count lines, nor set a limit.
package jsonsplit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/turnstile/turnstile/fsm"
)

const (
	// maxArrays is the enclosing array, and a batch inside it.
	maxArrays   = 2
	bufferBytes = 64 << 10
)

// ErrMalformed means that the text is not JSON objects, or not UTF-8.
var ErrMalformed = errors.New("malformed JSON")

// ErrUnclosed is the kind of [ErrMalformed] for an array that the text ends in.
var ErrUnclosed = errors.New("is never closed")

// Splitter reads the objects of one text.
type Splitter struct {
	text  *bufio.Reader
	limit int

	lines lineCounter
	// arrays holds the line of each array that is open.
	arrays []int
	object []byte
}

// New returns a splitter for objects of at most limit bytes. A reader that decodes
// another encoding reports half a character as [io.ErrUnexpectedEOF].
func New(r io.Reader, limit int) *Splitter {
	return &Splitter{text: bufio.NewReaderSize(r, bufferBytes), limit: limit}
}

// Next returns an object, which is valid until the next call, and the line that it
// starts on.
//
// For bad text, the error matches [ErrMalformed] or [fsm.ErrTooLarge], and comes with
// its line and as much of an object as there was. With [io.EOF] or the reader's own
// error the line is 0.
func (s *Splitter) Next() (object []byte, line int, err error) {
	line, err = s.skipToObject()
	if err != nil {
		return nil, line, err
	}
	if err := s.readObject(); err != nil {
		return nil, 0, err
	}
	if err := s.check(line); err != nil {
		return s.object, line, err
	}
	s.lines.count(s.object)
	return s.object, line, nil
}

func (s *Splitter) skipToObject() (line int, _ error) {
	for {
		c, _, err := s.text.ReadRune()
		switch {
		case errors.Is(err, io.EOF) && len(s.arrays) > 0:
			return s.lines.last, fmt.Errorf("%w: the array that starts on line %d %w", ErrMalformed, s.arrays[0], ErrUnclosed)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return s.lines.line(), fmt.Errorf("%w: the file ends in the middle of a character", ErrMalformed)
		case err != nil:
			return 0, err
		case c == '{':
			return s.lines.line(), s.text.UnreadRune()
		case c == '[' && len(s.arrays) < maxArrays:
			s.arrays = append(s.arrays, s.lines.line())
		case c == ']' && len(s.arrays) > 0:
			s.arrays = s.arrays[:len(s.arrays)-1]
		case !separates(c):
			rest, _ := s.text.Peek(40)
			if end := bytes.IndexAny(rest, "\r\n"); end >= 0 {
				rest = rest[:end]
			}
			return s.lines.line(), fmt.Errorf("%w: expected a JSON object, found %q", ErrMalformed, string(c)+string(rest))
		}
		s.lines.add(c)
	}
}

// separates reports whether c may stand between messages. Joining files leaves
// byte order marks there, JSON text sequences use RS, and DOS ends a file with SUB.
func separates(c rune) bool {
	return unicode.IsSpace(c) || c == ',' || c == '\uFEFF' || c == '\x1E' || c == '\x1A'
}

// readObject reads up to the brace that closes an object, or up to where it is
// clear that none will.
func (s *Splitter) readObject() error {
	s.object = s.object[:0]
	var nesting nesting
	for done := false; !done && len(s.object) <= s.limit; {
		if _, err := s.text.Peek(1); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		} else if err != nil {
			return err
		}
		chunk, _ := s.text.Peek(s.text.Buffered())
		var n int
		n, done = nesting.scan(chunk)
		s.object = append(s.object, chunk[:n]...)
		_, _ = s.text.Discard(n) // They are in the buffer.
	}
	return nil
}

// check says what is wrong with the object, which starts on a line.
func (s *Splitter) check(line int) error {
	if len(s.object) <= s.limit && json.Valid(s.object) {
		if !utf8.Valid(s.object) {
			return fmt.Errorf("%w: the text is not UTF-8; save the file as UTF-8 or UTF-16", ErrMalformed)
		}
		return nil
	}
	// A decoder tells an object that is wrong from one that is only unfinished.
	err := json.NewDecoder(bytes.NewReader(s.object)).Decode(new(json.RawMessage))
	syntax, wrong := errors.AsType[*json.SyntaxError](err)
	switch {
	case wrong:
		at := s.lines
		at.count(s.object[:max(0, min(int(syntax.Offset), len(s.object))-1)])
		if at.line() != line {
			return fmt.Errorf("%w: %w on line %d", ErrMalformed, err, at.line())
		}
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	case len(s.object) > s.limit:
		return fmt.Errorf("%w: a message may have at most %d bytes", fsm.ErrTooLarge, s.limit)
	}
	return fmt.Errorf("%w: the file ends in the middle of the message", ErrMalformed)
}

// nesting follows the braces and strings of an object.
type nesting struct {
	depth             int
	inString, escaped bool
}

// scan returns how much of chunk belongs to the object, and whether that ends it.
func (n *nesting) scan(chunk []byte) (int, bool) {
	for i, c := range chunk {
		switch {
		case n.escaped:
			n.escaped = false
		case c == '"':
			n.inString = !n.inString
		case n.inString && c < ' ':
			return i + 1, true // The line was cut short.
		case n.inString:
			n.escaped = c == '\\'
		case c == '{':
			n.depth++
		case c == '}':
			n.depth--
			if n.depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(chunk), false
}

// lineCounter counts lines as an editor does: LF, CRLF and CR each end one.
type lineCounter struct {
	ended   int
	afterCR bool
	// last is the newest line that is not blank.
	last int
}

func (l *lineCounter) line() int { return l.ended + 1 }

func (l *lineCounter) add(c rune) {
	if c == '\r' || c == '\n' && !l.afterCR {
		l.ended++
	} else if c > ' ' {
		l.last = l.line()
	}
	l.afterCR = c == '\r'
}

func (l *lineCounter) count(text []byte) {
	for _, c := range text {
		l.add(rune(c))
	}
}
