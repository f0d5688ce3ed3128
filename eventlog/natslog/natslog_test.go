package natslog_test

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

const (
	logStream    = "TURNSTILE_LOG_default"
	bucketStream = "TURNSTILE_KV_default"
	syncAlways   = "jetstream { sync_interval: always }"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, syncAlways).URL())
	logtest.Run(t, func(t *testing.T) eventlog.Log { return open(t, nc, natslog.WithNamespace(rand.Text())) })
}

func TestConformanceOnACluster(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Cluster(t).URL())
	logtest.Run(t, func(t *testing.T) eventlog.Log {
		return open(t, nc, natslog.WithNamespace(rand.Text()), natslog.WithReplicas(3))
	})
}

func open(t testing.TB, nc *nats.Conn, opts ...natslog.Option) *natslog.Log {
	t.Helper()
	log, err := natslog.Open(t.Context(), nc, opts...)
	ok(t, err)
	t.Cleanup(func() { ok(t, log.Close()) })
	return log
}

func manage(t testing.TB, nc *nats.Conn) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(nc)
	ok(t, err)
	return js
}

func add(t testing.TB, log eventlog.Log, session string, after eventlog.Position) eventlog.Position {
	t.Helper()
	position, err := log.Append(t.Context(), logtest.Commit(session, 1, 1), after)
	ok(t, err)
	return position
}

// positions reads a session up to its end or an error.
func positions(t testing.TB, log eventlog.Log, session string, after eventlog.Position) (read []eventlog.Position, err error) {
	for commit, err := range log.Read(t.Context(), session, after) {
		if err != nil {
			return read, err
		}
		read = append(read, commit.Position)
	}
	return read, nil
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want one that matches %q", err, want)
	}
}
