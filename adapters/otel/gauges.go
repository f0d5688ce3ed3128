package otel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/projections"
)

const (
	// headTimeout is how long a collection waits for the log, for each runner.
	headTimeout = 500 * time.Millisecond
	// checkpointAfter is how many events the inbox replays rather than write a checkpoint.
	checkpointAfter = 2000
)

// Observe reports on the whole log until Close: its pending requests, the age of
// the oldest, how requests end and how long they waited, whether it answers, and the
// lag of the inbox that it runs for this. Call it once for a log.
func (t *Telemetry) Observe(log eventlog.Log) error {
	pending, err1 := t.meter.Int64ObservableGauge("turnstile.pending.requests",
		metric.WithUnit("{request}"), metric.WithDescription("Permission requests that wait for an answer."))
	age, err2 := t.meter.Float64ObservableGauge("turnstile.pending.oldest_age",
		metric.WithUnit("s"), metric.WithDescription("Age of the oldest pending request, or 0."))
	up, err3 := t.meter.Int64ObservableGauge("turnstile.log.up",
		metric.WithDescription("1 if the log answered this collection, else 0."))
	lag, err4 := t.lagGauge()
	outcomes, err5 := newTally(t.meter, "turnstile", "the namespace")
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return fmt.Errorf("create instruments: %w", err)
	}
	queue := new(inbox.Queue)
	queue.Before = logTally{outcomes, queue, time.Now()}.take
	// One damaged session must not freeze the gauges of all others.
	runner := projections.Start(log, projections.Config{CheckpointAfter: checkpointAfter, IsolateDamaged: true}, queue)
	if err := t.own(runner.Close); err != nil {
		return err
	}
	return t.register(func(ctx context.Context, observer metric.Observer) {
		var answered int64
		if behind, ok := lagOf(ctx, log, runner); ok {
			answered = 1
			observer.ObserveInt64(lag, behind, metric.WithAttributes(keyProjection.String("inbox")))
		}
		observer.ObserveInt64(up, answered)

		count, oldest := queue.Stats()
		var waited time.Duration
		if count > 0 {
			waited = max(time.Since(oldest), 0) // Another host's clock may be ahead.
		}
		observer.ObserveInt64(pending, int64(count))
		observer.ObserveFloat64(age, waited.Seconds())
	}, pending, age, up, lag)
}

// Runner is what follows the log and knows how far it has come, such as a
// [projections.Runner] or the relay of package bus.
type Runner interface {
	Position() eventlog.Position
}

// ObserveRunner reports a runner's lag under a name, until Close.
func (t *Telemetry) ObserveRunner(name string, log eventlog.Log, runner Runner) error {
	lag, err := t.lagGauge()
	if err != nil {
		return fmt.Errorf("create instruments: %w", err)
	}
	return t.register(func(ctx context.Context, observer metric.Observer) {
		if behind, ok := lagOf(ctx, log, runner); ok {
			observer.ObserveInt64(lag, behind, metric.WithAttributes(keyProjection.String(name)))
		}
	}, lag)
}

func (t *Telemetry) lagGauge() (metric.Int64ObservableGauge, error) {
	return t.meter.Int64ObservableGauge("turnstile.projection.lag",
		metric.WithUnit("{commit}"), metric.WithDescription("Commits that a projection has yet to see."))
}

// lagOf reports false if the log does not answer, since a lag of 0 would be a lie.
func lagOf(ctx context.Context, log eventlog.Log, runner Runner) (int64, bool) {
	ctx, cancel := context.WithTimeout(ctx, headTimeout)
	defer cancel()
	head, err := log.Head(ctx)
	return int64(head - min(runner.Position(), head)), err == nil
}

func (t *Telemetry) register(observe func(context.Context, metric.Observer), gauges ...metric.Observable) error {
	registration, err := t.meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		observe(ctx, observer)
		return nil
	}, gauges...)
	if err != nil {
		return fmt.Errorf("register gauges: %w", err)
	}
	return t.own(registration.Unregister)
}
