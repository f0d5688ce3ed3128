package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/projections"
)

func (h *Handler) session(x *exchange) *turnstile.Session { return h.host.Session(x.sessionID()) }

func (h *Handler) listSessions(ctx context.Context, x *exchange) error {
	return list(ctx, x, h.host.Sessions)
}

func list[T any](ctx context.Context, x *exchange, read func(context.Context, projections.Query) (projections.Page[T], error)) error {
	limit, err := x.limit()
	if err != nil {
		return err
	}
	labels, err := x.labels()
	if err != nil {
		return err
	}
	query := projections.Query{
		Session: x.query("session"), Phase: fsm.Phase(x.query("phase")), Labels: labels, Scope: x.identity.Scope,
		Search: x.query("search"), Kind: fsm.ToolKind(x.query("kind")), After: x.query("after"), Limit: limit,
	}
	page, err := read(ctx, query)
	if err := unlessServed(page.Damaged, err); err != nil {
		return err
	}
	return replyPage(x, page)
}

func (h *Handler) show(ctx context.Context, x *exchange) error {
	at, err := x.moment()
	if err != nil {
		return err
	}
	session, err := h.views.Session(ctx, x.sessionID(), at)
	if err := h.vet(ctx, x, err); err != nil {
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
	page, err := h.session(x).AuditPage(ctx, after, limit)
	if err := h.vet(ctx, x, err); err != nil {
		return err
	}
	return replyPage(x, page)
}

func (h *Handler) history(ctx context.Context, x *exchange) error {
	after, limit, err := x.window()
	if err != nil {
		return err
	}
	page, err := historyPage(ctx, h.session(x), after, limit)
	if err := h.vet(ctx, x, err); err != nil {
		return err
	}
	return replyPage(x, page)
}

func historyPage(ctx context.Context, session *turnstile.Session, after uint64, limit int) (page projections.Page[json.RawMessage], err error) {
	// Beside its own, a page reads the commit before it and the one that shows there is more.
	ctx = readahead.Expect(ctx, limit+2)
	size := 0
	for event, err := range session.Events(ctx, after) {
		if err != nil {
			return page, err
		}
		if len(page.Items) == limit || size >= listing.PageBytes {
			page.Next = strconv.FormatUint(after, 10)
			break
		}
		item, err := json.Marshal(event)
		if err != nil {
			return page, fmt.Errorf("encode the response: %w", err)
		}
		page.Items = append(page.Items, item)
		size += len(item)
		after = event.Version
	}
	return page, nil
}

// replyPage writes a page an item at a time, so that a slow client holds no second copy.
func replyPage[T any](x *exchange, page projections.Page[T]) error {
	items := page.Items
	page.Items = []T{}
	empty, err := json.Marshal(page)
	if err != nil {
		return fmt.Errorf("encode the response: %w", err)
	}
	opening, closing, _ := bytes.Cut(empty, []byte("[]"))
	x.w.Header().Set("Content-Type", "application/json")
	x.limitWrite()
	// If the client has gone, nobody is left to tell. An item that does not encode leaves
	// a body that is not JSON, which no client can take for a whole page.
	_, _ = fmt.Fprintf(x.w, "%s[", opening)
	for i := range items {
		item, err := json.Marshal(&items[i])
		if err != nil {
			return nil //nolint:nilerr // The status has been sent.
		}
		if i > 0 {
			_, _ = io.WriteString(x.w, ",")
		}
		_, _ = x.w.Write(item)
	}
	_, _ = fmt.Fprintf(x.w, "]%s\n", closing)
	return nil
}
