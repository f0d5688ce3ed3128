package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

const (
	patience = 30 * time.Second
	hostName = "console.test"
)

// Tests run side by side, each in a browser that it has to itself, since only one tab of a
// browser is in front. Each has a port of its own, and so its own origin and storage.
var (
	idle = make(chan context.Context, 2)
	lent sync.Map // from a *testing.T to its browser
)

func TestMain(m *testing.M) {
	for range cap(idle) {
		chromium, stop, err := startChromium()
		if err != nil {
			fmt.Fprintln(os.Stderr, "start the browser:", err)
			os.Exit(1)
		}
		defer stop()
		idle <- chromium
	}
	m.Run()
}

// browserOf returns a test's browser. The first call waits for its turn.
func browserOf(t *testing.T) context.Context {
	if chromium, ok := lent.Load(t); ok {
		return chromium.(context.Context)
	}
	t.Parallel()
	chromium := <-idle
	lent.Store(t, chromium)
	t.Cleanup(func() { idle <- chromium })
	return chromium
}

func startChromium() (chromium context.Context, stop func(), err error) {
	var path string
	for _, name := range []string{os.Getenv("TURNSTILE_BROWSER"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err = exec.LookPath(name); err == nil {
			break
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("install Chromium, or set TURNSTILE_BROWSER: %w", err)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Unlike 127.0.0.1, a name is no secure context, as on a phone that reaches the server by plain HTTP.
		chromedp.Flag("host-resolver-rules", "MAP "+hostName+" 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		// Chromium does not start as root with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	chromium, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(chromium); err != nil {
		release()
		return nil, nil, err
	}
	return chromium, func() { _ = chromedp.Cancel(chromium); release() }, nil
}

// site is a handler under a prefix. Its tokens are "operator", "reviewer", "red" of that team, and the
// read-only "auditor". The agents have another host than the handler.
type site struct {
	t       *testing.T
	agents  *turnstile.Host
	handler *httpapi.Handler
	address string
	server  *http.Server
	// front, if it is set, gets each request in place of the handler.
	front atomic.Pointer[http.HandlerFunc]
}

func newSite(t *testing.T) *site {
	browserOf(t)
	events := memlog.New()
	t.Cleanup(func() { _ = events.Close() })
	newHost := func() *turnstile.Host {
		host, err := turnstile.New(events)
		check(t, err)
		t.Cleanup(func() { _ = host.Close() })
		return host
	}
	token := func(name string, access httpapi.Access) httpapi.Token {
		return httpapi.Token{Secret: name, Identity: httpapi.Identity{Actor: fsm.Actor{Kind: fsm.ActorUser, ID: name}, Access: access}}
	}
	red := token("red", httpapi.AccessFull)
	red.Scope = fsm.ScopeOf(map[string]string{"team": "red"})
	authenticate, err := httpapi.Tokens(red,
		token("operator", httpapi.AccessAdmin), token("reviewer", httpapi.AccessFull), token("auditor", httpapi.AccessRead))
	check(t, err)
	s := &site{t: t, agents: newHost(), address: "127.0.0.1:0"}
	s.handler, err = httpapi.New(newHost(), httpapi.Config{Authenticate: authenticate, Hosts: []string{hostName}, Heartbeat: 2 * time.Second})
	check(t, err)
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *site) start() {
	listener, err := net.Listen("tcp", s.address)
	check(s.t, err)
	server := &http.Server{Handler: http.StripPrefix("/ops/turnstile", s)}
	s.address, s.server = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }()
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if front := s.front.Load(); front != nil {
		(*front)(w, r)
	} else {
		s.handler.ServeHTTP(w, r)
	}
}

// intercept answers the requests whose method and path hold a text, until it is undone.
func (s *site) intercept(text string, serve http.HandlerFunc) (undo func()) {
	s.front.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Method+" "+r.URL.Path, text) {
			serve(w, r)
		} else {
			s.handler.ServeHTTP(w, r)
		}
	})))
	return func() { s.front.Store(nil) }
}

// badGateway is what a proxy in front of the server may answer.
func badGateway(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }

func (s *site) stop() { _ = s.server.Close() }
func (s *site) url() string {
	return "http://" + strings.Replace(s.address, "127.0.0.1", hostName, 1) + "/ops/turnstile"
}

// signedIn opens the inbox in a new tab.
func (s *site) signedIn(token string) *tab {
	b := openTab(s.t, s.handler.SignInLink(s.url(), token))
	b.sees("#status", "Live")
	return b
}

func (s *site) session(id string) *turnstile.Session {
	session := s.agents.Session(id)
	modes := []fsm.Choice{{ID: "plan"}, {ID: "ask", Level: fsm.LevelAsk}, {ID: "auto-edit"}, {ID: "yolo"}}
	check(s.t, session.Init(s.t.Context(), fsm.Init{Modes: modes, Mode: "ask", Model: "large", Policy: fsm.Policy{Ceiling: fsm.LevelAutoEdit}}))
	return session
}

func do(t *testing.T, session *turnstile.Session, command fsm.Command, options ...turnstile.CallOption) turnstile.Result {
	t.Helper()
	result, err := session.Do(t.Context(), command, options...)
	check(t, err)
	return result
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(title string) fsm.Ask {
	return fsm.Ask{Title: title, Kind: fsm.KindExecute, Input: json.RawMessage(`{"command": ["sh", "-c", "make test"]}`)}
}

func outcome(t *testing.T, session *turnstile.Session, permission string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	resolution, err := session.Await(ctx, permission)
	check(t, err)
	return fmt.Sprintf("%s by %s with %s", resolution.Outcome, resolution.Actor, resolution.Option)
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// runs is a request to run a command.
func runs(title, command string) fsm.Ask {
	return fsm.Ask{Title: title, Kind: fsm.KindExecute, Input: json.RawMessage(script(`{"command": %s}`, command))}
}

// edits is a request to change the file a.txt.
func edits(before, after string) fsm.Ask {
	return fsm.Ask{Title: "Edit", Kind: fsm.KindEdit, Content: json.RawMessage(script(
		`[{"type": "diff", "path": "a.txt", "oldText": %s, "newText": %s}]`, before, after))}
}

func state(t *testing.T, session *turnstile.Session) fsm.State {
	t.Helper()
	now, err := session.State(t.Context())
	check(t, err)
	return now
}

func as(name string) turnstile.CallOption {
	return turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: name})
}

func (s *site) apply(policy string, options ...turnstile.CallOption) {
	s.t.Helper()
	_, err := s.agents.ApplyPolicy(s.t.Context(), []byte(policy), options...)
	check(s.t, err)
}

// waits fails the test unless a request is still pending.
func waits(t *testing.T, session *turnstile.Session, permission string) {
	t.Helper()
	_, err := state(t, session).Request(permission)
	check(t, err)
}
