package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

const patience = 30 * time.Second

// atRest is true once no button is still fading in, and deaf to clicks.
const atRest = `document.getAnimations().length === 0`

// chromium is the context of the one browser that all tests share. Each test has
// a port of its own, and so its own origin and storage.
var chromium context.Context

func TestMain(m *testing.M) {
	stop, err := startChromium()
	if err != nil {
		fmt.Fprintln(os.Stderr, "start the browser:", err)
		os.Exit(1)
	}
	defer stop()
	m.Run()
}

func startChromium() (stop func(), err error) {
	var path string
	for _, name := range []string{os.Getenv("TURNSTILE_BROWSER"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err = exec.LookPath(name); err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("install Chromium, or set TURNSTILE_BROWSER: %w", err)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium does not start as root with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	chromium, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(chromium); err != nil {
		release()
		return nil, err
	}
	return func() { _ = chromedp.Cancel(chromium); release() }, nil
}

// site is a handler under a prefix. Its tokens are "operator", "reviewer", "red" of that team, and the
// read-only "auditor". The agents have another host than the handler.
type site struct {
	t       *testing.T
	agents  *turnstile.Host
	handler *httpapi.Handler
	address string
	server  *http.Server
}

func newSite(t *testing.T) *site {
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
	s.handler, err = httpapi.New(newHost(), httpapi.Config{Authenticate: authenticate})
	check(t, err)
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *site) start() {
	listener, err := net.Listen("tcp", s.address)
	check(s.t, err)
	server := &http.Server{Handler: http.StripPrefix("/ops/turnstile", s.handler)}
	s.address, s.server = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }()
}

func (s *site) stop()       { _ = s.server.Close() }
func (s *site) url() string { return "http://" + s.address + "/ops/turnstile" }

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

// tab fails its test on an uncaught exception, a dialog or a breach of the
// content security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) *tab {
	ctx, closeTab := chromedp.NewContext(chromium)
	var mu sync.Mutex
	var trouble []string
	err := chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			trouble = append(trouble, fmt.Sprintf("%s %+v", event.ExceptionDetails.Text, event.ExceptionDetails.Exception))
		case *page.EventJavascriptDialogOpening:
			trouble = append(trouble, "a dialog opened: "+event.Message)
		case *log.EventEntryAdded:
			if event.Entry.Source == log.EntrySourceSecurity {
				trouble = append(trouble, event.Entry.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		for _, text := range trouble {
			t.Error(text)
		}
	})
	check(t, err)
	b := &tab{t, ctx}
	b.run(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(url))
	return b
}

func (b *tab) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, actions...))
}

// get runs an action that has a result.
func get[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	check(b.t, err)
	return result
}

// send makes an action of a command of the DevTools protocol.
func send[P any](command cdp.Command[P, cdp.Empty], params P) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, command, params)
		return err
	})
}

// script fills the verbs of a format with JSON.
func script(format string, values ...any) string {
	var texts []any
	for _, value := range values {
		encoded, _ := json.Marshal(value)
		texts = append(texts, string(encoded))
	}
	return fmt.Sprintf(format, texts...)
}

func (b *tab) text(expression string) string {
	b.t.Helper()
	return get(b, chromedp.Evaluate[string](expression))
}

// until waits for an expression to be true. It outlasts a reload of the page.
func (b *tab) until(expression string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for poll := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-poll {
		if met, _ := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")); met {
			return
		}
	}
	b.t.Fatalf("never true: %s\nthe page says:\n%s", expression, b.text("document.body.innerText"))
}

// sees waits for a visible element with a text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(script(`[...document.querySelectorAll(%s)].some((e) => e.checkVisibility({visibilityProperty: true}) && e.textContent.includes(%s))`, selector, text))
}

func (b *tab) lacks(selector string) {
	b.t.Helper()
	b.until(script(`![...document.querySelectorAll(%s)].some((e) => e.checkVisibility({visibilityProperty: true}))`, selector))
}

// click presses the mouse where the element is, as a person would.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.run(send(page.BringToFront, cdp.Empty{}))
	b.sees(selector, "")
	b.until(atRest)
	at := get(b, chromedp.Evaluate[[2]float64](script(`{
		const element = document.querySelector(%s);
		element.scrollIntoView({block: "center"});
		const [box] = element.getClientRects(); // The middle of a link that wraps may lie between its lines.
		[box.x + box.width / 2, box.y + box.height / 2] }`, selector)))
	b.run(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.run(send(page.BringToFront, cdp.Empty{}), chromedp.KeyEvent(keys))
}

// choose picks a setting's value and applies it, by keyboard.
func (b *tab) choose(setting, value string) {
	b.t.Helper()
	field := `[data-setting="` + setting + `"] [data-key="value"]`
	b.sees(field, "")
	b.text(script(`{ const field = document.querySelector(%s); field.focus(); field.value = %s }`, field, value))
	b.press("\t\r")
}
