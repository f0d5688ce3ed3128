package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// problem is an error as RFC 9457 writes it. Programs tell problems apart by Code.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Cause is Detail without what was being done, for a client that shows that itself.
	Cause string `json:"cause"`
	Code  string `json:"code"`
	// Resolution is what won, for an answer that lost.
	Resolution *fsm.Resolution `json:"resolution,omitempty"`
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, code, format string, args ...any) *problem {
	detail := fmt.Sprintf(format, args...)
	return &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: code, Detail: detail, Cause: detail}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

// kinds is searched in order, so an error stands before any that it also matches.
var kinds = []struct {
	err    error
	status int
	code   string
}{
	{turnstile.ErrForbidden, http.StatusForbidden, "forbidden"},
	{fsm.ErrConfined, http.StatusForbidden, "forbidden"},
	{fsm.ErrOutOfScope, http.StatusForbidden, "forbidden"},
	{fsm.ErrNotApprover, http.StatusForbidden, "not_approver"},
	{eventlog.ErrUnknownOutcome, http.StatusServiceUnavailable, "unknown_outcome"},
	{fsm.ErrSettled, http.StatusConflict, "settled"},
	{fsm.ErrExists, http.StatusConflict, "exists"},
	{fsm.ErrPhase, http.StatusConflict, "wrong_phase"},
	{fsm.ErrFenced, http.StatusConflict, "linked"},
	{fsm.ErrHeld, http.StatusConflict, "held"},
	{fsm.ErrBlocked, http.StatusConflict, "blocked"},
	{fsm.ErrFrozen, http.StatusConflict, "frozen"},
	{turnstile.ErrChangeFailed, http.StatusConflict, "change_failed"},
	{fsm.ErrVersion, http.StatusPreconditionFailed, "version_mismatch"},
	{fsm.ErrNotOffered, http.StatusUnprocessableEntity, "not_offered"},
	{fsm.ErrAboveCeiling, http.StatusUnprocessableEntity, "above_ceiling"},
	{fsm.ErrDenied, http.StatusUnprocessableEntity, "denied"},
	{fsm.ErrKeyReused, http.StatusUnprocessableEntity, "key_reused"},
	{fsm.ErrRefused, http.StatusUnprocessableEntity, "refused"},
	{fsm.ErrErased, http.StatusNotFound, "erased"},
	{fsm.ErrNotFound, http.StatusNotFound, "not_found"},
	{fsm.ErrInvalid, http.StatusBadRequest, "invalid"},
	{eventlog.ErrInvalid, http.StatusBadRequest, "invalid"},
	{eventlog.ErrForeignCursor, http.StatusBadRequest, "foreign_cursor"},
	{fsm.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{eventlog.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{turnstile.ErrTooOld, http.StatusServiceUnavailable, "too_old"},
	{eventlog.ErrCorrupt, http.StatusInternalServerError, "corrupt"},
	{eventlog.ErrConflict, http.StatusServiceUnavailable, "unavailable"},
	{eventlog.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
	{eventlog.ErrClosed, http.StatusServiceUnavailable, "unavailable"},
	{turnstile.ErrClosed, http.StatusServiceUnavailable, "unavailable"},
	{context.DeadlineExceeded, http.StatusServiceUnavailable, "unavailable"},
	{context.Canceled, http.StatusServiceUnavailable, "unavailable"},
}

// explain returns the problem for an error, and logs those that are the server's.
func (x *exchange) explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	p := refuse(http.StatusInternalServerError, "internal", "the server failed; its log says why")
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			p = refuse(kind.status, kind.code, "%v", err)
			p.Cause = causeOf(err).Error()
			break
		}
	}
	if settled, ok := errors.AsType[*fsm.SettledError](err); ok && settled.Resolution.Outcome != "" {
		p.Resolution = &settled.Resolution
	}
	if p.Status >= http.StatusInternalServerError && x.r.Context().Err() == nil {
		x.config.Logger.Error("a request failed", "method", x.r.Method, "path", x.r.URL.EscapedPath(), "error", err)
	}
	return p
}

// causeOf unwraps each error that only puts what was being done before the one that it wraps.
// Any other wraps a mere kind, such as [fsm.ErrRefused], which says less than its own words.
func causeOf(err error) error {
	for {
		inner := errors.Unwrap(err)
		if inner == nil || !strings.HasSuffix(err.Error(), ": "+inner.Error()) {
			return err
		}
		err = inner
	}
}

func (x *exchange) fail(p *problem) {
	switch p.Status {
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", `Bearer realm="turnstile"`)
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		x.w.Header().Set("Retry-After", "1")
	}
	_ = x.send(p.Status, "application/problem+json", p) // A problem always encodes.
}
