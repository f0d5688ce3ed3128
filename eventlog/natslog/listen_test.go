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
	to := make(told, 1000)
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
	for _, header := range []nats.Header{{"Nats-Stream": {"MIRROR"}}, {"Nats-Stream": {logStream}, "Nats-Batch-Id": {"b"}}} {
		header.Set("Nats-Subject", "turnstile.default.log.s")
		header.Set("Nats-Sequence", "7")
		ok(t, nc.PublishMsg(&nats.Msg{Subject: "turnstile.default.live.s", Data: lost, Header: header}))
	}
	to.expect(t, "missed")
	add(t, log, "s", 0)
	to.expect(t, "heard 1")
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
