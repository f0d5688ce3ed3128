package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

func TestTheVariablesThatChooseACollector(t *testing.T) {
	const shared = "OTEL_EXPORTER_OTLP_ENDPOINT=http://c:1/base/ "
	for variables, want := range map[string]string{
		"":                                  "",
		"OTEL_SERVICE_NAME=x":               "",
		"OTEL_METRICS_EXPORTER=otlp":        "",
		"OTEL_TRACES_EXPORTER=console,otlp": "http://localhost:4318/v1/traces",
		shared:                              "http://c:1/base/v1/traces",
		shared + "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://d":                                  "https://d/",
		shared + "OTEL_TRACES_EXPORTER=none":                                                     "",
		shared + "OTEL_SDK_DISABLED=TRUE":                                                        "",
		shared + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":                                              "error",
		shared + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json": "http://c:1/base/v1/traces",
		"OTEL_EXPORTER_OTLP_ENDPOINT=c:4318":                                                     "error",
	} {
		env := map[string]string{}
		for _, variable := range strings.Fields(variables) {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		got, err := collectorOf("traces", func(name string) string { return env[name] })
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%s: got %q (%v), want %q", variables, got, err, want)
		}
	}
}

func TestServeExportsWhatItHasAsItEnds(t *testing.T) {
	url, posts := listening(t)
	t.Run("serve", func(t *testing.T) {
		sh := newShell(t)
		sh.env[tokenVariable], sh.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = "secret", url
		site := sh.serving("serve")
		site.call("secret", "POST /v1/sessions", `{"id": "s"}`, http.StatusCreated)
		site.call("secret", "GET /metrics", "", http.StatusOK, "turnstile_commits_total 1")
	})
	hasAll(t, <-posts+<-posts, "/v1/traces", "turnstile init", "/v1/metrics", "turnstile.pending.requests", "service.instance.id")
}

func TestLogsHaveALevelAndAFormat(t *testing.T) {
	sh := newShell(t)
	sh.fails(exitUsage, "choose debug, info, warn or error", "serve", "--log-level", "loud")
	sh.fails(exitUsage, "choose text or json", "serve", "--log-format", "xml")
	sh.env["TURNSTILE_LOG_FORMAT"] = "json"
	stderr := sh.pipe("", "serve", "--tokens", "no\u202efile").exits(exitFailed).stderr
	var record struct{ Level, Msg string }
	if json.Unmarshal([]byte(stderr), &record) != nil || record.Level != "ERROR" || !strings.Contains(record.Msg, "no\u202efile") || strings.Contains(stderr, "\u202e") {
		t.Errorf("got %q", stderr)
	}
	for level, want := range map[logLevel]int{"": 1, "debug": 3, "info": 2, "error": 0} {
		var lines strings.Builder
		logger := (&app{stderr: &lines, logs: logFlags{level: level}}).logger()
		logger.Debug("a")
		logger.Info("b")
		logger.Warn("c")
		if got := strings.Count(lines.String(), "\n"); got != want {
			t.Errorf("level %q logs %d lines, want %d", level, got, want)
		}
	}
}
