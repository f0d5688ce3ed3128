package audit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/projections"
)

// placeBytes is the length of an entry's place.
const placeBytes = 16

// place sorts entries as the log has them. It never changes, so neither a new row nor an
// erased one moves the start of a page.
func (e *entry) place() string {
	place := binary.BigEndian.AppendUint64(make([]byte, 0, placeBytes), uint64(e.position))
	return string(binary.BigEndian.AppendUint64(place, e.version))
}

// Newest returns a page of the rows that a query selects, newest first, with their total.
// Beside a [*DamageError] the page holds for all other sessions.
func Newest(ctx context.Context, reader pass.Reader, query projections.AuditQuery, after string, limit int) (page projections.Page[projections.AuditRow], err error) {
	before, err := listing.Query{After: after}.Start()
	switch {
	case err != nil || before != "" && len(before) != placeBytes:
		return page, fmt.Errorf("%w: %.80q is not the token of a page of the audit", eventlog.ErrInvalid, after)
	case limit < 1:
		return page, fmt.Errorf("%w: the limit is %d; it must be at least 1", eventlog.ErrInvalid, limit)
	}
	t := tail{before: before, limit: limit}
	err = selected(ctx, reader, query, t.add)
	damage, damaged := errors.AsType[*DamageError](err)
	if err != nil && !damaged {
		return page, err
	}
	page = t.page()
	if damaged {
		page.Damaged = damage.Damaged
	}
	return page, err
}

// tail keeps as many of the last entries before a place as fill a page, and counts all.
type tail struct {
	// before is empty for the first page.
	before string
	limit  int

	entries      []*entry
	bytes, total int
	// more says that older entries have been dropped.
	more bool
}

func (t *tail) add(e *entry) bool {
	t.total++
	if t.before != "" && e.place() >= t.before {
		return true
	}
	t.entries = append(t.entries, e)
	t.bytes += e.bytes()
	for len(t.entries) > t.limit || t.bytes-t.entries[0].bytes() >= listing.PageBytes {
		t.dropOldest()
	}
	return true
}

func (t *tail) dropOldest() {
	t.bytes -= t.entries[0].bytes()
	t.entries[0] = nil
	t.entries, t.more = t.entries[1:], true
}

func (t *tail) page() projections.Page[projections.AuditRow] {
	page := projections.Page[projections.AuditRow]{Items: []projections.AuditRow{}, Total: new(t.total)}
	for _, e := range slices.Backward(t.entries) {
		// The scan may have found its session erased or damaged since.
		if !e.session.leftOut {
			page.Items = append(page.Items, e.row)
		}
	}
	if t.more {
		page.Next = listing.Token(t.entries[0].place())
	}
	return page
}
