package otel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/turnstile/turnstile/eventlog"
)

// Log returns a log that counts and times the appends that pass through it.
// Closing either log closes both.
func (t *Telemetry) Log(log eventlog.Log) eventlog.Log {
	// A counter that is absent until its first step hides that step from a rate.
	for _, counter := range []metric.Int64Counter{t.commits, t.events, t.conflicts} {
		counter.Add(context.Background(), 0)
	}
	return &measuredLog{Log: log, telemetry: t}
}

type measuredLog struct {
	eventlog.Log
	telemetry *Telemetry
}

func (l *measuredLog) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	t, began := l.telemetry, time.Now()
	position, err := l.Log.Append(ctx, commit, after)
	outcome, _ := outcomeOf(err)
	t.appendTime.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(keyOutcome.String(outcome)))
	switch {
	case err == nil:
		t.commits.Add(ctx, 1)
		t.events.Add(ctx, int64(len(commit.Records)))
	case errors.Is(err, eventlog.ErrConflict):
		t.conflicts.Add(ctx, 1)
	}
	return position, err
}

// Listen implements [eventlog.Listener], which embedding the log would hide.
func (l *measuredLog) Listen(ctx context.Context, session string, to eventlog.Receiver) (func(), error) {
	return eventlog.Listen(ctx, l.Log, session, to)
}
