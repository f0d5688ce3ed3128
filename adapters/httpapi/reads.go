package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

func (h *Handler) session(x *exchange) *turnstile.Session { return h.host.Session(x.sessionID()) }

func (h *Handler) listSessions(ctx context.Context, x *exchange) error {
	return list(ctx, x, h.host.Sessions)
}

func (h *Handler) listPending(ctx context.Context, x *exchange) error {
	return list(ctx, x, h.host.Pending)
}

func list[T any](ctx context.Context, x *exchange, read func(context.Context, projections.Query) (projections.Page[T], error)) error {
	limit, err := x.limit()
	if err != nil {
		return err
	}
	query := projections.Query{
		Session: x.query("session"), Phase: fsm.Phase(x.query("phase")), Labels: map[string]string{},
		After: x.query("after"), Limit: limit,
	}
	for _, label := range x.values["label"] {
		key, value, ok := strings.Cut(label, "=")
		if !ok {
			return invalid("label is %.80q; write it as KEY=VALUE", label)
		}
		query.Labels[key] = value
	}
	page, err := read(ctx, query)
	// A page that names its damaged sessions is sound for all others.
	if err != nil && len(page.Damaged) == 0 {
		return err
	}
	return x.reply(http.StatusOK, page)
}

func (h *Handler) show(ctx context.Context, x *exchange) error {
	var at *fsm.Moment
	if text := x.query("at"); text != "" {
		moment, err := fsm.ParseMoment(text)
		if err != nil {
			return invalid("at is %.80q; give a version, or a time such as 2026-01-02T15:04:05Z", text)
		}
		at = &moment
	}
	session, err := view.Read(ctx, h.session(x), at)
	if err != nil {
		return err
	}
	x.tag(session.Version)
	return x.reply(http.StatusOK, session)
}

// window returns how many items of a session's list to skip, and to return.
func (x *exchange) window() (after uint64, limit int, err error) {
	if after, err = parseCount("after", x.query("after")); err == nil {
		limit, err = x.limit()
	}
	return after, limit, err
}

func (h *Handler) audit(ctx context.Context, x *exchange) error {
	after, limit, err := x.window()
	if err != nil {
		return err
	}
	entries, err := h.session(x).Audit(ctx)
	if err != nil {
		return err
	}
	page := projections.Page[projections.AuditEntry]{Items: entries[min(after, uint64(len(entries))):]}
	if len(page.Items) > limit {
		page.Items, page.Next = page.Items[:limit], strconv.FormatUint(after+uint64(limit), 10)
	}
	return x.reply(http.StatusOK, page)
}

func (h *Handler) history(ctx context.Context, x *exchange) error {
	after, limit, err := x.window()
	if err != nil {
		return err
	}
	page := projections.Page[fsm.Event]{Items: []fsm.Event{}}
	for event, err := range h.session(x).Events(ctx, after) {
		if err != nil {
			return err
		}
		if len(page.Items) == limit {
			page.Next = strconv.FormatUint(page.Items[limit-1].Version, 10)
			break
		}
		page.Items = append(page.Items, event)
	}
	return x.reply(http.StatusOK, page)
}
