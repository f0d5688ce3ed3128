package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/internal/natstest"
)

// refusals matches the lines that a server logs for the callers that it turns away.
var refusals = regexp.MustCompile(`(?m)^.* status=40[13] .*\n`)

// served is a command that serves HTTP until the test ends.
type served struct {
	t *testing.T
	// printed holds the value on each line of the announcement, by its first word.
	printed map[string]string
	client  *http.Client
}

func (s shell) serving(args ...string) *served {
	ctx, stop := context.WithCancel(context.Background())
	stdout, writer := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		defer writer.Close()
		if code, stderr := s.exec(ctx, nil, writer, append(args, "--listen", "127.0.0.1:0")...); code != exitDone || refusals.ReplaceAllString(stderr, "") != "" {
			s.t.Errorf("%q: exit %d: %s", args, code, stderr)
		}
	})
	site := &served{t: s.t, printed: map[string]string{}, client: &http.Client{Transport: &http.Transport{}}}
	s.t.Cleanup(func() { stop(); running.Wait(); site.client.CloseIdleConnections() })
	for lines := bufio.NewScanner(stdout); site.printed["Console"] == ""; {
		if !lines.Scan() {
			s.t.Fatal("it ended without serving")
		}
		fields := strings.Fields(strings.Replace(lines.Text(), " on ", " ", 1))
		site.printed[fields[0]] = fields[1]
	}
	running.Go(func() { _, _ = io.Copy(io.Discard, stdout) })
	return site
}

// call checks a route's status and some text of its body.
func (s *served) call(token, route, body string, status int, texts ...string) {
	s.t.Helper()
	response := s.send(token, route, body)
	defer response.Body.Close()
	got := string(sure(io.ReadAll(response.Body)))
	for _, text := range append(texts, "") {
		if response.StatusCode != status || !strings.Contains(got, text) {
			s.t.Fatalf("%s: got %d %s, want %d with %q", route, response.StatusCode, got, status, text)
		}
	}
}

func (s *served) send(token, route, body string) *http.Response {
	method, path, _ := strings.Cut(route, " ")
	request := sure(http.NewRequestWithContext(s.t.Context(), method, s.printed["Listening"]+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	return sure(s.client.Do(request))
}

// awaitEvent returns once the log has an event with all of some texts.
func (s *served) awaitEvent(token string, texts ...string) {
	s.t.Helper()
	response := s.send(token, "GET /v1/events", "")
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		found := true
		for _, text := range texts {
			found = found && strings.Contains(lines.Text(), text)
		}
		if found {
			return
		}
	}
	s.t.Fatalf("the stream ended without %q", texts)
}

func TestServeGeneratesATokenSweepsAndMeasures(t *testing.T) {
	site := newShell(t).load(askLine("s", "make")).serving("serve")
	token := site.printed["Token"]
	if len(token) < weakTokenBytes || strings.Contains(site.printed["Console"], token) {
		t.Fatalf("it printed %v", site.printed)
	}
	site.call("", "GET /v1/pending", "", 401)
	site.call("", "GET /metrics", "", 401)
	site.call("", "GET /readyz", "", 200)
	site.call(token, "POST /v1/sessions/s/permissions/p1/allow", "", 200, `"id":"operator"`)
	site.call(token, "GET /metrics", "", 200, "turnstile_commits_total 1")

	site.call(token, "POST /v1/sessions/s/permissions", `{"title": "soon over", "timeout": "10ms"}`, 201)
	site.awaitEvent(token, `"outcome":"expired"`)
}

func TestServeTakesNamedTokensAndPrintsNone(t *testing.T) {
	sh := newShell(t).load(askLine("s", "make"))
	sh.env[tokenVariable] = "secret-owner"
	site := sh.serving("serve", "--tokens", sh.file("tokens", "# Callers\r\n\r\nauditor read secret-r\r\nservice:bot  full  secret-f\r\n"))
	if printed := fmt.Sprint(site.printed); strings.Contains(printed, "secret") || strings.Contains(printed, "Token") {
		t.Errorf("it printed %s", printed)
	}
	site.call("secret-owner", "GET /v1/me", "", 200, `"operator"`, `"admin"`)
	site.call("secret-r", "POST /v1/sessions/s/permissions/p1/deny", "", 403)
	site.call("secret-f", "POST /v1/sessions/s/permissions/p1/deny", "", 200)
	sh.ok("audit", "s", "--json").prints("service:bot")

	// A session is the JSON of show.
	site.call("secret-r", "GET /v1/sessions/s", "", 200, string(sure(json.Marshal(json.RawMessage(sh.ok("show", "s", "--json").stdout)))))
}

func TestServeOverTLS(t *testing.T) {
	// A test server lends its certificate, and a client that trusts it.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	sh := newShell(t)
	file := func(kind string, der []byte) string {
		return sh.file("pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	site := sh.load(askLine("s", "make")).serving("serve", "--https-cert", file("CERTIFICATE", lender.Certificate().Raw),
		"--https-key", file("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))))
	site.client = lender.Client()
	site.awaitEvent(site.printed["Token"], "permission_requested")
	response := site.send("", "GET /healthz", "")
	defer response.Body.Close()
	if response.TLS == nil || response.ProtoMajor != 2 {
		t.Errorf("it spoke %s at %s", response.Proto, site.printed["Listening"])
	}
}

func TestServeExplainsBadFlags(t *testing.T) {
	sh := newShell(t)
	taken := sure(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	fails := func(code int, text string, args ...string) {
		t.Helper()
		sh.fails(code, text, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...).omits("secret")
	}
	fails(exitUsage, "give HOST:PORT", "--listen", "8080")
	fails(exitFailed, "another address", "--listen", taken.Addr().String())
	fails(exitUsage, "at least 1", "--rate", "0")
	fails(exitUsage, "go together", "--https-cert", "cert.pem")
	fails(exitUsage, "a scheme and a host", "--allow-origin", "app.test")
	fails(exitUsage, "no token", "--tokens", sh.file("tokens", "# none\n"))
	fails(exitUsage, "line 2", "--tokens", sh.file("tokens", "a full secret\nb secret"))
	fails(exitUsage, "read, agent, full or admin", "--tokens", sh.file("tokens", "a secret full"))
	fails(exitUsage, "service:NAME", "--tokens", sh.file("tokens", "policy:level full secret"))
	fails(exitUsage, "the same token", "--tokens", sh.file("tokens", "a full secret\nb read secret"))
}

func TestServeWarnsOfWhatANetworkExposes(t *testing.T) {
	short, network := []httpapi.Token{{Secret: "short"}}, net.IPv4zero
	got := []int{len(exposure(net.IPv6loopback, false, short)), len(exposure(network, true, nil)), len(exposure(network, false, short))}
	if fmt.Sprint(got) != "[0 0 2]" {
		t.Errorf("the numbers of warnings are %v", got)
	}
}

func TestDemoServesAgentsThatRespond(t *testing.T) {
	site := newShell(t).serving("demo", "--serve")
	token := site.printed["Token"]
	site.awaitEvent(token, "search-cache", "permission_requested")
	site.call(token, "POST /v1/sessions/search-cache/permissions/p1/allow", `{"option": "auto-edit"}`, 200)
	site.awaitEvent(token, "search-cache", "mode_changed", `"mode":"auto-edit"`)
	site.call(token, "PUT /v1/sessions/search-cache/settings/model?wait=1m", `{"value": "fast"}`, 200, `"model":"fast"`)
}

func TestARequestThroughAProxyIsAnsweredOverHTTPOnAnotherHost(t *testing.T) {
	sh := shell{t, map[string]string{"TURNSTILE_NATS": natstest.Server(t), "TURNSTILE_ACTOR": "operator", tokenVariable: "secret"}}
	site := sh.serving("serve")

	editor, editorSide := net.Pipe()
	agent, agentSide := net.Pipe()
	proxy := &acp.Proxy{Host: sh.host().Host}
	var running sync.WaitGroup
	running.Go(func() {
		if err := proxy.Run(context.Background(), acp.Peer{Reader: editorSide, Writer: editorSide}, acp.Peer{Reader: agentSide, Writer: agentSide}); err != nil {
			t.Error(err)
		}
	})
	defer func() { editor.Close(); agent.Close(); running.Wait() }()
	toEditor, toAgent := bufio.NewReader(editor), bufio.NewReader(agent)
	expect := func(from *bufio.Reader, text string) {
		t.Helper()
		if line := sure(from.ReadString('\n')); !strings.Contains(line, text) {
			t.Fatalf("got %s, want %s", line, text)
		}
	}
	sure(fmt.Fprintln(editor, `{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/project","mcpServers":[]}}`))
	expect(toAgent, "session/new")
	sure(fmt.Fprintln(agent, `{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}`))
	expect(toEditor, "sessionId")
	sure(fmt.Fprintln(agent, `{"jsonrpc":"2.0","id":7,"method":"session/request_permission","params":{"sessionId":"s",`+
		`"toolCall":{"toolCallId":"c","title":"make"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}}`))
	expect(toEditor, "session/request_permission")

	site.call("secret", "GET /v1/pending", "", 200, `"title":"make"`)
	site.call("secret", "POST /v1/sessions/s/permissions/p1/allow", "", 200)
	expect(toAgent, `"optionId":"yes"`)
	expect(toEditor, "$/cancel_request")
	site.call("secret", "POST /v1/sessions/s/permissions/p1/deny", "", 409, `"outcome":"allowed"`)
}
