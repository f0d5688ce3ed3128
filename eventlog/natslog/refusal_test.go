package natslog_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

// refused checks that an error is definite, came before the deadline, is worth
// another try once an operator has acted, and says some things.
func refused(t *testing.T, err error, texts ...string) {
	t.Helper()
	if !errors.Is(err, eventlog.ErrUnavailable) || errors.Is(err, eventlog.ErrUnknownOutcome) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a definite refusal", err)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error does not say %q: %v", text, err)
		}
	}
}

// crowd appends to enough new sessions at once for the log to group them. Each
// append must be stored or refused, and the log must hold just the former.
func crowd(t *testing.T, log eventlog.Log, texts ...string) {
	t.Helper()
	const appends = 200
	before, err := log.Head(t.Context())
	ok(t, err)
	var stored atomic.Uint64
	var appending sync.WaitGroup
	for i := range appends {
		appending.Go(func() {
			if _, err := log.Append(t.Context(), logtest.Commit(fmt.Sprint("crowd", i), 1, 1), 0); err != nil {
				refused(t, err, texts...)
			} else {
				stored.Add(1)
			}
		})
	}
	appending.Wait()
	head, err := log.Head(t.Context())
	if err != nil || uint64(head-before) != stored.Load() || stored.Load() == appends {
		t.Fatalf("the log grew by %d (%v), and %d of %d appends were acknowledged", head-before, err, stored.Load(), appends)
	}
}

func account(limits string) string {
	return "accounts { A { jetstream { " + limits + " }, users: [{user: a, password: a}] } }\nno_auth_user: a"
}

func user(permissions string) string {
	return "authorization { users: [{user: a, password: a, permissions: { " + permissions + " }}] }\nno_auth_user: a"
}

func quietly() nats.Option { return nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}) }

func TestAFullQuotaIsADefiniteRefusal(t *testing.T) {
	t.Parallel()
	for replicas, url := range map[int]string{1: natstest.Start(t, syncAlways).URL(), 3: natstest.Cluster(t).URL()} {
		nc := natstest.Connect(t, url)
		log, commit := open(t, nc, natslog.WithReplicas(replicas)), logtest.Commit("s", 1, 1)
		first, err := log.Append(t.Context(), commit, 0)
		ok(t, err)
		natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.MaxBytes = 20_000 })
		crowd(t, log, "quota", "max_bytes", logStream)
		if again, err := log.Append(t.Context(), commit, 0); err != nil || again != first {
			t.Fatalf("a stored commit got position %d and %v, want %d", again, err, first)
		}
		natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.MaxBytes, c.MaxMsgs = -1, 1000 })
		add(t, log, "s", first)

		natstest.Edit(t, nc, bucketStream, func(c *jetstream.StreamConfig) { c.MaxMsgs = 1 })
		_, err = log.Bucket(eventlog.Snapshots).Put(t.Context(), "k", nil, 0)
		ok(t, err)
		_, err = log.Bucket(eventlog.Leases).Put(t.Context(), "k", nil, 0)
		refused(t, err, "quota", "max_msgs", bucketStream)
	}
}

func TestAnAccountsLimitsAreDefiniteRefusals(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, account("max_file: 20000, max_streams: 2")).URL())
	crowd(t, open(t, nc), "account", "quota", "raise")
	_, err := natslog.Open(t.Context(), nc, natslog.WithNamespace("second"))
	refused(t, err, "account", "max_streams")
}

func TestAMissingPermissionIsADefiniteRefusal(t *testing.T) {
	t.Parallel()
	node := natstest.Start(t, user(`publish { deny: ["turnstile.>", "$JS.API.STREAM.PURGE.>"] }`))
	log := open(t, natstest.Connect(t, node.URL(), quietly()))
	crowd(t, log, "permission", "turnstile.default.log.crowd")
	_, err := log.Bucket(eventlog.Leases).Put(t.Context(), "k", nil, 0)
	refused(t, err, "turnstile.default.kv.leases.k")
	fails(t, err, nats.ErrPermissionViolation)

	node.Reload(user(`publish { deny: ["turnstile.default.log.crowd77", "$JS.API.STREAM.PURGE.>"] }`))
	crowd(t, log, "crowd77")
	refused(t, log.Purge(t.Context(), "s", add(t, log, "s", add(t, log, "s", 0))), "STREAM.PURGE")
}

func TestAUserWhoMayNotHearRepliesIsToldSo(t *testing.T) {
	t.Parallel()
	deaf, hearing := user(`subscribe { deny: ["_INBOX.>"] }`), user(`subscribe { deny: ["other"] }`)
	node := natstest.Start(t, deaf)
	nc := natstest.Connect(t, node.URL(), quietly())
	_, err := natslog.Open(t.Context(), nc)
	refused(t, err, "--inbox-prefix")

	node.Reload(hearing)
	log := open(t, nc)
	node.Reload(deaf)
	_, err = log.Append(t.Context(), logtest.Commit("s", 1, 1), 0)
	fails(t, err, eventlog.ErrUnknownOutcome)
	node.Reload(hearing)
	add(t, log, "other", 0)
}

func TestAnAccountThatRequiresAQuota(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, account("max_file: 100M, max_bytes_required: true")).URL())
	for _, size := range []int64{0, 1 << 30} {
		_, err := natslog.Open(t.Context(), nc, natslog.WithMaxBytes(size))
		refused(t, err, "--max-bytes", "WithMaxBytes")
	}
	exercise(t, open(t, nc, natslog.WithMaxBytes(1<<20)))

	// Other hosts need not know the quota, even to make the buckets again.
	log := open(t, nc)
	ok(t, manage(t, nc).DeleteStream(t.Context(), bucketStream))
	_, err := log.Bucket(eventlog.Leases).Put(t.Context(), "k", nil, 0)
	ok(t, err)
}

func TestAFinalRefusalEndsAFollow(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, user(`publish { deny: ["$JS.API.STREAM.MSG.GET.>", "$JS.API.DIRECT.GET.>"] }`)).URL(), quietly())
	log := open(t, nc, natslog.WithFinalRefusals())
	add(t, log, "s", 0)
	for _, err := range log.Follow(t.Context(), 0, nil) {
		if fails(t, err, nats.ErrPermissionViolation); eventlog.Transient(err) {
			t.Fatalf("the error is worth another try: %v", err)
		}
	}
}

func TestARefusedNamespaceTakesNoneOfTheQuota(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, account("max_file: 100MB, max_bytes_required: true")).URL())
	_, err := natslog.Open(t.Context(), nc, natslog.WithMaxBytes(60<<20))
	refused(t, err, "lower --max-bytes")
	exercise(t, open(t, nc, natslog.WithMaxBytes(50<<20)))
}

func TestALimitOfSubscriptionsIsADefiniteRefusal(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, "max_subscriptions: 1").URL(), quietly())
	other, err := nc.SubscribeSync("other")
	ok(t, err)
	_, err = natslog.Open(t.Context(), nc)
	refused(t, err, "max_subscriptions")

	// A follower needs no subscription of its own, so that refusal fails nothing.
	ok(t, other.Unsubscribe())
	log := open(t, nc)
	expectFollow(t, log, add(t, log, "s", 0))
	add(t, log, "later", 0)
}

// A caller that keeps trying, as the proxy does, would otherwise stall without a word.
func TestRefusedAppendsAreReportedOnceUntilOneIsStored(t *testing.T) {
	t.Parallel()
	var said strings.Builder
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc, natslog.WithLogger(slog.New(slog.NewTextHandler(&said, nil))))
	head := add(t, log, "s", 0)
	for round := 1; round <= 2; round++ {
		natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.MaxMsgs = int64(head) })
		for range 3 {
			_, err := log.Append(t.Context(), logtest.Commit("other", 1, 1), 0)
			refused(t, err)
		}
		if got := strings.Count(said.String(), "has reached its quota"); got != round {
			t.Fatalf("the logger was told %d times, want %d: %s", got, round, &said)
		}
		natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.MaxMsgs = -1 })
		head = add(t, log, "s", head)
	}
}
