package httpapi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/audit"
	"github.com/turnstile/turnstile/projections"
)

// exportChunk is how much of an export is sent at a time.
const exportChunk = 32 << 10

var errClientLeft = errors.New("the client has gone")

type auditRows = iter.Seq2[projections.AuditRow, error]

func (h *Handler) auditAll(_ context.Context, x *exchange) error {
	query, err := x.auditQuery()
	if err != nil {
		return err
	}
	switch order := x.query("order"); order {
	case "", "oldest":
		return h.exportAudit(x, query)
	case "newest":
		return h.pageAudit(x, query)
	default:
		return invalid("order is %.40q; give oldest or newest", order)
	}
}

func (h *Handler) pageAudit(x *exchange, query projections.AuditQuery) error {
	if format := x.query("format"); format != "" && format != "json" {
		return invalid("format is %.40q, but order=newest gives pages of JSON; leave out one of them", format)
	}
	limit, err := x.limit()
	if err != nil {
		return err
	}
	if err := x.holdScan(); err != nil {
		return err
	}
	ctx, stop := h.untilDrain(x.r.Context())
	defer stop()
	page, err := h.host.NewestAudit(ctx, query, x.query("after"), limit)
	if err := unlessServed(page.Damaged, err); err != nil {
		return err
	}
	return replyPage(x, page)
}

func (h *Handler) exportAudit(x *exchange, query projections.AuditQuery) error {
	e := &export{x: x}
	var write func(auditRows) error
	switch format := x.query("format"); format {
	case "", "json":
		e.contentType, write = "application/json", e.writeJSON
	case "csv":
		e.contentType, write = "text/csv; charset=utf-8", e.writeCSV
	default:
		return invalid("format is %.40q; give json or csv", format)
	}
	if x.r.Method == http.MethodHead {
		x.w.Header().Set("Content-Type", e.contentType)
		return nil
	}
	if err := x.holdScan(); err != nil {
		return err
	}
	ctx, stop := h.untilDrain(x.r.Context())
	defer stop()
	e.out = bufio.NewWriterSize(e, exportChunk)
	err := write(h.host.Audit(ctx, query))
	if err != nil && e.begun {
		// The status has been sent, so only a broken transfer can tell every client.
		panic(http.ErrAbortHandler)
	}
	return err
}

func (x *exchange) auditQuery() (projections.AuditQuery, error) {
	since, badSince := x.time("since")
	until, badUntil := x.time("until")
	labels, badLabel := x.selector()
	query := projections.AuditQuery{
		Since: since, Until: until, Labels: labels, Outcome: fsm.Outcome(x.query("outcome")),
		Search: x.query("search"), Scope: x.identity.Scope,
	}
	return query, cmp.Or(badSince, badUntil, badLabel)
}

func (x *exchange) time(name string) (time.Time, error) {
	parsed, err := audit.ParseTime(name, x.query(name), time.Now())
	if err != nil {
		return parsed, invalid("%v", err)
	}
	return parsed, nil
}

// export is a response that is sent as it is read. Until it has begun, it can still
// give way to a problem.
type export struct {
	x           *exchange
	contentType string
	out         *bufio.Writer
	begun       bool
}

// Write sends what out has gathered.
func (e *export) Write(data []byte) (int, error) {
	if !e.begun {
		e.begun = true
		e.x.w.Header().Set("Content-Type", e.contentType)
		e.x.w.Header().Set("X-Accel-Buffering", "no")
	}
	// It is not flushed, which a writer behind a middleware may be unable to do.
	e.x.limitWrite()
	if _, err := e.x.w.Write(data); err != nil {
		return 0, errClientLeft
	}
	// The log may take longer to give the next row than a client may take to accept one.
	_ = e.x.control.SetWriteDeadline(time.Time{})
	return len(data), nil
}

// writeJSON names damaged sessions as a list does. After any other failure it leaves the
// object open.
func (e *export) writeJSON(rows auditRows) error {
	_, _ = e.out.WriteString(`{"items":[`) // Later writes return the same error.
	separator, ending := "\n", "\n]}\n"
	for row, err := range rows {
		if damage, ok := errors.AsType[*audit.DamageError](err); ok {
			damaged, _ := json.Marshal(damage.Damaged) // Texts and numbers always encode.
			ending = fmt.Sprintf("\n],\"damaged\":%s}\n", damaged)
			break
		}
		var item []byte
		if err == nil {
			item, err = json.Marshal(row)
		}
		if err != nil {
			return e.x.explain(err)
		}
		if _, err := fmt.Fprintf(e.out, "%s%s", separator, item); err != nil {
			return err
		}
		separator = ",\n"
	}
	_, _ = e.out.WriteString(ending)
	return e.out.Flush()
}

// writeCSV has no place for damaged sessions but the last line of an export that fails.
func (e *export) writeCSV(rows auditRows) error {
	csv := audit.NewCSV(e.out)
	for row, err := range rows {
		if _, damage := errors.AsType[*audit.DamageError](err); err != nil && (e.begun || damage) {
			_ = csv.Fail(e.x.explain(err).Detail) // The transfer is broken off in any case.
			_ = e.out.Flush()
			e.x.push(nil, true)
		}
		if err == nil {
			err = csv.Add(row)
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(csv.End(), e.out.Flush())
}

func (h *Handler) replayPolicy(_ context.Context, x *exchange) error {
	since, err := x.time("since")
	if err != nil {
		return err
	}
	body, err := decode[policyBody](x)
	if err != nil {
		return err
	}
	if body.Text == "" {
		return invalid(`the body needs the policy's file as its "text"`)
	}
	if err := x.holdScan(); err != nil {
		return err
	}
	ctx, stop := h.untilDrain(x.r.Context())
	defer stop()
	replay, err := h.host.ReplayPolicy(ctx, []byte(body.Text), since, turnstile.Within(x.identity.Scope))
	if err := unlessServed(replay.Damaged, err); err != nil {
		return err
	}
	return x.reply(http.StatusOK, replay)
}
