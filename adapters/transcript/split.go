package transcript

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"github.com/turnstile/turnstile/fsm"
)

// maxArrays is the enclosing array, and a batch inside it.
const maxArrays = 2

// splitter finds the objects of a file, however it is laid out. It takes arrays
// apart as it goes, so it holds one object at a time. encoding/json's Decoder
// could do neither that across several arrays, nor count lines, nor set a limit.
type splitter struct {
	text  *bufio.Reader
	limit int

	lines lineCounter
	// arrays holds the line of each array that is open.
	arrays []int
	object []byte
}

func newSplitter(r io.Reader, limit int) *splitter {
	return &splitter{text: asUTF8(r), limit: limit}
}

// next returns an object, which is valid JSON until the next call, and the line
// that it starts on. The error is [io.EOF], a [*LineError] or the reader's own.
func (s *splitter) next() ([]byte, int, error) {
	if err := s.skipToObject(); err != nil {
		return nil, 0, err
	}
	line := s.lines.line()
	if err := s.readObject(); err != nil {
		return nil, 0, err
	}
	if err := s.check(line); err != nil {
		return nil, 0, &LineError{Line: line, Err: err}
	}
	s.lines.count(s.object)
	return s.object, line, nil
}

func (s *splitter) skipToObject() error {
	for {
		c, _, err := s.text.ReadRune()
		switch {
		case errors.Is(err, io.EOF) && len(s.arrays) > 0:
			return &LineError{Line: s.lines.last, Err: fmt.Errorf("%w: the array that starts on line %d is never closed", ErrMalformed, s.arrays[0])}
		case errors.Is(err, transform.ErrShortSrc):
			return &LineError{Line: s.lines.line(), Err: fmt.Errorf("%w: the file ends in the middle of a character", ErrMalformed)}
		case err != nil:
			return err
		case c == '{':
			return s.text.UnreadRune()
		case c == '[' && len(s.arrays) < maxArrays:
			s.arrays = append(s.arrays, s.lines.line())
		case c == ']' && len(s.arrays) > 0:
			s.arrays = s.arrays[:len(s.arrays)-1]
		case !separates(c):
			rest, _ := s.text.Peek(40)
			if end := bytes.IndexAny(rest, "\r\n"); end >= 0 {
				rest = rest[:end]
			}
			return &LineError{Line: s.lines.line(), Err: fmt.Errorf("%w: expected a JSON object, found %q", ErrMalformed, string(c)+string(rest))}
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
func (s *splitter) readObject() error {
	s.object = s.object[:0]
	var nesting nesting
	for done := false; !done && len(s.object) <= s.limit; {
		if _, err := s.text.Peek(1); errors.Is(err, io.EOF) || errors.Is(err, transform.ErrShortSrc) {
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
func (s *splitter) check(line int) error {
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
		if at.count(s.object[:max(0, min(int(syntax.Offset), len(s.object))-1)]); at.line() != line {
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
			if n.depth--; n.depth == 0 {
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
