package natslog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

// wire is a dialer whose connections pass what they receive through a function.
// If that returns nil, the connection breaks.
type wire struct{ incoming func([]byte) []byte }

func (w *wire) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return wireConn{conn, w}, err
}

type wireConn struct {
	net.Conn
	*wire
}

func (c wireConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		return n, err
	}
	data := c.incoming(p[:n])
	if data == nil {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return copy(p, data), nil
}

// losing returns a connection that breaks instead of receiving text, some times.
func losing(t *testing.T, url, text string, times int32) (*nats.Conn, *atomic.Int32) {
	var left atomic.Int32
	left.Store(times)
	return natstest.Connect(t, url, nats.SetCustomDialer(&wire{incoming: func(data []byte) []byte {
		if bytes.Contains(data, []byte(text)) && left.Add(-1) >= 0 {
			return nil
		}
		return data
	}})), &left
}

func TestALostAcknowledgementIsResolved(t *testing.T) {
	nc, left := losing(t, natstest.Server(t), `{"stream":"`+logStream, 1)
	log := open(t, nc)
	position := add(t, log, "s", 0)
	if read, err := positions(t, log, "s", 0); err != nil || !slices.Equal(read, []eventlog.Position{position}) || left.Load() > 0 {
		t.Fatalf("got %v and %v, want only position %d", read, err, position)
	}

	nc, left = losing(t, nc.ConnectedUrl(), `{"stream":"`+bucketStream, 1)
	if revision, err := open(t, nc).Bucket(eventlog.Leases).Put(t.Context(), "k", nil, 0); err != nil || revision != 1 || left.Load() > 0 {
		t.Fatalf("got revision %d and %v, want 1", revision, err)
	}
}

func TestAnUnresolvedAppendSaysSo(t *testing.T) {
	nc, left := losing(t, natstest.Server(t), `"seq":`, 1000)
	log, commit := open(t, nc), logtest.Commit("s", 1, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := log.Append(ctx, commit, 0)
	if fails(t, err, eventlog.ErrUnknownOutcome); errors.Is(err, eventlog.ErrUnavailable) {
		t.Fatalf("the error also says that nothing was written: %v", err)
	}
	left.Store(0)
	if position, err := log.Append(t.Context(), commit, 0); err != nil || position != 1 {
		t.Fatalf("got position %d and %v, want 1", position, err)
	}
}

func TestAnAppendDuringAnOutageWritesNothing(t *testing.T) {
	node, down := natstest.Start(t, ""), make(chan struct{}, 2)
	log := open(t, natstest.Connect(t, node.URL(), nats.DisconnectErrHandler(func(*nats.Conn, error) { down <- struct{}{} })))
	node.Stop()
	<-down
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := log.Append(ctx, logtest.Commit("s", 1, 1), 0)
	fails(t, err, eventlog.ErrUnavailable)
	node.Restart()
	if position := add(t, log, "s", 0); position != 1 {
		t.Fatalf("got position %d, want 1", position)
	}
}

// A cluster gives these refusals when it is busy. Here a subscriber gives them,
// while the stream listens elsewhere.
func TestRefusalsThatMeanTryAgain(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	ok(t, manage(t, nc).DeleteStream(t.Context(), logStream))
	replies := []string{`{"stream":"s","seq":7}`}
	for _, code := range []int{10164, 10158, 10163, 10008} {
		replies = slices.Insert(replies, 0, fmt.Sprintf(`{"error":{"code":400,"err_code":%d}}`, code))
	}
	_, err := nc.Subscribe("turnstile.default.log.s", func(msg *nats.Msg) {
		_ = msg.Respond([]byte(replies[0])) // the append fails without it
		replies = replies[min(1, len(replies)-1):]
	})
	ok(t, err)
	if position := add(t, log, "s", 0); position != 7 {
		t.Fatalf("got position %d, want 7", position)
	}
}

func TestAStaleReplicaHidesNothing(t *testing.T) {
	url := natstest.Server(t)
	nc := natstest.Connect(t, url)
	log, js := open(t, nc), manage(t, nc)
	add(t, log, "s", add(t, log, "s", add(t, log, "s", 0)))
	stream, err := js.Stream(t.Context(), logStream)
	ok(t, err)
	config := stream.CachedInfo().Config
	config.AllowDirect = false
	_, err = js.UpdateStream(t.Context(), config)
	ok(t, err)
	_, err = nc.Subscribe("$JS.API.DIRECT.GET.>", func(msg *nats.Msg) {
		_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"404"}}}) // a replica that has nothing yet
	})
	ok(t, err)
	if read, err := positions(t, log, "s", 0); err != nil || len(read) != 3 {
		t.Fatalf("got %v and %v, want three commits", read, err)
	}
	expectFollow(t, log, 3)
}

func TestLosingTheLeader(t *testing.T) {
	t.Parallel()
	cluster := natstest.Cluster(t)
	nc := natstest.Connect(t, cluster.URL())
	log := open(t, nc, natslog.WithReplicas(3), natslog.WithTimeout(time.Minute))
	next, stop := iter.Pull2(log.Follow(t.Context(), 0, nil))
	defer stop()
	const commits = 600
	written := make(chan struct{})
	go func() {
		defer close(written)
		load(t, throughLog(t, log), 8, commits, 0)
	}()
	defer func() { <-written }()
	for want := eventlog.Position(1); want <= commits; want++ {
		if commit, err, _ := next(); err != nil || commit.Position != want {
			t.Fatalf("got position %d and %v, want %d", commit.Position, err, want)
		}
		if want == 50 {
			cluster.Leader(logStream).Stop()
		}
	}
	<-written
	if head, err := log.Head(t.Context()); err != nil || head != commits {
		t.Fatalf("the head is %d (%v), want %d", head, err, commits)
	}
}

func TestGroupCommit(t *testing.T) {
	t.Parallel()
	const sessions, appends = 128, 1024
	url := natstest.Start(t, syncAlways).URL()
	for name, c := range map[string]struct {
		lostAcks      int32
		conflictEvery int
		opts          []natslog.Option
	}{
		"plain":     {},
		"conflicts": {conflictEvery: 10},
		"lost acks": {lostAcks: 1},
		"off":       {opts: []natslog.Option{natslog.WithoutGroupCommit()}},
	} {
		t.Run(name, func(t *testing.T) {
			nc, _ := losing(t, url, `"count":`, c.lostAcks)
			log := open(t, nc, c.opts...)
			defer func() { ok(t, manage(t, nc).DeleteStream(t.Context(), logStream)) }()
			var acknowledged atomic.Uint64
			var owners [appends + 1]atomic.Value
			store := throughLog(t, log)
			load(t, func(session string, after uint64) (uint64, error) {
				position, err := store(session, after)
				if position > 0 {
					acknowledged.Add(1)
					owners[position].Store(session)
				}
				return position, err
			}, sessions, appends, c.conflictEvery)

			head, err := log.Head(t.Context())
			if err != nil || uint64(head) != acknowledged.Load() || c.conflictEvery == 0 && head != appends {
				t.Fatalf("the head is %d (%v) after %d acknowledgements", head, err, acknowledged.Load())
			}
			for _, commit := range expectFollow(t, log, head) {
				if owner := owners[commit.Position].Load(); owner != commit.Session {
					t.Fatalf("position %d is of %s, but was acknowledged to %v", commit.Position, commit.Session, owner)
				}
			}
			if batched := countBatched(t, nc); (batched > 0) != (c.opts == nil) {
				t.Fatalf("%d commits went in batches", batched)
			}
		})
	}
}

func TestAForeignMessageIsNamedAndCanBePassed(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	add(t, log, "a", 0)
	_, err := manage(t, nc).Publish(t.Context(), "turnstile.default.log.b", []byte("no commit"))
	ok(t, err)
	add(t, log, "c", 0)

	_, err = positions(t, log, "b", 0)
	fails(t, err, eventlog.ErrCorrupt)
	for commit, err := range log.Follow(t.Context(), 0, nil) {
		if corrupt, is := errors.AsType[*eventlog.CorruptError](err); commit.Position != 1 && (!is || corrupt.Position != 2 || corrupt.Session != "b") {
			t.Fatalf("got position %d and %v, want damage at position 2 of b", commit.Position, err)
		}
	}
	for commit, err := range log.Follow(t.Context(), 1, func(session string) bool { return session != "b" }) {
		if ok(t, err); commit.Position == 3 {
			break
		}
	}
}

func TestAHoleInASessionIsDamage(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	js := manage(t, nc)
	open(t, nc)
	stream, err := js.Stream(t.Context(), logStream)
	ok(t, err)
	config := stream.CachedInfo().Config
	config.DenyDelete = false
	ok(t, js.DeleteStream(t.Context(), logStream))
	stream, err = js.CreateStream(t.Context(), config)
	ok(t, err)

	log := open(t, nc)
	add(t, log, "s", add(t, log, "s", add(t, log, "s", 0)))
	ok(t, stream.DeleteMsg(t.Context(), 2))
	_, err = positions(t, log, "s", 0)
	fails(t, err, eventlog.ErrCorrupt)
}

func TestASparseSessionReadsWhole(t *testing.T) {
	t.Parallel()
	log := open(t, natstest.Connect(t, natstest.Server(t)), natslog.WithoutGroupCommit())
	first := add(t, log, "sparse", 0)
	second := add(t, log, "sparse", first)
	load(t, throughLog(t, log), 64, 8200, 0)
	want := []eventlog.Position{first, second, add(t, log, "sparse", second)}
	if read, err := positions(t, log, "sparse", 0); err != nil || !slices.Equal(read, want) {
		t.Fatalf("got %v and %v, want %v", read, err, want)
	}
}

func TestDeletedStreams(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log, js := open(t, nc), manage(t, nc)
	bucket := log.Bucket(eventlog.Snapshots)
	ok(t, js.DeleteStream(t.Context(), bucketStream))
	if _, revision, err := bucket.Get(t.Context(), "k"); err != nil || revision != 0 {
		t.Fatalf("got revision %d and %v, want a missing key", revision, err)
	}
	_, err := bucket.Put(t.Context(), "k", nil, 0)
	ok(t, err)

	ok(t, js.DeleteStream(t.Context(), logStream))
	if open(t, nc).ID() == log.ID() {
		t.Fatal("the new log has the ID of the old one")
	}
	for _, err := range log.Follow(t.Context(), 0, nil) {
		fails(t, err, eventlog.ErrCorrupt)
	}
	_, err = log.Append(t.Context(), logtest.Commit("s", 1, 1), 0)
	fails(t, err, eventlog.ErrCorrupt)
}

func TestClosingTheConnectionClosesTheLog(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	nc.Close()
	_, err := log.Head(t.Context())
	fails(t, err, eventlog.ErrClosed)
}

// expectFollow returns the commits at positions 1 to head.
func expectFollow(t *testing.T, log eventlog.Log, head eventlog.Position) (commits []eventlog.Commit) {
	t.Helper()
	for commit, err := range log.Follow(t.Context(), 0, nil) {
		if commits = append(commits, commit); err != nil || int(commit.Position) != len(commits) {
			t.Fatalf("got position %d and %v, want %d", commit.Position, err, len(commits))
		}
		if commit.Position == head {
			break
		}
	}
	return commits
}

func countBatched(t *testing.T, nc *nats.Conn) (batched int) {
	t.Helper()
	stream, err := manage(t, nc).Stream(t.Context(), logStream)
	ok(t, err)
	for seq := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(t.Context(), seq+1)
		if ok(t, err); msg.Header.Get("Nats-Batch-Id") != "" {
			batched++
		}
	}
	return batched
}
