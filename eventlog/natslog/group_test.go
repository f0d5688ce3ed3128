package natslog_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/logtest"
	"github.com/turnstile/turnstile/internal/natstest"
)

// Short bursts open batches that never fill, and cancelled appends leave those that are open.
func TestNoBatchIsLeftOpen(t *testing.T) {
	t.Parallel()
	nc := natstest.Connect(t, natstest.Start(t, syncAlways).URL())
	published, err := nc.SubscribeSync("turnstile.default.log.*")
	ok(t, err)
	log := open(t, nc)
	for burst := range 60 {
		var appending sync.WaitGroup
		for i := range 1 + burst%30 {
			appending.Go(func() { appendOrGiveUp(t, log, fmt.Sprint(burst, "/", i), i%3 == 0) })
		}
		appending.Wait()
	}
	ok(t, log.Close())
	ok(t, nc.Flush())

	// A batch ends with its commit, or with a gap.
	open := map[string]int{}
	for msg, err := published.NextMsg(0); !errors.Is(err, nats.ErrTimeout); msg, err = published.NextMsg(0) {
		ok(t, err)
		id := msg.Header.Get("Nats-Batch-Id")
		open[id]++
		if msg.Header.Get("Nats-Batch-Commit") != "" || msg.Header.Get("Nats-Batch-Sequence") != fmt.Sprint(open[id]) {
			delete(open, id)
		}
	}
	if len(open) > 0 {
		t.Fatalf("these batches wait for their timeout: %v", open)
	}
}

func appendOrGiveUp(t *testing.T, log eventlog.Log, session string, giveUp bool) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if giveUp {
		go cancel()
	}
	_, err := log.Append(ctx, logtest.Commit(session, 1, 1), 0)
	if err != nil && !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestACrowdThatCannotBeSentIsToldThatNothingWasWritten(t *testing.T) {
	t.Parallel()
	node, away := natstest.Start(t, syncAlways), make(chan struct{})
	nc := natstest.Connect(t, node.URL())
	log := open(t, nc)
	left := sync.OnceFunc(func() { close(away) })
	nc.SetDisconnectErrHandler(func(*nats.Conn, error) { left() })
	node.Stop()
	<-away

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var appending sync.WaitGroup
	for i := range 200 {
		appending.Go(func() {
			_, err := log.Append(ctx, logtest.Commit(fmt.Sprint("s", i), 1, 1), 0)
			if err == nil || errors.Is(err, eventlog.ErrUnknownOutcome) {
				t.Errorf("got %v", err)
			}
		})
	}
	appending.Wait()
}
