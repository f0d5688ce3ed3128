// Package python_test runs the agent and the approver of this directory against a server.
package python_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// python returns a script's command, whose token is its name.
func python(t *testing.T, server *httptest.Server, name string, args ...string) *exec.Cmd {
	if exec.Command("python3", "-c", "import sys; sys.exit(sys.version_info < (3, 10))").Run() != nil {
		t.Skip("it needs Python 3.10 or later")
	}
	cmd := exec.CommandContext(t.Context(), "python3", append([]string{"-B", "-S", name + ".py"}, args...)...)
	cmd.Env = append(os.Environ(), "TURNSTILE_URL="+server.URL, "TURNSTILE_TOKEN="+name, "no_proxy=*")
	return cmd
}

func TestTheApproverAnswersItsTeamsAgent(t *testing.T) {
	host := testkit.NewHost(t, testkit.NewLog(t))
	for id, team := range map[string]string{"earlier": "red", "theirs": "blue"} {
		testkit.OK(t, host.Session(id).Init(t.Context(), fsm.Init{Labels: map[string]string{"team": team}}))
		testkit.Must(host.Session(id).Do(t.Context(), fsm.Ask{Title: "Clean", Input: []byte(`{"command": "make clean"}`)}))
	}
	token := func(name string, access httpapi.Access) httpapi.Token {
		actor, red := fsm.Actor{Kind: fsm.ActorService, ID: name}, fsm.ScopeOf(map[string]string{"team": "red"})
		return httpapi.Token{Secret: name, Identity: httpapi.Identity{Actor: actor, Access: access, Scope: red}}
	}
	handler := testkit.Must(httpapi.New(host, httpapi.Config{
		Authenticate: testkit.Must(httpapi.Tokens(token("agent", httpapi.AccessAgent), token("approver", httpapi.AccessFull))),
	}))
	// The reply to the agent's first request is cut short, after that has been answered.
	var lose sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/permissions") {
			lose.Do(func() {
				handler.ServeHTTP(httptest.NewRecorder(), r)
				w.Header().Set("Content-Length", "100")
				_ = http.NewResponseController(w).Flush()
				panic(http.ErrAbortHandler)
			})
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	approver := python(t, server, "approver", "make test")
	approver.Stderr = t.Output()
	answers := bufio.NewScanner(testkit.Must(approver.StdoutPipe()))
	testkit.OK(t, approver.Start())
	t.Cleanup(func() { _ = approver.Wait() })
	answered := func(want string) {
		t.Helper()
		answers.Scan()
		testkit.Same(t, answers.Text(), want)
	}
	answered("denied: 'make clean' in 'earlier'")

	printed := testkit.Must(python(t, server, "agent", "a/b", "make test", "make test; make deploy").CombinedOutput())
	testkit.Same(t, strings.ReplaceAll(string(printed), "\r", ""), "would run: make test\ndenied: make test; make deploy\n")
	answered("allowed: 'make test' in 'a/b'")
	answered("denied: 'make test; make deploy' in 'a/b'")
	testkit.Same(t, len(testkit.Must(host.Session("theirs").State(t.Context())).Pending), 1)
}

func TestAFailureThatWillNotPassEndsTheApproverWithItsCause(t *testing.T) {
	for want, fail := range map[string]http.HandlerFunc{
		"approver: HTTP Error 403: Forbidden": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<h1>A proxy's page</h1>", http.StatusForbidden)
		},
		"approver: the log is damaged": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "event: problem\ndata: ", `{"status": 500, "code": "corrupt", "detail": "the log is damaged"}`, "\n\n")
		},
	} {
		var requests atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch requests.Add(1) {
			case 1:
				w.Header().Set("Retry-After", "Thu, 01 Jan 2026 00:00:00 GMT")
				w.WriteHeader(http.StatusServiceUnavailable)
			case 2:
				fail(w, r)
			default:
				w.WriteHeader(http.StatusGone)
			}
		}))
		t.Cleanup(server.Close)
		printed, _ := python(t, server, "approver", "make").CombinedOutput()
		testkit.Same(t, strings.TrimSpace(string(printed)), want)
	}
}
