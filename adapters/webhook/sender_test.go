package webhook_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/webhook"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

var operator = turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"})

func TestARequestIsAnnouncedAndThenItsEnd(t *testing.T) {
	host, r := setUp(t)
	r.start(host, func(c *webhook.Config) { c.ConsoleURL = "https://ops.example.com/turnstile" })
	testkit.Must(host.ApplyPolicy(t.Context(), []byte(`rules:
- {name: routine, effect: allow, commands: ["ls *"]}
- {name: never, effect: deny, commands: ["rm *"]}
- {name: ship, effect: ask, commands: ["git push *"], approvers: ["user:*"]}`)))
	session, labels := host.Session("a&b #1"), map[string]string{"team": "red"}
	testkit.OK(t, session.Init(t.Context(), fsm.Init{Labels: labels}, turnstile.As(fsm.Actor{Kind: fsm.ActorService, ID: "ci"})))
	for _, line := range []string{"ls", "rm x", "git push"} {
		ask := command(line)
		ask.Dir = "/srv/shop"
		testkit.Must(session.Do(t.Context(), ask))
	}
	first := r.next("waiting a&b #1 p3").accept()
	testkit.Must(session.Do(t.Context(), fsm.Answer{Permission: "p3", Effect: fsm.Deny, Reason: "not today"}, operator))
	second := r.next("settled a&b #1 p3").accept()

	common := webhook.Notification{
		Session: "a&b #1", Permission: "p3", Labels: labels, Title: "Run it", Kind: fsm.KindExecute, Command: "git push",
		URL: "https://ops.example.com/turnstile/#session=a%26b+%231&request=p3",
	}
	waiting, settled := common, common
	waiting.Type, waiting.Needs, waiting.WaitsFor = webhook.RequestWaiting, 1, "1 approval from user:*"
	waiting.Approvers, waiting.Owners = []string{"user:*"}, []string{"service:ci"}
	waiting.Dir = "/srv/shop"
	waiting.Demands = []fsm.Demand{{Rule: "ship", Approvers: []string{"user:*"}}}
	settled.Type, settled.Outcome, settled.Via = webhook.RequestSettled, fsm.Denied, fsm.ViaAnswer
	settled.Actor, settled.Reason = "user:operator", "not today"
	testkit.Same(t, []webhook.Notification{first.Notification, second.Notification}, []webhook.Notification{waiting, settled}, cmpopts.IgnoreTypes(time.Time{}))
	for _, p := range []post{first, second} {
		testkit.OK(t, testkit.Must(standard.NewWebhook(secret)).Verify(p.body, p.header))
	}
	if first.id() == second.id() {
		t.Errorf("both have the id %s", first.id())
	}
	eventually(t, "no mark is left", func() bool {
		return len(testkit.Must(host.Log().Bucket(eventlog.Checkpoints).Keys(t.Context(), "webhook/"))) == 0
	})
}

func importRequest(t *testing.T, host *turnstile.Host, id string) {
	mark := fsm.Mark{Source: "old.jsonl", Count: 1, Hash: "h"}
	testkit.Must(host.Session(id).Do(t.Context(), fsm.Import{Mark: mark, Commands: []fsm.Command{fsm.Open{}, command("make")}}))
}

// linkedSession has p1 pending, for an agent that the host holds.
func linkedSession(t *testing.T, host *turnstile.Host, id string) {
	epoch := testkit.Must(host.Session(id).Do(t.Context(), fsm.Attach{ID: "a"})).State.Link.Epoch
	testkit.Must(host.Session(id).Do(t.Context(), command("make"), turnstile.InEpoch(epoch)))
}

func TestHistoryPagesNobody(t *testing.T) {
	host, r := setUp(t)
	testkit.OK(t, waitingSession(t, host, "answered").Allow(t.Context(), "p1"))
	testkit.OK(t, waitingSession(t, host, "erased").Erase(t.Context()))
	importRequest(t, host, "imported before")
	overdue := host.Session("overdue")
	testkit.OK(t, overdue.Init(t.Context(), fsm.Init{}))
	testkit.Must(overdue.Do(t.Context(), fsm.Ask{Title: "make", Timeout: time.Nanosecond}))
	elsewhere := testkit.NewHost(t, testkit.NewLog(t))
	linkedSession(t, elsewhere, "restored")
	var backup bytes.Buffer
	testkit.Must(elsewhere.Export(t.Context(), &backup))

	waitingSession(t, host, "still")
	r.start(host)
	r.next("waiting still p1").accept()
	importRequest(t, host, "imported after")
	testkit.Must(host.Restore(t.Context(), &backup))
	r.isQuiet(host)
}

func TestAnOldRequestIsAnnouncedOnlyIfItsHostLives(t *testing.T) {
	host, r := setUp(t)
	cable := &testkit.Cable{Log: host.Log()}
	linkedSession(t, testkit.NewHost(t, cable, turnstile.WithLease(turnstile.MinLease), turnstile.WithoutSweep()), "dead")
	bucket := host.Log().Bucket(eventlog.Leases)
	eventually(t, "it has a lease", func() bool { return len(testkit.Must(bucket.Keys(t.Context(), "host/"))) == 1 })
	cable.Cut.Store(true)
	linkedSession(t, testkit.NewHost(t, host.Log(), turnstile.WithLease(turnstile.MinLease), turnstile.WithoutSweep()), "alive")
	raised := time.Now()
	eventually(t, "both are older than a lease", func() bool { return time.Since(raised) > turnstile.MinLease })
	r.start(host)
	r.next("waiting alive p1").accept()
	r.isQuiet(host)
}

func TestAPostIsRetriedUnderItsIDUntilTheRequestIsSettled(t *testing.T) {
	host, r := setUp(t)
	r.start(host)
	session := waitingSession(t, host, "s")
	first := r.next("waiting s p1").reply(http.StatusServiceUnavailable)
	second := r.next("waiting s p1")
	testkit.Same(t, second.id(), first.id())
	testkit.OK(t, session.Allow(t.Context(), "p1"))
	second.reply(http.StatusBadRequest)
	r.isQuiet(host)
}

func TestAnEndWaitsForItsAnnouncementAndIsRetried(t *testing.T) {
	host, r := setUp(t)
	r.start(host)
	session := waitingSession(t, host, "s")
	slow := r.next("waiting s p1")
	testkit.OK(t, session.Allow(t.Context(), "p1"))
	r.isQuiet(host) // The post that hangs holds up no other.
	slow.accept()
	first := r.next("settled s p1").reply(http.StatusInternalServerError)
	testkit.Same(t, r.next("settled s p1").accept().id(), first.id())
}

func TestAReceiverThatMayHaveTakenAPostIsToldTheEnd(t *testing.T) {
	host, r := setUp(t)
	r.start(host)
	session := waitingSession(t, host, "s")
	p := r.next("waiting s p1")
	testkit.OK(t, session.Allow(t.Context(), "p1"))
	p.answer <- func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	r.next("settled s p1").accept()
}

func TestAnotherSenderGoesOnWhereOneStopped(t *testing.T) {
	t.Parallel()
	log := testkit.Must(embedded.Open(t.Context(), t.TempDir()))
	t.Cleanup(func() { _ = log.Close() })
	host, r := testkit.NewHost(t, log), newReceiver(t)
	first := r.start(host)
	waitingSession(t, host, "open")
	r.next("waiting open p1").accept()
	ended := waitingSession(t, host, "ended")
	r.next("waiting ended p1").accept()
	eventually(t, "both are on record as accepted", func() bool {
		bucket, marks := log.Bucket(eventlog.Checkpoints), ""
		for _, key := range testkit.Must(bucket.Keys(t.Context(), "webhook/")) {
			value, _, _ := bucket.Get(t.Context(), key)
			marks += string(value)
		}
		return strings.Count(marks, "accepted") == 2
	})
	testkit.OK(t, first.Close())

	testkit.OK(t, ended.Allow(t.Context(), "p1"))
	testkit.OK(t, waitingSession(t, host, "missed").Erase(t.Context()))
	waitingSession(t, host, "new")
	testkit.Must(host.Rebuild(t.Context()))
	testkit.Same(t, len(testkit.Must(host.Verify(t.Context())).Problems), 0)
	r.start(testkit.NewHost(t, log))
	r.start(testkit.NewHost(t, log))
	got := []string{describe(r.any().accept()), describe(r.any().accept())}
	testkit.Same(t, got, []string{"settled ended p1", "waiting new p1"}, cmpopts.SortSlices(strings.Compare))
	testkit.OK(t, host.Session("open").Deny(t.Context(), "p1"))
	r.next("settled open p1").accept()
	r.isQuiet(host)
}

func TestAPostThatACrashCutsShortComesAgainUnderItsID(t *testing.T) {
	host, r := setUp(t)
	cable := &testkit.Cable{Log: host.Log()}
	r.start(testkit.NewHost(t, cable, turnstile.WithoutSweep()), func(c *webhook.Config) { c.Lease = 2 * time.Second })
	session := waitingSession(t, host, "s")
	first := r.next("waiting s p1")
	r.start(host)
	cable.Cut.Store(true)
	first.accept()
	testkit.Same(t, r.next("waiting s p1").accept().id(), first.id())
	testkit.OK(t, session.Allow(t.Context(), "p1"))
	r.next("settled s p1").accept()
}

func TestTheEndOfAnErasedSessionHasNoneOfItsText(t *testing.T) {
	host, r := setUp(t)
	r.start(host, func(c *webhook.Config) { c.ConsoleURL = "http://localhost" })
	session := waitingSession(t, host, "s")
	r.next("waiting s p1").accept()
	testkit.OK(t, session.Erase(t.Context()))
	got := r.next("settled s p1").accept().Notification
	testkit.Same(t, got, webhook.Notification{
		Type: webhook.RequestSettled, Timestamp: got.Timestamp, Session: "s", Permission: "p1", Labels: map[string]string{}, Outcome: webhook.Erased,
	})
}

func TestADamagedCommitStopsNoNotification(t *testing.T) {
	host, r := setUp(t)
	sender := r.start(testkit.NewHost(t, testkit.Rotten(host.Log(), 3), turnstile.WithoutSweep()), func(c *webhook.Config) { c.Lease = 4 * time.Second })
	waitingSession(t, host, "before")
	r.next("waiting before p1").accept()
	testkit.OK(t, host.Session("damaged").Init(t.Context(), fsm.Init{}))
	r.isQuiet(host)
	testkit.OK(t, sender.Close())
}

func TestNoRedirectIsFollowedAndNoFailureShowsTheURL(t *testing.T) {
	host, r := setUp(t)
	r.start(host, func(c *webhook.Config) { c.URL = strings.Replace(r.url, "://", "://bot:hush@", 1) + "?key=hush" })
	waitingSession(t, host, "s")
	p := r.next("waiting s p1")
	testkit.Same(t, p.header.Get("Authorization"), "Basic Ym90Omh1c2g=")
	p.answer <- func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, "/hush", http.StatusTemporaryRedirect)
	}
	r.next("waiting s p1").answer <- func(w http.ResponseWriter, request *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n\r\n", request.URL)
	}
	r.logged("no redirect is followed")
	r.logged("was not HTTP")
	r.start(host, func(c *webhook.Config) { c.Name, c.URL = "tls", strings.Replace(r.url, "http", "https", 1) })
	r.logged("connect to the receiver")
	if text := r.logs.String(); strings.Contains(text, "hush") || strings.Contains(text, secret) {
		t.Errorf("the log has a secret:\n%s", text)
	}
}

func TestAPostThatIsNeverAnsweredTimesOut(t *testing.T) {
	host, r := setUp(t)
	r.start(host, func(c *webhook.Config) { c.Timeout = 200 * time.Millisecond })
	waitingSession(t, host, "s")
	r.logged("did not answer within 200ms")
}

func TestABadConfigurationIsRefusedWithoutItsSecrets(t *testing.T) {
	const good = "https://hooks.example.com/hush"
	for cause, config := range map[string]webhook.Config{
		"URL must start": {URL: "hooks.example.com/hush"},
		"name a host":    {URL: "https://hooks.example.com:hush/%"},
		"neither json":   {URL: good, Format: "xml"},
		"base64":         {URL: good, Secret: "whsec_hush!"},
		"no user, query": {URL: good, ConsoleURL: "https://bot:hush@ops.example.com"},
		"is negative":    {URL: good, Timeout: -1},
	} {
		if err := config.Check(); !errors.Is(err, eventlog.ErrInvalid) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

// unopened is a log whose server has yet to answer, so that its id is not known.
type unopened struct {
	eventlog.Log
	t *testing.T
}

func (l unopened) ID() string {
	l.t.Error("the log's id was waited for")
	return l.Log.ID()
}

func TestASenderStartsAndStopsWhileTheLogIsDown(t *testing.T) {
	cable := &testkit.Cable{Log: testkit.NewLog(t)}
	cable.Cut.Store(true)
	r := newReceiver(t)
	sender := r.start(testkit.NewHost(t, unopened{cable, t}, turnstile.WithoutSweep()))
	r.logged("the relay failed")
	if err := sender.Close(); !errors.Is(err, eventlog.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
