package transcript

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/turnstile/turnstile/internal/jsonsplit"
)

const (
	bufferBytes = 64 << 10
	utf8BOM     = "\uFEFF"
)

// splitter gives the objects of a file in any encoding.
type splitter struct{ objects *jsonsplit.Splitter }

func newSplitter(file io.Reader) splitter {
	return splitter{jsonsplit.New(asUTF8(file), MaxMessageBytes)}
}

// next is [jsonsplit.Splitter.Next], with a [*LineError] for bad text.
func (s splitter) next() ([]byte, int, error) {
	object, line, err := s.objects.Next()
	if err != nil && line > 0 {
		err = &LineError{Line: line, Err: err}
	}
	return object, line, err
}

// asUTF8 returns the text of r, without a byte order mark.
func asUTF8(r io.Reader) io.Reader {
	text := bufio.NewReaderSize(r, bufferBytes)
	start, _ := text.Peek(4) // An error comes again with the first read.
	if wide := encodingOf(start); wide != nil {
		return decoded{wide.NewDecoder().Reader(text)}
	}
	if bytes.HasPrefix(start, []byte(utf8BOM)) {
		_, _ = text.Discard(len(utf8BOM))
	}
	return text
}

// decoded reports half a character in the words of package io.
type decoded struct{ text io.Reader }

func (d decoded) Read(p []byte) (int, error) {
	n, err := d.text.Read(p)
	if errors.Is(err, transform.ErrShortSrc) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// encodingOf returns nil for UTF-8. JSON starts with an ASCII character, so
// without a byte order mark the zero bytes give the encoding away.
func encodingOf(start []byte) encoding.Encoding {
	has := func(at int, prefix string) bool {
		return len(start) > at && bytes.HasPrefix(start[at:], []byte(prefix))
	}
	switch {
	case has(0, "\x00\x00"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case has(0, "\xFF\xFE\x00\x00"), has(1, "\x00\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case has(0, "\xFE\xFF"), has(0, "\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case has(0, "\xFF\xFE"), has(1, "\x00"):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	}
	return nil
}
