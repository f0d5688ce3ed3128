package otel

import (
	"context"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// Prometheus is a handler for /metrics with the meter provider that feeds it. It has a
// registry of its own, and checks no credentials.
type Prometheus struct {
	provider *sdkmetric.MeterProvider
	handler  http.Handler
}

// NewPrometheus returns a handler whose [Prometheus.MeterProvider] goes into [Config].
func NewPrometheus() (*Prometheus, error) { return NewPrometheusWith() }

// NewPrometheusWith is [NewPrometheus] with options for the provider, such as a second
// reader that pushes the same metrics elsewhere.
func NewPrometheusWith(options ...sdkmetric.Option) (*Prometheus, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, fmt.Errorf("create the Prometheus exporter: %w", err)
	}
	return &Prometheus{
		provider: sdkmetric.NewMeterProvider(append([]sdkmetric.Option{sdkmetric.WithReader(reader)}, options...)...),
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}, nil
}

// MeterProvider returns the provider whose metrics are served.
func (p *Prometheus) MeterProvider() metric.MeterProvider { return p.provider }

// ServeHTTP answers a scrape.
func (p *Prometheus) ServeHTTP(w http.ResponseWriter, r *http.Request) { p.handler.ServeHTTP(w, r) }

// Close shuts the provider down.
func (p *Prometheus) Close() error { return p.Shutdown(context.Background()) }

// Shutdown is [Prometheus.Close] with a limit on the last push of another reader.
func (p *Prometheus) Shutdown(ctx context.Context) error { return p.provider.Shutdown(ctx) }
