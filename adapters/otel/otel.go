// Package otel reports a host's work to OpenTelemetry: a span per command, and
// metrics of commands, appends, pending requests, their outcomes and projection lag.
//
// A [Telemetry] is joined to a host in two places: [Telemetry.Log] wraps its log,
// and [Telemetry.Intercept] is its interceptor. It uses only the providers that it
// is given, never the global ones. No metric has a session, an actor or any other
// unbounded value as a label, and no span holds the text of a request.
package otel

import (
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/turnstile/turnstile/adapters/otel"

// Config says where telemetry goes. A provider that is nil turns its signal off.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// Telemetry holds the instruments of one host. It is safe for concurrent use.
type Telemetry struct {
	tracer trace.Tracer
	meter  metric.Meter

	commandTime, appendTime    metric.Float64Histogram
	commits, events, conflicts metric.Int64Counter
	// agents counts the requests of the agents that this host holds.
	agents *tally

	mu      sync.Mutex
	closers []func() error
	closed  bool
}

// New returns telemetry on providers, which stay the caller's to shut down.
func New(config Config) (*Telemetry, error) {
	if config.TracerProvider == nil {
		config.TracerProvider = tracenoop.NewTracerProvider()
	}
	if config.MeterProvider == nil {
		config.MeterProvider = metricnoop.NewMeterProvider()
	}
	t := &Telemetry{tracer: config.TracerProvider.Tracer(scope), meter: config.MeterProvider.Meter(scope)}

	// The default buckets are meant for milliseconds, and would hold every append in one.
	buckets := metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10)
	var failures [6]error
	t.commandTime, failures[0] = t.meter.Float64Histogram("turnstile.command.duration",
		metric.WithUnit("s"), metric.WithDescription("Time to run a command."), buckets)
	t.appendTime, failures[1] = t.meter.Float64Histogram("turnstile.append.duration",
		metric.WithUnit("s"), metric.WithDescription("Time to append a commit to the log."), buckets)
	t.commits, failures[2] = t.meter.Int64Counter("turnstile.commits",
		metric.WithUnit("{commit}"), metric.WithDescription("Commits that this host appended."))
	t.events, failures[3] = t.meter.Int64Counter("turnstile.events",
		metric.WithUnit("{event}"), metric.WithDescription("Events in those commits."))
	t.conflicts, failures[4] = t.meter.Int64Counter("turnstile.conflicts",
		metric.WithUnit("{conflict}"), metric.WithDescription("Appends that lost to another writer."))
	t.agents, failures[5] = newTally(t.meter, "turnstile.agent", "this host's agents")
	if err := errors.Join(failures[:]...); err != nil {
		return nil, fmt.Errorf("create instruments: %w", err)
	}
	return t, nil
}

// Close stops what [Telemetry.Observe] and [Telemetry.ObserveRunner] started.
// Call it before the log is closed.
func (t *Telemetry) Close() error {
	t.mu.Lock()
	closers := t.closers
	t.closers, t.closed = nil, true
	t.mu.Unlock()
	var failures []error
	for i := len(closers) - 1; i >= 0; i-- {
		failures = append(failures, closers[i]())
	}
	return errors.Join(failures...)
}

// ErrClosed means that the telemetry has been closed.
var ErrClosed = errors.New("the telemetry is closed")

// own has Close call a function, or calls it now if Close has been.
func (t *Telemetry) own(closer func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return errors.Join(ErrClosed, closer())
	}
	t.closers = append(t.closers, closer)
	return nil
}
