package httpapi

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// Anybody can cause a refusal, so only this many are logged.
const (
	refusalsPerSecond = 20
	refusalBurst      = 200
)

// refusalLog logs who was refused what. It leaves out headers, bodies, queries and a
// problem's detail, which may quote them.
type refusalLog struct {
	logger *slog.Logger
	// Each has a budget of its own, so that a flood of one kind hides no other.
	tokens, limits, commands refusalBudget
}

type refusalBudget struct {
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newRefusalLog(logger *slog.Logger) *refusalLog {
	l := &refusalLog{logger: logger}
	for _, budget := range []*refusalBudget{&l.tokens, &l.limits, &l.commands} {
		budget.limiter = rate.NewLimiter(refusalsPerSecond, refusalBurst)
	}
	return l
}

func (l *refusalLog) record(x *exchange, p *problem) {
	level, message, budget := slog.LevelInfo, "a command was refused", &l.commands
	switch {
	case p.Status >= http.StatusInternalServerError:
		return // It has been logged as a failure.
	case p.Status == http.StatusUnauthorized && x.r.Header.Get("Authorization") == "":
		message, budget = "a request without a token was refused", &l.tokens // The console begins with one.
	case p.Status == http.StatusUnauthorized:
		level, message, budget = slog.LevelWarn, "a token was refused", &l.tokens
	case p.Status == http.StatusTooManyRequests:
		level, message, budget = slog.LevelWarn, "a request was over a limit", &l.limits
	case p.Status == http.StatusForbidden && x.identity.Actor.ID == "":
		level, message, budget = slog.LevelWarn, "a request from another site was refused", &l.tokens
	case p.Status == http.StatusForbidden:
		level, message = slog.LevelWarn, "a request was forbidden"
	case x.route.need <= reader:
		level, message = slog.LevelDebug, "a read was refused"
	}
	if !l.logger.Enabled(x.r.Context(), level) {
		return
	}
	if !budget.limiter.Allow() {
		budget.skipped.Add(1)
		return
	}
	attrs := describe(x, p)
	if skipped := budget.skipped.Swap(0); skipped > 0 {
		attrs = append(attrs, slog.Int64("skipped", skipped))
	}
	l.logger.LogAttrs(x.r.Context(), level, message, attrs...)
}

func describe(x *exchange, p *problem) []slog.Attr {
	attrs := []slog.Attr{slog.Int("status", p.Status), slog.String("code", p.Code), slog.String("client", x.r.RemoteAddr)}
	if x.route.path != "" {
		attrs = append(attrs, slog.String("route", x.route.method+" "+x.route.path))
	}
	if x.identity.Actor.ID == "" {
		return attrs
	}
	attrs = append(attrs, slog.String("actor", x.identity.Actor.String()))
	if session := x.sessionID(); session != "" {
		attrs = append(attrs, slog.String("session", fmt.Sprintf("%.300s", session)))
	}
	return attrs
}
