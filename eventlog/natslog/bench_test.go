package natslog_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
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

// appender stores a commit of about 600 bytes, and returns 0 on a conflict.
type appender func(session string, after uint64) (uint64, error)

var payload = json.RawMessage(strconv.Quote(strings.Repeat("x", 380)))

func throughLog(b testing.TB, log eventlog.Log) appender {
	return func(session string, after uint64) (uint64, error) {
		commit := logtest.Commit(session, 1, 1)
		commit.Records[0].Data = payload
		position, err := log.Append(b.Context(), commit, eventlog.Position(after))
		if errors.Is(err, eventlog.ErrConflict) {
			return 0, nil
		}
		return uint64(position), err
	}
}

func throughJetStream(b *testing.B, nc *nats.Conn, replicas int) appender {
	js, data := manage(b, nc), make([]byte, 600)
	_, err := js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "BARE", Subjects: []string{"bare.*"}, Replicas: replicas})
	ok(b, err)
	return func(session string, after uint64) (uint64, error) {
		ack, err := js.Publish(b.Context(), "bare."+session, data, jetstream.WithExpectLastSequencePerSubject(after))
		if _, refused := errors.AsType[*jetstream.APIError](err); refused {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	}
}

// load makes appends on many sessions at once. If conflictEvery is not 0, one in
// so many names a stale position.
func load(t testing.TB, store appender, sessions, appends, conflictEvery int) {
	var made atomic.Int64
	var writing sync.WaitGroup
	for i := range sessions {
		writing.Go(func() {
			session, head := fmt.Sprint("s", i), uint64(0)
			for n := int(made.Add(1)); n <= appends; n = int(made.Add(1)) {
				after := head
				if conflictEvery > 0 && n%conflictEvery == 0 {
					after = 0
				}
				position, err := store(session, after)
				if err != nil {
					t.Error(err)
					return
				}
				head = max(head, position)
			}
		})
	}
	writing.Wait()
}

// BenchmarkAppend sets the log beside bare conflict-checked publishes.
func BenchmarkAppend(b *testing.B) {
	for _, c := range []struct {
		name, config                      string
		sessions, replicas, conflictEvery int
	}{
		{"1", syncAlways, 1, 1, 0},
		{"8", syncAlways, 8, 1, 0},
		{"24", syncAlways, 24, 1, 0},
		{"64", syncAlways, 64, 1, 0},
		{"512", syncAlways, 512, 1, 0},
		{"64-conflicts", syncAlways, 64, 1, 10},
		{"512-conflicts", syncAlways, 512, 1, 10},
		{"512-rare-conflicts", syncAlways, 512, 1, 1000},
		{"64-unsynced", "", 64, 1, 0},
		{"64-cluster", syncAlways, 64, 3, 0},
	} {
		for _, way := range []string{"bare", "log"} {
			b.Run(c.name+"/"+way, func(b *testing.B) {
				var nc *nats.Conn
				if c.replicas > 1 {
					nc = natstest.Connect(b, natstest.StartCluster(b, c.config).URL())
				} else {
					nc = natstest.Connect(b, natstest.Start(b, c.config).URL())
				}
				store := throughJetStream(b, nc, c.replicas)
				if way == "log" {
					store = throughLog(b, open(b, nc, natslog.WithReplicas(c.replicas)))
				}
				b.ResetTimer()
				load(b, store, c.sessions, b.N, c.conflictEvery)
				b.StopTimer()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "appends/s")
			})
		}
	}
}

// BenchmarkReplay sets Follow beside an ordered consumer that decodes nothing.
func BenchmarkReplay(b *testing.B) {
	const commits = 100_000
	nc := natstest.Connect(b, natstest.Server(b))
	log := open(b, nc)
	load(b, throughLog(b, log), 512, commits, 0)
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			consumer, err := manage(b, nc).OrderedConsumer(b.Context(), logStream, jetstream.OrderedConsumerConfig{})
			ok(b, err)
			messages, err := consumer.Messages()
			ok(b, err)
			for range commits {
				if _, err := messages.Next(); err != nil {
					b.Fatal(err)
				}
			}
			messages.Stop()
		}
	})
	b.Run("log", func(b *testing.B) {
		for b.Loop() {
			for commit, err := range log.Follow(b.Context(), 0, nil) {
				if err != nil {
					b.Fatal(err)
				}
				if commit.Position == commits {
					break
				}
			}
		}
	})
}

// BenchmarkRead reads the end of a long session.
func BenchmarkRead(b *testing.B) {
	const commits = 100_000
	log := open(b, natstest.Connect(b, natstest.Server(b)))
	load(b, throughLog(b, log), 1, commits, 0)
	for _, tail := range []int{0, 1, 128, commits} {
		b.Run(strconv.Itoa(tail), func(b *testing.B) {
			for b.Loop() {
				_, err := positions(b, log, "s0", eventlog.Position(commits-tail))
				ok(b, err)
			}
		})
	}
}
