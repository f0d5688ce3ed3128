package otel_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/otel"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

// A host with Prometheus metrics.
func Example() {
	log := memlog.New()
	defer log.Close()

	metrics, err := otel.NewPrometheus() // Mount this at /metrics.
	check(err)
	defer metrics.Close()
	telemetry, err := otel.New(otel.Config{MeterProvider: metrics.MeterProvider()})
	check(err)
	defer telemetry.Close()
	check(telemetry.Observe(log))

	host, err := turnstile.New(telemetry.Log(log), turnstile.WithInterceptor(telemetry.Intercept))
	check(err)
	defer host.Close()
	check(host.Session("sess_1").Init(context.Background(), fsm.Init{Mode: "ask"}))

	page := httptest.NewRecorder()
	metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "turnstile_commits_total") {
			fmt.Print(line)
		}
	}
	// Output: turnstile_commits_total 1
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
