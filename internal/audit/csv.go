package audit

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/turnstile/turnstile/internal/escape"
	"github.com/turnstile/turnstile/projections"
)

// columns are named as the fields of a row's JSON. New ones go at the end.
const columns = "time session id outcome command title kind option via actor approvers reason policyVersion mode level model told resolved delivered"

// formulaStarts are what a spreadsheet takes for the start of a formula, in both widths.
const formulaStarts = "-=+@－＝＋＠"

// laterFormula finds one after a semicolon, at which many spreadsheets start a new cell,
// whatever the quotes. It spares the "; -" of ordinary commands, which none evaluates.
var laterFormula = regexp.MustCompile(`;("*[` + regexp.QuoteMeta(formulaStarts) + `]|[\pZ"]*[=＝])`)

// CSV writes rows under a line of headings. Each row is one line, and each cell only
// text, to a spreadsheet and to a terminal.
type CSV struct {
	out   *csv.Writer
	begun bool
}

// NewCSV returns a writer that writes nothing before its first row, or End.
func NewCSV(w io.Writer) *CSV { return &CSV{out: csv.NewWriter(w)} }

// Add writes a row.
func (c *CSV) Add(r projections.AuditRow) error {
	version := ""
	if r.PolicyVersion != 0 {
		version = strconv.FormatUint(r.PolicyVersion, 10)
	}
	return c.write(
		timeCell(r.Time), r.Session, r.ID, string(r.Outcome), r.Command, r.Title, string(r.Kind), r.Option, string(r.Via), r.Actor,
		strings.Join(r.Approvers.List(), ", "), r.Reason, version, r.Mode, string(r.Level), r.Model, r.Told, timeCell(r.Resolved),
		r.Delivered.String())
}

// End writes what is buffered.
func (c *CSV) End() error {
	c.begin()
	c.out.Flush()
	return c.out.Error()
}

// Fail ends with a line of one cell that says why rows are missing, so that the file
// cannot pass for a whole one.
func (c *CSV) Fail(cause string) error {
	if err := c.write("INCOMPLETE: " + cause); err != nil {
		return err
	}
	return c.End()
}

func (c *CSV) begin() {
	if !c.begun {
		c.begun = true
		_ = c.out.Write(strings.Fields(columns)) // The next write or flush returns the same error.
	}
}

func (c *CSV) write(cells ...string) error {
	c.begin()
	for i := range cells {
		cells[i] = textCell(cells[i])
	}
	return c.out.Write(cells)
}

// textCell looks past spaces, which some spreadsheets drop first.
func textCell(text string) string {
	text = escape.Text(text)
	if strings.Contains(text, ";") {
		text = laterFormula.ReplaceAllString(text, ";'$1")
	}
	if strings.IndexAny(strings.TrimLeftFunc(text, unicode.IsSpace), formulaStarts) == 0 {
		return "'" + text
	}
	return text
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
