package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// errReaderLeft means that stdout is a pipe that nobody reads any more.
var errReaderLeft = errors.New("the output was closed")

// printer writes to stdout. All text passes through [escapeForTerminal] on its way. The
// first failure to write is kept, and every later write and Flush returns it.
type printer struct {
	*bufio.Writer
	colour bool
}

func newPrinter(w io.Writer, colour bool) *printer {
	return &printer{Writer: bufio.NewWriterSize(pipeWriter{w}, 64<<10), colour: colour}
}

// pipeWriter tells a closed stdout from a broken connection to the store.
type pipeWriter struct{ io.Writer }

func (w pipeWriter) Write(data []byte) (int, error) {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // of Windows
	n, err := w.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData)) {
		err = errReaderLeft
	}
	return n, err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) colours(w io.Writer) bool {
	// The old console of Windows prints escape sequences as they are.
	capable := runtime.GOOS != "windows" || a.getenv("WT_SESSION") != "" || a.getenv("TERM") != ""
	return capable && isTerminal(w) && a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb"
}

// style is the parameter of an ANSI colour sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// span is text in a style.
type span struct {
	text  string
	style style
}

func (s style) of(text string) span { return span{text, s} }

func (s style) f(format string, args ...any) span { return span{fmt.Sprintf(format, args...), s} }

// line prints spans one after the other, and ends the line.
func (p *printer) line(spans ...span) error {
	for _, s := range spans {
		text := escapeForTerminal(s.text)
		if p.colour && s.style != plain {
			text = "\x1b[" + string(s.style) + "m" + text + "\x1b[0m"
		}
		_, _ = p.WriteString(text) // WriteByte returns the same error.
	}
	return p.WriteByte('\n')
}

func (p *printer) linef(format string, args ...any) error { return p.line(plain.f(format, args...)) }

// json prints a value for --json.
func (p *printer) json(value any) error {
	indented, err := indentJSON(value, "")
	if err != nil {
		return err
	}
	return p.encodedLines(indented)
}

func indentJSON(value any, prefix string) ([]byte, error) {
	line, err := plainjson.Marshal(value)
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, line, prefix, "  ")
	return indented.Bytes(), err
}

// jsonArray prints what [printer.json] would of a slice, an item at a time.
type jsonArray struct {
	out   *printer
	begun bool
}

func (a *jsonArray) add(item any) error {
	indented, err := indentJSON(item, "  ")
	if err != nil {
		return err
	}
	separator := "[\n  "
	if a.begun {
		separator = ",\n  "
	}
	a.begun = true
	_, _ = a.out.WriteString(separator) // Write returns the same error.
	_, err = a.out.Write(escapeJSONForTerminal(indented))
	return err
}

func (a *jsonArray) end() error {
	ending := "[]\n"
	if a.begun {
		ending = "\n]\n"
	}
	_, err := a.out.WriteString(ending)
	return err
}

// jsonLine prints a value on one line.
func (p *printer) jsonLine(value any) error {
	line, err := plainjson.Marshal(value)
	if err != nil {
		return err
	}
	return p.encodedLines(line)
}

// encodedLines prints JSON that is already encoded, with a newline after each value.
func (p *printer) encodedLines(lines ...[]byte) error {
	for _, line := range lines {
		if _, err := p.Write(append(escapeJSONForTerminal(line), '\n')); err != nil {
			return err
		}
	}
	return nil
}

// maxColumnWidth keeps one long cell from pushing a whole table aside. The cell
// itself is never cut, since it may be what someone is about to allow.
const maxColumnWidth = 64

// table is rows of cells, to be printed in aligned columns.
type table struct {
	indent string
	rows   [][]span
}

func newTable(headings ...string) *table {
	var row []span
	for _, heading := range headings {
		row = append(row, faint.of(heading))
	}
	return &table{rows: [][]span{row}}
}

func (t *table) add(cells ...span) { t.rows = append(t.rows, cells) }

// dropIfEmpty removes a column that has nothing but its heading.
func (t *table) dropIfEmpty(heading string) {
	column := slices.Index(t.rows[0], faint.of(heading))
	if slices.ContainsFunc(t.rows[1:], func(row []span) bool { return row[column].text != "" }) {
		return
	}
	for i, row := range t.rows {
		t.rows[i] = slices.Delete(row, column, column+1)
	}
}

func (p *printer) table(t *table) error {
	var widths []int
	for _, row := range t.rows {
		for i := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			row[i].text = cmp.Or(escapeForTerminal(row[i].text), "-")
			if width := uniseg.StringWidth(row[i].text); width <= maxColumnWidth {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range t.rows {
		spans := []span{plain.of(t.indent)}
		for i, cell := range row {
			spans = append(spans, cell)
			if i < len(row)-1 {
				spans = append(spans, plain.of(strings.Repeat(" ", 2+max(0, widths[i]-uniseg.StringWidth(cell.text)))))
			}
		}
		if err := p.line(spans...); err != nil {
			return err
		}
	}
	return nil
}

// timestamp is a time in RFC 3339, or nothing for the zero time.
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// exactTime is the time of an event. Given to show --at, a rounded one would fall
// before the event.
func exactTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000000Z") }

// count is a number with its noun, such as "1 session" or "2 sessions".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
