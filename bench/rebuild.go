package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/projections"
)

// views are all the built-in projections.
type views struct {
	sessions projections.Sessions
	inbox    projections.Inbox
	audit    projections.Audit
	activity projections.Activity
}

// rebuild fills the views from the log alone, and returns how long it took until
// they could be read.
func (v *views) rebuild(ctx context.Context, log eventlog.Log, sessions int) (time.Duration, error) {
	start := time.Now()
	runner := projections.Start(log, projections.Config{FromZero: true}, &v.sessions, &v.inbox, &v.audit, &v.activity)
	err := runner.Sync(ctx)
	took := time.Since(start)
	if closed := runner.Close(); err == nil {
		err = closed
	}
	if _, found := v.sessions.Get(sessionID(sessions - 1)); err == nil && !found {
		err = fmt.Errorf("the projections lack the last of %d sessions", sessions)
	}
	return took, err
}

func (t *trial) serveFleet(ctx context.Context, sessions int) (eventlog.Log, *server.Server, error) {
	dir, err := t.fleetDir(ctx, sessions)
	if err != nil {
		return nil, nil, err
	}
	return t.serve(ctx, server.Options{StoreDir: dir, SyncAlways: true})
}

// rebuildRow has both sides read one stream from one server.
func rebuildRow(ctx context.Context, t *trial) (samples, error) {
	log, s, err := t.serveFleet(ctx, t.fleet)
	if err != nil {
		return samples{}, err
	}
	commits, err := log.Head(ctx)
	if err != nil {
		return samples{}, err
	}
	nc, err := t.connectInProcess(s)
	if err != nil {
		return samples{}, err
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return samples{}, err
	}
	project := func(ctx context.Context) (float64, error) {
		took, err := new(views).rebuild(ctx, log, t.fleet)
		return float64(commits) / took.Seconds(), err
	}
	receive := func(ctx context.Context) (float64, error) {
		took, err := timed(func() error { return consume(ctx, js, int(commits)) })
		return float64(commits) / took.Seconds(), err
	}
	return t.compare(ctx, t.slowRounds, project, receive)
}

// consume takes some messages from an ordered consumer, and looks at none.
func consume(ctx context.Context, js jetstream.JetStream, count int) error {
	consumer, err := js.OrderedConsumer(ctx, logStream, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	done := make(chan struct{})
	consuming, err := consumer.Consume(func(jetstream.Msg) {
		count--
		if count == 0 {
			close(done)
		}
	})
	if err != nil {
		return err
	}
	defer consuming.Stop()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
