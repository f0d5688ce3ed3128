package httpapi

import (
	"context"
	"net/http"

	"github.com/turnstile/turnstile/internal/hookwire"
)

// hook takes no idempotency key, version or epoch, since a step can be sent again as it is.
func (h *Handler) hook(ctx context.Context, x *exchange) error {
	body, err := decode[hookwire.Step](x)
	if err != nil {
		return err
	}
	step, err := body.Command()
	if err != nil {
		return err
	}
	result, err := x.commit(ctx, h.session(x), step, x.terms())
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, result.Reply)
}
