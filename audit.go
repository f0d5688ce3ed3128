package turnstile

import (
	"context"
	"iter"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/audit"
	"github.com/turnstile/turnstile/policy"
	"github.com/turnstile/turnstile/projections"
)

// Audit yields all sessions' requests, with how each one ended, and their recorded calls,
// in the order in which they were stored. It reads the log twice, the first time before
// it yields anything, in memory that does not grow with the history.
//
// Erased and damaged sessions are left out. After all other rows, an error that matches
// [eventlog.ErrCorrupt] names the damaged ones. Any other error cuts the audit short.
func (h *Host) Audit(ctx context.Context, query projections.AuditQuery) iter.Seq2[projections.AuditRow, error] {
	return audit.Rows(ctx, h.reader(), query)
}

// NewestAudit returns a page of the rows of [Host.Audit], newest first, with their Total.
// It ends after limit rows, or sooner at about 1 MiB. after is empty or the Next of the page
// before; rows that arrive meanwhile move no later page. Each page reads the log as
// [Host.Audit] does, and treats damaged sessions as [Host.Sessions] does.
func (h *Host) NewestAudit(ctx context.Context, query projections.AuditQuery, after string, limit int) (projections.Page[projections.AuditRow], error) {
	return audit.Newest(ctx, h.reader(), query, after, limit)
}

// ReplayPolicy judges the requests since a time by the rules of a policy's file, and changes
// nothing. A malformed file gives the error of [policy.Parse]. It reads as [Host.Audit] does,
// and beside an error that names damaged sessions the result holds for all others. Of the
// options, only [Within] counts.
func (h *Host) ReplayPolicy(ctx context.Context, file []byte, since time.Time, options ...CallOption) (projections.Replay, error) {
	parsed, err := policy.Parse(file)
	if err != nil {
		return projections.Replay{}, err
	}
	return audit.Replay(ctx, h.reader(), parsed, since, h.Session(fsm.NamespaceID).call(nil, options).scope)
}
