package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/uuid"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

const (
	// defaultCollector is that of the specification. The exporters' own has HTTPS.
	defaultCollector = "http://localhost:4318"
	// exportWarningEvery keeps a collector that is down from filling the log.
	exportWarningEvery = time.Minute
)

// otlp holds the exports that the OTEL_* variables ask for. One that is off is nil.
type otlp struct {
	traces *sdktrace.TracerProvider
	// metrics are the options of a provider that pushes.
	metrics []sdkmetric.Option
}

// openOTLP waits for no collector, and only warns of a bad variable: those of a proxy
// are its agent's too, and may be meant for that.
func (a *app) openOTLP(ctx context.Context) (exports otlp) {
	logger := a.logger()
	route := func(signal string) string {
		endpoint, err := collectorOf(signal, a.getenv)
		if err != nil {
			logger.Warn(signal+" are not exported", "error", err)
		}
		return endpoint
	}
	traces, metrics := route("traces"), route("metrics")
	if a.ownsProcess {
		reportSDKTo(logger)
	}
	if traces == "" && metrics == "" {
		return exports
	}
	service := describeService(ctx, logger)
	if traces != "" {
		if exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(traces)); err != nil {
			logger.Warn("traces are not exported", "error", err)
		} else {
			exports.traces = sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
		}
	}
	if metrics != "" {
		if exporter, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(metrics)); err != nil {
			logger.Warn("metrics are not exported", "error", err)
		} else {
			exports.metrics = []sdkmetric.Option{sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)), sdkmetric.WithResource(service)}
		}
	}
	return exports
}

// collectorOf returns the URL that "traces" or "metrics" go to, or nothing. The exporters
// read the other variables, but would take a bad endpoint for their default.
func collectorOf(signal string, getenv func(string) string) (string, error) {
	get := func(name string) string {
		return strings.TrimSpace(getenv(strings.Replace(name, "SIGNAL", strings.ToUpper(signal), 1)))
	}
	own, shared := get("OTEL_EXPORTER_OTLP_SIGNAL_ENDPOINT"), get("OTEL_EXPORTER_OTLP_ENDPOINT")
	exporters := strings.Fields(strings.ReplaceAll(strings.ToLower(get("OTEL_SIGNAL_EXPORTER")), ",", " "))
	wanted := slices.Contains(exporters, "otlp") || len(exporters) == 0 && own+shared != ""
	if !wanted || strings.EqualFold(get("OTEL_SDK_DISABLED"), "true") {
		return "", nil
	}
	protocol := cmp.Or(get("OTEL_EXPORTER_OTLP_SIGNAL_PROTOCOL"), get("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	if !strings.HasPrefix(strings.ToLower(protocol), "http/") {
		return "", fmt.Errorf("the OTLP protocol is %.20q, and only HTTP is spoken; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", protocol)
	}
	endpoint, err := url.Parse(cmp.Or(own, shared, defaultCollector))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return "", fmt.Errorf("the OTLP endpoint must be a URL such as %s", defaultCollector)
	}
	if own == "" {
		endpoint = endpoint.JoinPath("v1", signal)
	}
	endpoint.Path = cmp.Or(endpoint.Path, "/")
	return endpoint.String(), nil
}

// describeService gives each process an id of its own, or the counters of two proxies
// would be one series.
func describeService(ctx context.Context, logger *slog.Logger) *resource.Resource {
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(), resource.WithAttributes(
		attribute.String("service.name", "turnstile"),
		attribute.String("service.version", thisBuild().Version),
		attribute.String("service.instance.id", uuid.NewString()),
	), resource.WithFromEnv())
	if err != nil {
		logger.Warn("telemetry lacks some resource attributes", "error", err)
	}
	return service
}

// reportSDKTo takes over what the SDK would print by itself.
func reportSDKTo(logger *slog.Logger) {
	warnings := &rate.Sometimes{Interval: exportWarningEvery}
	global.SetErrorHandler(global.ErrorHandlerFunc(func(err error) {
		level := slog.LevelDebug
		warnings.Do(func() { level = slog.LevelWarn })
		logger.Log(context.Background(), level, "telemetry failed", "error", err)
	}))
	global.SetLogger(logr.New(sdkComplaints{logger}))
}

// sdkComplaints logs the SDK's errors of configuration without their details, which
// may quote a variable that holds a key.
type sdkComplaints struct{ logger *slog.Logger }

func (s sdkComplaints) Error(_ error, step string, _ ...any) {
	s.logger.Warn("an OTEL_* variable is ignored", "step", step)
}

func (sdkComplaints) Init(logr.RuntimeInfo)            {}
func (sdkComplaints) Enabled(int) bool                 { return false }
func (sdkComplaints) Info(int, string, ...any)         {}
func (s sdkComplaints) WithValues(...any) logr.LogSink { return s }
func (s sdkComplaints) WithName(string) logr.LogSink   { return s }
