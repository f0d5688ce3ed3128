package webhook_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/webhook"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience   = 60 * time.Second
	secret     = "whsec_dHVybnN0aWxlIHRlc3Qga2V5IDAxMjM0NTY3"
	secretPath = "/services/T0/B0/hush"
)

// post is one that a receiver has got, and not yet answered.
type post struct {
	webhook.Notification
	header http.Header
	body   []byte
	answer chan http.HandlerFunc
}

func (p post) id() string { return p.header.Get("webhook-id") }

func (p post) reply(status int) post {
	p.answer <- func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	return p
}

func (p post) accept() post { return p.reply(http.StatusNoContent) }

// receiver is a server on loopback whose test answers each post.
type receiver struct {
	t     *testing.T
	url   string
	posts chan post
	logs  *logs
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{t: t, posts: make(chan post), logs: &logs{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		p := post{header: request.Header, answer: make(chan http.HandlerFunc, 1)}
		p.body, _ = io.ReadAll(request.Body)
		if request.URL.Path != secretPath || json.Unmarshal(p.body, &p.Notification) != nil {
			t.Errorf("%s got %s", request.URL.Path, p.body)
		}
		for posts := r.posts; ; posts = nil {
			select {
			case posts <- p:
			case answer := <-p.answer:
				answer(w, request)
				return
			case <-request.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + secretPath
	return r
}

func (r *receiver) start(host *turnstile.Host, changes ...func(*webhook.Config)) *webhook.Sender {
	logger := slog.New(slog.NewTextHandler(r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	config := webhook.Config{URL: r.url, Secret: secret, Timeout: patience, Logger: logger}
	for _, change := range changes {
		change(&config)
	}
	sender := testkit.Must(webhook.Start(host, config))
	r.t.Cleanup(func() { _ = sender.Close() }) // Tests that care close it themselves.
	return sender
}

func (r *receiver) any() post {
	r.t.Helper()
	select {
	case p := <-r.posts:
		return p
	case <-time.After(patience):
		r.t.Fatalf("no post came; the log has:\n%s", r.logs)
		return post{}
	}
}

// next returns the next post, which must be as described, such as "waiting s p1".
func (r *receiver) next(want string) post {
	r.t.Helper()
	p := r.any()
	if got := describe(p); got != want {
		r.t.Fatalf("got %q, want %q", got, want)
	}
	return p
}

func describe(p post) string {
	return strings.TrimPrefix(p.Type, "request.") + " " + p.Session + " " + p.Permission
}

// isQuiet takes a new request to its end, which any post that was due would precede.
func (r *receiver) isQuiet(host *turnstile.Host) {
	r.t.Helper()
	session := waitingSession(r.t, host, "last")
	r.next("waiting last p1").accept()
	testkit.OK(r.t, session.Deny(r.t.Context(), "p1"))
	r.next("settled last p1").accept()
}

type logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (r *receiver) logged(text string) {
	r.t.Helper()
	eventually(r.t, "the log has "+text, func() bool { return strings.Contains(r.logs.String(), text) })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline, tick := time.After(patience), time.Tick(2*time.Millisecond)
	for !holds() {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func setUp(t *testing.T) (*turnstile.Host, *receiver) {
	t.Parallel()
	return testkit.NewHost(t, testkit.NewLog(t), turnstile.WithoutSweep()), newReceiver(t)
}

func command(line string) fsm.Ask {
	return fsm.Ask{Title: "Run it", Kind: fsm.KindExecute, Input: testkit.Must(json.Marshal(map[string]string{"command": line}))}
}

// waitingSession returns a new session with request p1 pending.
func waitingSession(t *testing.T, host *turnstile.Host, id string) *turnstile.Session {
	session := host.Session(id)
	testkit.OK(t, session.Init(t.Context(), fsm.Init{Labels: map[string]string{"team": "red"}}))
	testkit.Must(session.Do(t.Context(), command("make")))
	return session
}
