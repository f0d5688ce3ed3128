package main

import (
	"errors"

	"github.com/turnstile/turnstile/internal/audit"
	"github.com/turnstile/turnstile/projections"
)

// blockRows is how many rows of a streamed table are aligned together.
const blockRows = 200

// rowPrinter prints the audit of all sessions in one format.
type rowPrinter interface {
	add(projections.AuditRow) error
	// end takes the reason why rows are missing, if any are.
	end(failure error) error
}

type textRows struct {
	out   *printer
	block *table
}

func (t *textRows) add(row projections.AuditRow) error {
	if t.block != nil && len(t.block.rows) > blockRows {
		if err := t.out.table(t.block); err != nil {
			return err
		}
		t.block = nil
	}
	if t.block == nil {
		t.block = newTable("TIME", "SESSION", "PERMISSION", "OUTCOME", "OPTION", "VIA", "ACTOR", "MODE", "MODEL", "TITLE", "COMMAND")
	}
	t.block.add(append([]span{faint.of(timestamp(row.Time)), bold.of(row.Session)}, auditCells(row.AuditEntry)...)...)
	return nil
}

func (t *textRows) end(failure error) error {
	switch {
	case t.block != nil:
		return t.out.table(t.block)
	case failure == nil:
		return t.out.line(faint.of("No requests to list."))
	}
	return nil
}

type jsonRows struct{ array jsonArray }

func (j *jsonRows) add(row projections.AuditRow) error { return j.array.add(row) }

// end leaves an array that was cut short open, so that no parser takes it for a whole one.
func (j *jsonRows) end(failure error) error {
	if _, damage := errors.AsType[*audit.DamageError](failure); failure != nil && !damage {
		return nil
	}
	return j.array.end()
}

type csvRows struct{ csv *audit.CSV }

func (c csvRows) add(row projections.AuditRow) error { return c.csv.Add(row) }

func (c csvRows) end(failure error) error {
	if failure != nil {
		return c.csv.Fail(failure.Error())
	}
	return c.csv.End()
}
