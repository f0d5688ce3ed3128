package natslog_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

func TestUnsafeStreamsAreRefused(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	js := manage(t, nc)
	open(t, nc)
	stream, err := js.Stream(t.Context(), logStream)
	ok(t, err)
	for reason, spoil := range map[string]func(*jetstream.StreamConfig){
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 10 },
		"discards old":         func(c *jetstream.StreamConfig) { c.MaxBytes, c.Discard = 1<<20, jetstream.DiscardOld },
		"subjects are":         func(c *jetstream.StreamConfig) { c.Subjects = append(c.Subjects, "orders.>") },
		"memory":               func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"async": func(c *jetstream.StreamConfig) {
			c.PersistMode, c.AllowAtomicPublish = jetstream.AsyncPersistMode, false
		},
		"retention":    func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"roll-ups":     func(c *jetstream.StreamConfig) { c.AllowRollup = true },
		"republish":    func(c *jetstream.StreamConfig) { c.RePublish = nil },
		"turnstile.id": func(c *jetstream.StreamConfig) { c.Metadata = nil },
	} {
		config := stream.CachedInfo().Config
		spoil(&config)
		ok(t, js.DeleteStream(t.Context(), logStream))
		_, err := js.CreateStream(t.Context(), config)
		ok(t, err)
		_, err = natslog.Open(t.Context(), nc)
		if fails(t, err, natslog.ErrUnsuitable); !strings.Contains(err.Error(), reason) {
			t.Errorf("the error does not say %q: %v", reason, err)
		}
	}

	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"turnstile.taken.>"}})
	ok(t, err)
	_, err = natslog.Open(t.Context(), nc, natslog.WithNamespace("taken"))
	fails(t, err, natslog.ErrUnsuitable)

	open(t, nc, natslog.WithNamespace("single"))
	_, err = natslog.Open(t.Context(), nc, natslog.WithNamespace("single"), natslog.WithReplicas(3))
	fails(t, err, natslog.ErrUnsuitable)
}

func TestBadOptionsAreRefused(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	for _, opt := range []natslog.Option{
		natslog.WithNamespace(""), natslog.WithNamespace("a.b"), natslog.WithNamespace("*"), natslog.WithNamespace(strings.Repeat("n", 65)),
		natslog.WithReplicas(0), natslog.WithReplicas(6), natslog.WithDomain("a b"), natslog.WithTimeout(0), natslog.WithMaxBytes(-1),
	} {
		_, err := natslog.Open(t.Context(), nc, opt)
		fails(t, err, eventlog.ErrInvalid)
	}
}

func TestOldServers(t *testing.T) {
	url := natstest.Server(t)
	claiming := func(version string) *nats.Conn {
		wire := &wire{incoming: func(data []byte) []byte {
			return regexp.MustCompile(`"version":"[^"]*"`).ReplaceAll(data, []byte(`"version":"`+version+`"`))
		}}
		return natstest.Connect(t, url, nats.SetCustomDialer(wire))
	}
	_, err := natslog.Open(t.Context(), claiming("2.10.9"))
	fails(t, err, natslog.ErrUnsuitable)

	// The first knows no batches, and the second syncs each of their messages.
	for _, version := range []string{"2.11.0", "2.14.9"} {
		nc := claiming(version)
		load(t, throughLog(t, open(t, nc)), 64, 256, 0)
		if batched := countBatched(t, nc); batched > 0 {
			t.Fatalf("%d commits went in batches to a single server of version %s", batched, version)
		}
		ok(t, manage(t, nc).DeleteStream(t.Context(), logStream))
	}
}

func TestWhenAbsentOpenCreatesNothing(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	_, err := natslog.Open(t.Context(), nc, natslog.WhenAbsent(func(context.Context) error { return os.ErrNotExist }))
	fails(t, err, os.ErrNotExist)
	for name := range manage(t, nc).StreamNames(t.Context()).Name() {
		t.Errorf("it created %s", name)
	}

	var created string
	found := open(t, nc, natslog.WhenAbsent(func(context.Context) error {
		created = open(t, nc).ID()
		return nil
	}))
	if found.ID() != created {
		t.Fatalf("it opened the log %s, want %s", found.ID(), created)
	}
}

func TestHostsOpenAtOnce(t *testing.T) {
	t.Parallel()
	for replicas, url := range map[int]string{1: natstest.Server(t), 3: natstest.Cluster(t).URL()} {
		ids := make([]string, 8)
		var opening sync.WaitGroup
		for i := range ids {
			nc := natstest.Connect(t, url)
			opening.Go(func() {
				log, err := natslog.Open(t.Context(), nc, natslog.WithReplicas(replicas), natslog.WithTimeout(time.Minute))
				if err != nil {
					t.Error(err)
					return
				}
				defer log.Close()
				ids[i] = log.ID()
			})
		}
		opening.Wait()
		if id := open(t, natstest.Connect(t, url)).ID(); strings.Count(strings.Join(ids, " "), id) != len(ids) {
			t.Fatalf("the hosts opened the logs %v, want only %s", ids, id)
		}
	}
}

func TestADomainThroughALeafNode(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	ok(t, listener.Close())
	hub := natstest.Start(t, fmt.Sprintf("jetstream { domain: hub }\nleafnodes { listen: %q }", listener.Addr()))
	leaf := natstest.Start(t, fmt.Sprintf("jetstream { domain: leaf }\nleafnodes { remotes: [{url: \"nats://%s\"}] }", listener.Addr()))
	log := open(t, natstest.Connect(t, leaf.URL()), natslog.WithDomain("hub"))
	exercise(t, log)
	if id := open(t, natstest.Connect(t, hub.URL())).ID(); id != log.ID() {
		t.Fatalf("the hub has the log %s, want %s", id, log.ID())
	}
}

func TestTheDocumentedPermissionsConfineAUser(t *testing.T) {
	doc, err := os.ReadFile("../../docs/production.md")
	ok(t, err)
	_, permissions, _ := strings.Cut(string(doc), "```conf")
	permissions, _, _ = strings.Cut(permissions, "```")
	url := natstest.Start(t, "authorization { users: [{user: admin, password: a}, {user: acme, password: b\n"+permissions+"}] }").URL()
	admin := natstest.Connect(t, url, nats.UserInfo("admin", "a"))
	open(t, admin, natslog.WithNamespace("acme"))
	add(t, open(t, admin, natslog.WithNamespace("other")), "s", 0)

	refusals := make(chan error, 100)
	user := natstest.Connect(t, url, nats.UserInfo("acme", "b"), nats.CustomInboxPrefix("_INBOX_acme"),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	exercise(t, open(t, user, natslog.WithNamespace("acme")))
	if ok(t, user.Flush()); user.LastError() != nil {
		t.Fatalf("the user lacks a permission in its own namespace: %v", user.LastError())
	}

	for _, subject := range []string{"turnstile.other.live.s", "turnstile.*.live.*", "turnstile.other.log.s", "_INBOX.>", ">"} {
		_, err := user.SubscribeSync(subject)
		ok(t, err)
		fails(t, <-refusals, nats.ErrPermissionViolation)
	}
	for _, subject := range []string{
		"turnstile.other.log.s", "turnstile.other.kv.leases.k", "$JS.API.DIRECT.GET.TURNSTILE_LOG_other", "$JS.API.STREAM.LIST",
		"$JS.API.STREAM.MSG.GET.TURNSTILE_KV_other", "$JS.API.STREAM.CREATE.TURNSTILE_KV_acme", "$JS.API.STREAM.UPDATE.TURNSTILE_LOG_acme",
	} {
		ok(t, user.Publish(subject, nil))
		fails(t, <-refusals, nats.ErrPermissionViolation)
	}
	_, err = natslog.Open(t.Context(), user, natslog.WithNamespace("other"))
	fails(t, err, nats.ErrPermissionViolation)
}

// exercise uses each kind of request that a log makes.
func exercise(t *testing.T, log eventlog.Log) {
	t.Helper()
	head := add(t, log, "s", add(t, log, "s", add(t, log, "s", 0)))
	_, err := log.Append(t.Context(), logtest.Commit("s", 1, 1), 0)
	fails(t, err, eventlog.ErrConflict)
	ok(t, log.Purge(t.Context(), "s", 2))
	if read, err := positions(t, log, "s", 0); err != nil || len(read) != 2 {
		t.Fatalf("got %v and %v, want two commits", read, err)
	}
	for commit, err := range log.Follow(t.Context(), 0, nil) {
		if ok(t, err); commit.Position > head {
			break
		}
		add(t, log, fmt.Sprint("after ", commit.Position), 0)
	}
	bucket := log.Bucket(eventlog.Leases)
	_, err = bucket.Put(t.Context(), "k", nil, 0)
	ok(t, err)
	ok(t, bucket.Delete(t.Context(), "k"))
	if keys, err := bucket.Keys(t.Context(), ""); err != nil || len(keys) > 0 {
		t.Fatalf("got %v and %v, want no keys", keys, err)
	}
}

func Example() {
	ctx := context.Background()
	nc, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()

	store, err := natslog.Open(ctx, nc, natslog.WithNamespace("acme"), natslog.WithReplicas(3))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	for commit, err := range store.Read(ctx, "sess_1", 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(commit.Version, commit.Records[0].Type)
	}
}

func ExampleCheckNamespace() {
	fmt.Println(natslog.CheckNamespace("acme"))
	fmt.Println(natslog.CheckNamespace("acme.eu"))
	// Output:
	// <nil>
	// invalid input: the namespace "acme.eu" must be 1 to 64 letters, digits, - or _
}
