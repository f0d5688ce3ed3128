package otel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

const (
	keyCommand    = attribute.Key("turnstile.command")
	keyOutcome    = attribute.Key("turnstile.outcome")
	keySession    = attribute.Key("turnstile.session")
	keyActorKind  = attribute.Key("turnstile.actor.kind")
	keyVersion    = attribute.Key("turnstile.version")
	keyPermission = attribute.Key("turnstile.permission")
	keyProjection = attribute.Key("turnstile.projection")
	keyVia        = attribute.Key("turnstile.via")
	keyRule       = attribute.Key("turnstile.rule")

	traceParentHeader = "traceparent"
)

// Intercept is a [turnstile.Interceptor] that times each command and gives it a span.
//
// The span's parent is the span in ctx, or else the W3C traceparent in the call.
// If the call's belongs to another trace than ctx, the call's is the parent and
// the other is linked. The span's own traceparent is stored with the events,
// unless the call has a trace id of another form, which is left alone.
func (t *Telemetry) Intercept(
	ctx context.Context, call turnstile.Call, next func(context.Context, turnstile.Call) (turnstile.Result, error),
) (turnstile.Result, error) {
	name, began := call.Command.CommandName(), time.Now()
	options := []trace.SpanStartOption{trace.WithAttributes(
		keyCommand.String(name), keySession.String(call.Session), keyActorKind.String(call.Actor.Kind),
	)}
	ambient, carried := trace.SpanContextFromContext(ctx), parseTraceParent(call.Trace)
	if carried.IsValid() && carried.TraceID() != ambient.TraceID() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, carried)
		if ambient.IsValid() {
			options = append(options, trace.WithLinks(trace.Link{SpanContext: ambient}))
		}
	}
	ctx, span := t.tracer.Start(ctx, "turnstile "+name, options...)
	defer span.End()
	// A tracer that is off hands back the parent, which says nothing new.
	if own := span.SpanContext(); call.Trace == "" || carried.IsValid() && !own.IsRemote() && !own.Equal(ambient) {
		call.Trace = formatTraceParent(ctx)
	}

	result, err := next(ctx, call)

	outcome, failed := outcomeOf(err)
	t.commandTime.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(keyCommand.String(name), keyOutcome.String(outcome)))
	span.SetAttributes(keyOutcome.String(outcome))
	if err == nil {
		t.agents.takeOwn(ctx, result.Decision)
		span.SetAttributes(keyVersion.Int64(int64(result.State.Version)))
	}
	if result.Permission != "" {
		span.SetAttributes(keyPermission.String(result.Permission))
	}
	if failed {
		span.SetStatus(codes.Error, err.Error())
	}
	return result, err
}

func parseTraceParent(text string) trace.SpanContext {
	if text == "" {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{traceParentHeader: text}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func formatTraceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceParentHeader]
}

// outcomeOf names an error with one of a few fixed words. A refusal is no
// failure: it is the rules at work.
func outcomeOf(err error) (outcome string, failed bool) {
	switch {
	case err == nil:
		return "ok", false
	case errors.Is(err, turnstile.ErrForbidden):
		return "forbidden", false
	case errors.Is(err, fsm.ErrRefused):
		return "refused", false
	case errors.Is(err, fsm.ErrNotFound):
		return "not_found", false
	case errors.Is(err, fsm.ErrInvalid), errors.Is(err, fsm.ErrTooLarge),
		errors.Is(err, eventlog.ErrInvalid), errors.Is(err, eventlog.ErrTooLarge):
		return "invalid", false
	case errors.Is(err, eventlog.ErrUnknownOutcome):
		return "unknown", true
	case errors.Is(err, eventlog.ErrConflict):
		return "conflict", true
	case errors.Is(err, eventlog.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
		return "unavailable", true
	case errors.Is(err, context.Canceled):
		return "cancelled", false
	}
	return "failed", true
}
