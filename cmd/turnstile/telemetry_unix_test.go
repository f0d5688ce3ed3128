//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// proxied runs a proxy whose agent opens a session and prints its OTEL_SERVICE_NAME, and
// returns all that the proxy wrote.
func (s shell) proxied(args ...string) (stdout, stderr string) {
	const agent = `read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s","_meta":{"name":"'$OTEL_SERVICE_NAME'"}}}'; read -r _; exit 0`
	cmd := s.process(append(append([]string{"proxy"}, args...), "--", "/bin/sh", "-c", agent)...)
	stdin, lines := sure(cmd.StdinPipe()), bufio.NewReader(sure(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/work"}}`)
	stdout, _ = lines.ReadString('\n')
	stdin.Close()
	stdout += string(sure(io.ReadAll(lines)))
	if err := cmd.Wait(); err != nil || strings.Count(stdout, "\n") != 1 {
		s.t.Fatalf("%v: %s%s", err, stdout, cmd.Stderr)
	}
	return stdout, fmt.Sprint(cmd.Stderr)
}

func TestAProxyExportsAndLeavesItsAgentTheVariables(t *testing.T) {
	url, posts := listening(t)
	sh := newShell(t)
	sh.env["OTEL_EXPORTER_OTLP_ENDPOINT"], sh.env["OTEL_SERVICE_NAME"] = url, "fleet"
	stdout, _ := sh.proxied("--log-level", "debug")
	hasAll(t, stdout, `"name":"fleet"`)
	hasAll(t, <-posts+<-posts, "/v1/traces", "turnstile attach", "/v1/metrics", "turnstile.command.duration", "fleet")
}

func TestACollectorThatNeverAnswersDoesNotKeepAProxyFromEnding(t *testing.T) {
	silent := sure(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	sh := newShell(t)
	sh.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://" + silent.Addr().String()
	// With these, a proxy that waited for its exports would outlast the test.
	for _, name := range []string{"OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_METRIC_EXPORT_TIMEOUT"} {
		sh.env[name] = "3600000"
	}
	sh.env["OTEL_BSP_SCHEDULE_DELAY"], sh.env["OTEL_METRIC_EXPORT_INTERVAL"] = "1", "1"
	sh.env["OTEL_EXPORTER_OTLP_HEADERS"] = "key=hush%zz,hush"
	_, stderr := sh.proxied("--log-format", "json")
	hasAll(t, stderr, "an OTEL_* variable is ignored", "the last telemetry was not exported")
	for line := range strings.Lines(stderr) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "hush") {
			t.Errorf("it logged %s", line)
		}
	}
}
