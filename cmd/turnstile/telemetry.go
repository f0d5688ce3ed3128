package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/otel"
	"github.com/turnstile/turnstile/eventlog"
)

// flushTimeout is how long a collector may delay the end of a command.
const flushTimeout = time.Second

// telemetry is a host's instruments, with the providers behind them.
type telemetry struct {
	*otel.Telemetry
	// metrics is nil unless they can be scraped.
	metrics   *otel.Prometheus
	shutdowns []func(context.Context) error
	logger    *slog.Logger
}

// measureSite returns the telemetry of serve, which reports on the whole log.
func (a *app) measureSite(ctx context.Context, log eventlog.Log) (*telemetry, error) {
	exports := a.openOTLP(ctx)
	metrics, err := otel.NewPrometheusWith(exports.metrics...)
	if err != nil {
		return nil, err
	}
	t := &telemetry{metrics: metrics, shutdowns: []func(context.Context) error{metrics.Shutdown}, logger: a.logger()}
	err = t.start(exports, otel.Config{MeterProvider: metrics.MeterProvider()})
	if err == nil {
		err = t.Observe(log)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// measureProxy returns the options of a host that reports on its own sessions, or none
// if nothing is exported. No fault of telemetry keeps an agent from running.
func (a *app) measureProxy(ctx context.Context) (options []turnstile.Option, flush func()) {
	exports := a.openOTLP(ctx)
	if exports.traces == nil && exports.metrics == nil {
		return nil, func() {}
	}
	t := &telemetry{logger: a.logger()}
	var config otel.Config
	if exports.metrics != nil {
		provider := sdkmetric.NewMeterProvider(exports.metrics...)
		config.MeterProvider, t.shutdowns = provider, append(t.shutdowns, provider.Shutdown)
	}
	if err := t.start(exports, config); err != nil {
		t.logger.Warn("telemetry is off", "error", err)
		return nil, t.close
	}
	return []turnstile.Option{turnstile.WithInterceptor(t.Intercept)}, t.close
}

func (t *telemetry) start(exports otlp, config otel.Config) (err error) {
	if exports.traces != nil {
		config.TracerProvider, t.shutdowns = exports.traces, append(t.shutdowns, exports.traces.Shutdown)
	}
	t.Telemetry, err = otel.New(config)
	return err
}

// close sends what is left, while the gauges can still be read.
func (t *telemetry) close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	failures := make([]error, len(t.shutdowns))
	var flushing sync.WaitGroup
	for i, shutdown := range t.shutdowns {
		flushing.Go(func() { failures[i] = shutdown(ctx) })
	}
	flushing.Wait()
	if err := errors.Join(failures...); err != nil {
		t.logger.Warn("the last telemetry was not exported", "error", err)
	}
	if t.Telemetry != nil {
		_ = t.Close() // Only a checkpoint can be lost.
	}
}
