package natslog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/internal/natstest"
)

const directGet = "$JS.API.DIRECT.GET." + logStream

// mirror returns once a mirror of the log has its head, and answers in its name.
func mirror(t *testing.T, nc *nats.Conn, config jetstream.StreamConfig, head eventlog.Position) {
	t.Helper()
	config.Name, config.Mirror = "BACKUP", &jetstream.StreamSource{Name: logStream}
	_, err := manage(t, nc).CreateStream(t.Context(), config)
	ok(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		reply, err := nc.RequestWithContext(ctx, directGet, fmt.Appendf(nil, `{"seq":%d}`, head))
		ok(t, err)
		if reply.Header.Get(jetstream.StreamHeader) == config.Name {
			return
		}
	}
}

// fill appends to two sessions in turn, and returns the positions of each.
func fill(t *testing.T, log eventlog.Log, pairs int) (odd, even []eventlog.Position) {
	t.Helper()
	var a, b eventlog.Position
	for range pairs {
		a = add(t, log, "odd", a)
		b = add(t, log, "even", b)
		odd, even = append(odd, a), append(even, b)
	}
	return odd, even
}

// holds checks both ways of reading, some times, since chance picks who answers.
func holds(t *testing.T, log eventlog.Log, odd, even []eventlog.Position) {
	t.Helper()
	all := slices.Sorted(slices.Values(slices.Concat(odd, even)))
	for range 8 {
		read, err := positions(t, log, "odd", 0)
		if err != nil || !slices.Equal(read, odd) {
			t.Fatalf("the session has %d commits (%v), want %d", len(read), err, len(odd))
		}
		var followed []eventlog.Position
		for commit, err := range log.Follow(t.Context(), 0, nil) {
			ok(t, err)
			followed = append(followed, commit.Position)
			if commit.Position == all[len(all)-1] {
				break
			}
		}
		if !slices.Equal(followed, all) {
			t.Fatalf("the log has %d commits, want %d", len(followed), len(all))
		}
	}
}

func TestAShortMirrorHidesNothing(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	odd, even := fill(t, log, 300)
	mirror(t, nc, jetstream.StreamConfig{MaxMsgs: 10}, 600)
	holds(t, log, odd, even)

	// A mirror that is nearer to the host than the log gets every request.
	natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.AllowDirect = false })
	holds(t, log, odd, even)
}

func TestAMirrorBringsBackNothingThatWasPurged(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	odd, even := fill(t, log, 300)
	mirror(t, nc, jetstream.StreamConfig{}, 600)
	ok(t, log.Purge(t.Context(), "even", even[200]))
	holds(t, log, odd, even[200:])
	ok(t, log.Purge(t.Context(), "odd", odd[299]))
	holds(t, log, odd[299:], even[200:])
}

func TestTheMirrorOfAnEarlierLogIsNotRead(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t))
	earlier := open(t, nc)
	fill(t, earlier, 300)
	mirror(t, nc, jetstream.StreamConfig{}, 600)
	ok(t, manage(t, nc).DeleteStream(t.Context(), logStream))

	log := open(t, nc)
	var head eventlog.Position
	for range 600 {
		head = add(t, log, "new", head)
	}
	for range 8 {
		for _, commit := range expectFollow(t, log, head) {
			if commit.Session != "new" {
				t.Fatalf("position %d is of the earlier log", commit.Position)
			}
		}
	}
}

// A copy of the log that was given the log's settings republishes too.
func TestAFollowerHearsOnlyItsOwnStream(t *testing.T) {
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	next, stop := iter.Pull2(log.Follow(t.Context(), 0, nil))
	defer stop()
	add(t, log, "first", 0)
	_, err, _ := next()
	ok(t, err)

	add(t, log, "second", 0)
	copied, err := eventlog.Encode(logtest.Commit("copied", 1, 1))
	ok(t, err)
	ok(t, nc.PublishMsg(&nats.Msg{Subject: "turnstile.default.live.copied", Data: copied, Header: nats.Header{
		"Nats-Stream": {"BACKUP"}, "Nats-Subject": {"turnstile.default.log.copied"}, "Nats-Sequence": {"2"},
	}}))
	add(t, log, "third", 0)
	if commit, err, _ := next(); err != nil || commit.Session != "second" {
		t.Fatalf("got a commit of %q and %v, want the one that was stored", commit.Session, err)
	}
}

// Here a subscriber answers as a replica that has lost all but the newest commits.
func TestAGapIsAPurgeOnlyIfTheLeaderHasItToo(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Cluster(t).URL())
	log := open(t, nc, natslog.WithReplicas(3))
	odd, even := fill(t, log, 10)
	natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.AllowDirect = false })
	stream, err := manage(t, nc).Stream(t.Context(), logStream)
	ok(t, err)
	_, err = nc.Subscribe(directGet, func(msg *nats.Msg) {
		var request struct {
			Seq    uint64
			Filter string `json:"next_by_subj"`
		}
		_ = json.Unmarshal(msg.Data, &request) // The get fails without it.
		if m, err := stream.GetMsg(t.Context(), max(request.Seq, 15), jetstream.WithGetMsgSubject(request.Filter)); err == nil {
			m.Header.Set(jetstream.StreamHeader, logStream)
			m.Header.Set(jetstream.SubjectHeader, m.Subject)
			m.Header.Set(jetstream.SequenceHeader, strconv.FormatUint(m.Sequence, 10))
			_ = msg.RespondMsg(&nats.Msg{Header: m.Header, Data: m.Data})
		}
		_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"204"}}})
	})
	ok(t, err)
	holds(t, log, odd, even)
	ok(t, log.Purge(t.Context(), "odd", odd[3]))
	holds(t, log, odd[3:], even)
}

func TestPagesNeedNoHeadersPastTheLastGap(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	odd, even := fill(t, log, 1000)
	ok(t, log.Purge(t.Context(), "odd", odd[10]))
	ok(t, log.Purge(t.Context(), "even", even[100]))
	requests, err := nc.SubscribeSync(directGet)
	ok(t, err)
	for commit, err := range log.Follow(t.Context(), 0, nil) {
		ok(t, err)
		if commit.Position == 2000 {
			break
		}
	}
	ok(t, nc.Flush())
	var pages []bool
	for count, _, _ := requests.Pending(); count > 0; count-- {
		msg, err := requests.NextMsg(time.Minute)
		ok(t, err)
		var request struct {
			Batch     int
			NoHeaders bool `json:"no_hdr"`
		}
		ok(t, json.Unmarshal(msg.Data, &request))
		if request.Batch > 1 {
			pages = append(pages, request.NoHeaders)
		}
	}
	// The first page has the gaps, and the last is short.
	if want := []bool{false, true, true, false}; !slices.Equal(pages, want) {
		t.Fatalf("the pages without headers are %v, want %v", pages, want)
	}
}

// The late gap lies inside a page whose first and last commits the leader has.
func TestAMirrorFillsNoGapThatLiesAhead(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Server(t))
	log := open(t, nc)
	var head eventlog.Position
	ends := map[string]eventlog.Position{}
	for _, session := range []string{"early", "late"} {
		ends[session] = add(t, log, session, add(t, log, session, 0))
		for range 800 {
			head = add(t, log, "long", head)
		}
	}
	mirror(t, nc, jetstream.StreamConfig{}, head)
	ok(t, log.Purge(t.Context(), "early", ends["early"]))
	ok(t, log.Purge(t.Context(), "late", ends["late"]))
	for range 8 {
		for commit, err := range log.Follow(t.Context(), 0, nil) {
			ok(t, err)
			if commit.Position < ends[commit.Session] {
				t.Fatalf("position %d was purged", commit.Position)
			}
			if commit.Position == head {
				break
			}
		}
	}
}
