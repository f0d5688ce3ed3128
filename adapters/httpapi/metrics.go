package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// scopedMetrics has the names of package otel, so that one alert serves any token.
const scopedMetrics = `# HELP turnstile_pending_requests Permission requests that wait for an answer.
# TYPE turnstile_pending_requests gauge
turnstile_pending_requests %d
# HELP turnstile_pending_oldest_age_seconds Age of the oldest pending request, or 0.
# TYPE turnstile_pending_oldest_age_seconds gauge
turnstile_pending_oldest_age_seconds %g
`

func (h *Handler) metrics(ctx context.Context, x *exchange) error {
	if x.scoped() {
		return h.metricsOfScope(ctx, x)
	}
	x.limitWrite()
	h.config.Metrics.ServeHTTP(x.w, x.r.WithContext(ctx))
	return nil
}

// metricsOfScope leaves out the server's own metrics, which count the work of all sessions.
func (h *Handler) metricsOfScope(ctx context.Context, x *exchange) error {
	waiting, err := h.host.Sessions(ctx, projections.Query{Scope: x.identity.Scope, Phase: fsm.RequiresAction})
	if err := unlessServed(waiting.Damaged, err); err != nil {
		return err
	}
	oldest, err := h.host.Pending(ctx, projections.Query{Scope: x.identity.Scope, Limit: 1})
	if err := unlessServed(oldest.Damaged, err); err != nil {
		return err
	}
	var pending int
	for _, session := range waiting.Items {
		pending += session.OpenRequests
	}
	var age time.Duration
	if len(oldest.Items) > 0 {
		age = max(time.Since(oldest.Items[0].Time), 0) // Another host's clock may be ahead.
	}
	x.write(http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", fmt.Appendf(nil, scopedMetrics, pending, age.Seconds()))
	return nil
}
