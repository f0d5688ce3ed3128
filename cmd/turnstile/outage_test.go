//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/natstest"
)

// running is the program as a process that the test talks to.
type running struct {
	t              *testing.T
	stdin          io.Writer
	stdout, stderr *bufio.Reader
	process        *os.Process
	wait           func() error
}

func (s shell) start(args ...string) running {
	cmd := s.process(args...)
	cmd.Stderr = nil
	r := running{t: s.t, stdin: sure(cmd.StdinPipe()), wait: cmd.Wait}
	r.stdout, r.stderr = bufio.NewReader(sure(cmd.StdoutPipe())), bufio.NewReader(sure(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	r.process = cmd.Process
	s.t.Cleanup(func() { _ = cmd.Wait() })
	return r
}

// await returns the next line that has some text.
func (r running) await(from *bufio.Reader, text string) string {
	r.t.Helper()
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			r.t.Fatalf("the output ended without %q", text)
		}
		if strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
	}
}

func (r running) stops() {
	r.t.Helper()
	if err := r.process.Signal(syscall.SIGTERM); err != nil {
		r.t.Fatal(err)
	}
	if err := r.wait(); err != nil {
		r.t.Fatal(err)
	}
}

func (r running) site() *served {
	url := strings.TrimPrefix(r.await(r.stdout, "Listening on "), "Listening on ")
	return &served{t: r.t, printed: map[string]string{"Listening": url}, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func password(word string) string { return "authorization { user: u, password: " + word + " }" }

func onNATS(t *testing.T, url string) shell {
	return shell{t, map[string]string{"TURNSTILE_NATS": url, "TURNSTILE_ACTOR": "operator", tokenVariable: "secret"}}
}

func TestServeWaitsForNATSAndOutlastsARefusedPassword(t *testing.T) {
	t.Parallel()
	node := natstest.Start(t, password("old"))
	node.Stop()
	serve := onNATS(t, strings.Replace(node.URL(), "//", "//u:new@", 1)).start("serve", "--listen", "127.0.0.1:0")
	site := serve.site()
	site.call("", "GET /healthz", "", 200)
	site.call("", "GET /readyz", "", 503)

	node.Restart()
	serve.await(serve.stderr, "Authorization Violation")
	node.Reconfigure(password("new"))
	site.call("secret", "POST /v1/sessions", `{"id": "s"}`, 201)

	// The probe's wait spans many refusals.
	node.Reconfigure(password("old"))
	site.call("", "GET /readyz", "", 503)
	node.Reconfigure(password("new"))
	site.call("secret", "GET /v1/sessions", "", 200, `"id":"s"`)
	site.call("", "GET /readyz", "", 200)
	serve.stops()
}

func TestServeStopsWhileItWaitsForNATS(t *testing.T) {
	t.Parallel()
	node := natstest.Start(t, "")
	node.Stop()
	serve := onNATS(t, node.URL()).start("serve", "--listen", "127.0.0.1:0")
	serve.site()
	serve.await(serve.stderr, "waiting for NATS")
	serve.stops()
}

func TestWhatWaitingCannotMendEndsTheWait(t *testing.T) {
	t.Parallel()
	node := natstest.Start(t, requiresAQuota)
	sh := onNATS(t, node.URL())
	sh.fails(exitFailed, "--max-bytes", "serve", "--listen", "127.0.0.1:0")
	sh.fails(exitFailed, "--max-bytes", "proxy", "--", "/bin/cat")

	node.Stop()
	sh.fails(exitFailed, "missing.creds", "proxy", "--creds", "missing.creds", "--", "/bin/cat")
	proxy := sh.start("proxy", "--", "/bin/cat")
	proxy.await(proxy.stderr, "waiting for NATS")
	node.Restart()
	proxy.await(proxy.stderr, "--max-bytes")
	if err := proxy.wait(); fmt.Sprint(err) != "exit status 1" {
		t.Errorf("the proxy ended with %v", err)
	}
}

// askingAgent opens a session, asks once, and copies what it is then told to stderr.
const askingAgent = `read line; echo '{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}'
echo '{"jsonrpc":"2.0","id":7,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"c","title":"make"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}}'
while read -r line; do echo "agent got $line" >&2; done`

func TestAProxyRecordsAllThatWaitedForNATSAndForAQuota(t *testing.T) {
	t.Parallel()
	node := natstest.Start(t, "")
	sh := onNATS(t, node.URL()).load(modeLine("other", "plan"))
	limitCommits(t, node.URL(), sh.head())
	node.Stop()

	proxy := sh.start("proxy", "--", "/bin/sh", "-c", askingAgent)
	sure(fmt.Fprintln(proxy.stdin, `{"jsonrpc":"2.0","id":1,"method":"session/new","params":{"cwd":"/project","mcpServers":[]}}`))
	id := gjson.Get(proxy.await(proxy.stdout, "session/request_permission"), "id").Raw
	node.Restart()
	sh.fails(exitFailed, "quota", "set", "other", "mode", "yolo")

	// The allow is parked, so a later line overtakes it.
	sure(fmt.Fprintln(proxy.stdin, `{"jsonrpc":"2.0","id":`+id+`,"result":{"outcome":{"outcome":"selected","optionId":"yes"}}}`))
	sure(fmt.Fprintln(proxy.stdin, `{"jsonrpc":"2.0","method":"_later"}`))
	if line := proxy.await(proxy.stderr, "agent got"); !strings.Contains(line, "_later") {
		t.Fatalf("with a full quota the %s", line)
	}
	sh.fails(exitNotFound, "s", "audit", "s")

	limitCommits(t, node.URL(), -1)
	proxy.await(proxy.stderr, `"optionId":"yes"`)
	sh.ok("audit", "s").prints("make", "allowed")
}

func TestAFollowWaitsForItsNamespace(t *testing.T) {
	t.Parallel()
	for _, sh := range []shell{newShell(t), onNATS(t, natstest.Server(t))} {
		follow := sh.start("log", "--follow")
		follow.await(follow.stderr, `no namespace "default"`)
		sh.load(modeLine("s", "plan"))
		follow.await(follow.stdout, "plan")
		follow.stops()
	}
}
