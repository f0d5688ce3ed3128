package natslog_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

// told is what a receiver was told, in order.
type told chan string

func (to told) Heard(c *eventlog.Commit) { to <- fmt.Sprint("heard ", c.Position) }
func (to told) Missed()                  { to <- "missed" }
func (to told) Dropped()                 { to <- "dropped" }

func listen(t *testing.T, log *natslog.Log, session string) told {
	t.Helper()
	to := make(told, 10_000)
	stop, err := log.Listen(t.Context(), session, to)
	ok(t, err)
	t.Cleanup(stop)
	return to
}

// expect passes over a "missed", which a listener may be told at any time.
func (to told) expect(t *testing.T, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		select {
		case got := <-to:
			if got == want {
				return
			}
			if got != "missed" {
				t.Fatalf("the receiver was told %q, want %q", got, want)
			}
		case <-ctx.Done():
			t.Fatalf("the receiver was not told %q", want)
		}
	}
}

func TestAListenerIsSentNothingOfOtherSessions(t *testing.T) {
	t.Parallel()
	url := natstest.Server(t)
	nc := natstest.Connect(t, url)
	listener, writer := open(t, nc), open(t, natstest.Connect(t, url))
	to := listen(t, listener, "mine")
	ok(t, nc.Flush())
	before := nc.Stats().InMsgs
	const commits = 500
	var head eventlog.Position
	for range commits {
		head = add(t, writer, "other", head)
	}
	to.expect(t, fmt.Sprint("heard ", add(t, writer, "mine", 0)))
	if got := nc.Stats().InMsgs - before; got > commits/10 {
		t.Fatalf("the listener was sent %d messages beside %d commits of others", got, commits)
	}
}

func TestAListenerLearnsOfALastCommitThatWasNotRepublished(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"after one that it heard", "as its first"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nc := natstest.Connect(t, natstest.Server(t))
			log := open(t, nc)
			to := listen(t, log, "s")
			var head eventlog.Position
			if name != "as its first" {
				head = add(t, log, "s", 0)
				to.expect(t, "heard 1")
			}
			natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.RePublish = nil })
			add(t, log, "s", head)
			add(t, log, "other", 0)
			to.expect(t, "missed")
		})
	}
}

func TestAListenerLearnsOfWhatItLostWithItsConnection(t *testing.T) {
	t.Parallel()
	url := natstest.Server(t)
	nc, _ := losing(t, url, `"version":2`, 1)
	to, writer := listen(t, open(t, nc), "s"), open(t, natstest.Connect(t, url))
	ok(t, nc.Flush())
	head := add(t, writer, "s", 0)
	to.expect(t, "heard 1")
	head, err := writer.Append(t.Context(), logtest.Commit("s", 2, 1), head)
	ok(t, err)
	to.expect(t, "missed")
	add(t, writer, "s", head)
	to.expect(t, "heard 3")
}

// The server republishes a batch before it syncs it. Here the test republishes
// one, as a server did that then lost its power, and one as a mirror would.
func TestAListenerHearsOnlyWhatTheLogHolds(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	to := listen(t, log, "s")
	lost, err := eventlog.Encode(logtest.Commit("s", 1, 1))
	ok(t, err)
	republish := func(header nats.Header) {
		header.Set("Nats-Subject", "turnstile.default.log.s")
		header.Set("Nats-Sequence", "7")
		ok(t, nc.PublishMsg(&nats.Msg{Subject: "turnstile.default.live.s", Data: lost, Header: header}))
	}
	republish(nats.Header{"Nats-Stream": {"MIRROR"}})
	head := add(t, log, "s", 0)
	to.expect(t, "heard 1")
	republish(nats.Header{"Nats-Stream": {logStream}, "Nats-Batch-Id": {"b"}})
	to.expect(t, "missed")
	add(t, log, "s", head)
	to.expect(t, "heard 2")
}

// stalling is a receiver that breaks its contract, to hold up the log's ear.
type stalling struct {
	told
	entered, release chan struct{}
}

func (s stalling) Heard(*eventlog.Commit) {
	close(s.entered)
	<-s.release
}

// Confirming batch after batch would let a busy session's commits pile up without end.
func TestAListenerThatIsBehindSendsItsReceiversToTheLog(t *testing.T) {
	t.Parallel()
	for name, pile := range map[string]struct {
		commits int
		batched bool
	}{"by many batches": {100, true}, "by more than it holds": {5000, false}} {
		t.Run(name, func(t *testing.T) {
			nc := natstest.Connect(t, natstest.Server(t), quietly())
			log := open(t, nc)
			gate := stalling{make(told, 10), make(chan struct{}), make(chan struct{})}
			_, err := log.Listen(t.Context(), "gate", gate)
			ok(t, err)
			busy, quiet := listen(t, log, "busy"), listen(t, log, "quiet")
			add(t, log, "busy", 0)
			add(t, log, "quiet", 0)
			busy.expect(t, "heard 1")
			quiet.expect(t, "heard 2")
			add(t, log, "gate", 0)
			<-gate.entered
			for i := range pile.commits {
				header := nats.Header{"Nats-Stream": {logStream}, "Nats-Subject": {"turnstile.default.log.busy"}, "Nats-Sequence": {"1"}}
				if pile.batched {
					header.Set("Nats-Batch-Id", fmt.Sprint(i))
				}
				ok(t, nc.PublishMsg(&nats.Msg{Subject: "turnstile.default.live.busy", Header: header}))
			}
			ok(t, nc.Flush())
			before := nc.Stats().OutMsgs
			close(gate.release)
			busy.expect(t, "missed")
			if !pile.batched {
				quiet.expect(t, "missed") // Any session's commit may have found no room.
			}
			if asked := nc.Stats().OutMsgs - before; pile.batched && asked >= 32 {
				t.Errorf("it made %d requests first", asked)
			}
		})
	}
}

// Among many sessions each has its turn only every half minute, and here never.
func TestAListenerChecksEverySessionAfterTrouble(t *testing.T) {
	t.Parallel()
	for _, trouble := range []string{"a reconnect", "a new leader"} {
		t.Run(trouble, func(t *testing.T) {
			t.Parallel()
			url, replicas := natstest.Server(t), 1
			if trouble == "a new leader" {
				url, replicas = natstest.Cluster(t).URL(), 3
			}
			nc := natstest.Connect(t, url)
			log := open(t, nc, natslog.WithReplicas(replicas), natslog.WithTimeout(time.Minute))
			add(t, log, "other", 0)
			all := make(told, 10_000)
			const sessions = 10
			for i := range sessions {
				_, err := log.Listen(t.Context(), fmt.Sprint(i), all)
				ok(t, err)
			}
			for range sessions {
				all.expect(t, "missed") // Each has had its first check.
			}
			natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.RePublish = nil })
			natslog.PutOffChecks(log)
			add(t, log, "7", 0)
			if trouble == "a reconnect" {
				ok(t, nc.ForceReconnect())
			} else {
				_, err := nc.Request("$JS.API.STREAM.LEADER.STEPDOWN."+logStream, nil, time.Minute)
				ok(t, err)
			}
			all.expect(t, "missed")
		})
	}
}

func TestALogThatIsRefusedASubscriptionStopsListening(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"by a limit":      "max_subscriptions: 2",
		"by a permission": `authorization { users: [{user: u, password: p, permissions: {subscribe: {deny: "turnstile.default.live.b"}}}] }`,
	} {
		t.Run(name, func(t *testing.T) {
			log := open(t, natstest.Connect(t, natstest.Start(t, config).URL(), quietly(), nats.UserInfo("u", "p")))
			first, second := listen(t, log, "a"), listen(t, log, "b")
			first.expect(t, "dropped")
			second.expect(t, "dropped")
			if _, err := log.Listen(t.Context(), "a", first); !errors.Is(err, errors.ErrUnsupported) {
				t.Fatalf("to listen again gave %v", err)
			}
		})
	}
}
