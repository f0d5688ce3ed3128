package backup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/turnstile/turnstile/eventlog"
)

// maxExportValue leaves room for a commit that has been escaped and indented.
const maxExportValue = 8 * eventlog.MaxCommitBytes

// exportReader reads the JSON values of an export: a line each as it was written,
// or as a tool left them, pretty-printed or in one array.
type exportReader struct {
	source  io.Reader
	decoder *json.Decoder
	// ahead is what the decoder has read since the end of the last value, which
	// was at offset and followed this many line ends.
	ahead    bytes.Buffer
	offset   int64
	lineEnds int
}

func newExportReader(source io.Reader) *exportReader {
	const bom = "\ufeff"
	text := bufio.NewReaderSize(source, 64<<10)
	if start, _ := text.Peek(len(bom)); string(start) == bom {
		_, _ = text.Discard(len(bom)) // It is in the buffer.
	}
	r := &exportReader{source: text}
	r.decoder = json.NewDecoder(r)
	return r
}

// Read serves the decoder, which by itself has no limit and counts no lines.
func (r *exportReader) Read(p []byte) (int, error) {
	if r.ahead.Len() > maxExportValue {
		return 0, fmt.Errorf("%w: the line is over the limit of %d bytes", ErrBadExport, maxExportValue)
	}
	n, err := r.source.Read(p)
	r.ahead.Write(p[:n])
	return n, err
}

// next returns a value or [io.EOF], and the line at which it looked for one.
func (r *exportReader) next() (value json.RawMessage, line int, err error) {
	// These are the brackets of an enclosing array, and the end of the input.
	for err == nil && (!r.decoder.More() || r.offset == 0 && bytes.HasPrefix(r.upcoming(), []byte("["))) {
		if _, err = r.decoder.Token(); err == nil {
			r.advance()
		}
	}
	if err == nil {
		err = r.decoder.Decode(&value)
	}
	line = 1 + r.lineEnds + bytes.Count(r.ahead.Bytes()[:r.ahead.Len()-len(r.upcoming())], []byte("\n"))
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: the line is cut short or is not JSON; %s", ErrBadExport, remedyCut)
	}
	r.advance()
	return value, line, err
}

func (r *exportReader) upcoming() []byte { return bytes.TrimLeft(r.ahead.Bytes(), " \t\r\n,") }

func (r *exportReader) advance() {
	offset := r.decoder.InputOffset()
	r.lineEnds += bytes.Count(r.ahead.Next(int(offset-r.offset)), []byte("\n"))
	r.offset = offset
}
