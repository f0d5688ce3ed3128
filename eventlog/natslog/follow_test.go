package natslog_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/internal/natstest"
)

// The server republishes a batch before it syncs it. Here the test republishes
// one, as a server did that then lost its power.
func TestAFollowerWaitsUntilABatchIsDurable(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	next, stop := iter.Pull2(log.Follow(t.Context(), 0, nil))
	defer stop()
	add(t, log, "first", 0)
	_, err, _ := next()
	ok(t, err)

	lost, err := eventlog.Encode(logtest.Commit("lost", 1, 1))
	ok(t, err)
	ok(t, nc.PublishMsg(&nats.Msg{Subject: "turnstile.default.live.lost", Data: lost, Header: nats.Header{
		"Nats-Stream": {logStream}, "Nats-Batch-Id": {"b"},
		"Nats-Subject": {"turnstile.default.log.lost"}, "Nats-Sequence": {"2"},
	}}))
	add(t, log, "kept", 0)
	if commit, err, _ := next(); err != nil || commit.Session != "kept" {
		t.Fatalf("got a commit of %q and %v, want the one that was stored", commit.Session, err)
	}
}

func TestPurgesDuringAFollowAreNoDamage(t *testing.T) {
	url := natstest.Server(t)
	log := open(t, natstest.Connect(t, url))
	add(t, log, "oldest", 0)
	ok(t, log.Purge(t.Context(), "gap", add(t, log, "gap", add(t, log, "gap", 0))))
	for i := range 2 { // They fill the first page.
		commit := logtest.Commit(fmt.Sprint("large", i), 1, 1)
		commit.Records[0].Data = json.RawMessage(`"` + strings.Repeat("x", 600_000) + `"`)
		_, err := log.Append(t.Context(), commit, 0)
		ok(t, err)
	}
	head := add(t, log, "shrinking", 0)
	var bound atomic.Uint64
	bound.Store(uint64(head))
	for range 30 {
		head = add(t, log, "shrinking", head)
	}

	// One more commit is purged between any two of the follower's requests.
	follower := open(t, natstest.Connect(t, url, nats.SetCustomDialer(&wire{incoming: func(data []byte) []byte {
		if bytes.Contains(data, []byte("204 EOB")) || bytes.Contains(data, []byte("Nats-Sequence")) {
			_ = log.Purge(t.Context(), "shrinking", eventlog.Position(bound.Add(1))) // It fails once the test has ended.
		}
		return data
	}})))
	for commit, err := range follower.Follow(t.Context(), 1, nil) {
		if ok(t, err); commit.Position == head {
			break
		}
	}
}
