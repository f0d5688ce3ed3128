package httpapi

import (
	"context"
	"net/http"

	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

func (h *Handler) listPending(ctx context.Context, x *exchange) error {
	switch detail := x.query("detail"); detail {
	case "", "false":
		return list(ctx, x, h.pending)
	case "true":
		return list(ctx, x, func(ctx context.Context, query projections.Query) (projections.Page[view.Detail], error) {
			return h.views.Pending(ctx, query, x.answerer())
		})
	default:
		return invalid("detail is %.40q; give true or false", detail)
	}
}

func (h *Handler) pending(ctx context.Context, query projections.Query) (projections.Page[view.Request], error) {
	page, err := h.host.Pending(ctx, query)
	return projections.Page[view.Request]{Items: view.RequestsOf(page.Items), Next: page.Next, Damaged: page.Damaged}, err
}

func (h *Handler) showRecord(ctx context.Context, x *exchange) error {
	state, err := h.state(ctx, x)
	if err != nil {
		return err
	}
	record, err := h.views.Record(ctx, state, x.params["permission"], x.answerer())
	if err := h.vet(ctx, x, err); err != nil {
		return err
	}
	x.tag(state.Version)
	return x.reply(http.StatusOK, record)
}

// answerer returns the caller as the routes that allow and deny would take it.
func (x *exchange) answerer() view.Caller {
	return view.Caller{
		Actor: x.identity.Actor, Scope: x.identity.Scope, Barred: operator.check(x.identity),
		Explain: func(err error) (code, cause string) {
			p := x.explain(err)
			return p.Code, p.Cause
		},
	}
}
