package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/natslog"
)

const (
	// fleetEvents is the length of each session of a fleet, on average.
	fleetEvents = 10
	// One session in waitingEvery ends with a request that is still pending.
	waitingEvery = 100
)

// fleetDir returns a store of many short sessions, which is built once in a run.
// It is as a host with the default settings leaves it.
func (b *bench) fleetDir(ctx context.Context, sessions int) (string, error) {
	if dir, ok := b.fleets[sessions]; ok {
		return dir, nil
	}
	dir, err := os.MkdirTemp(b.dir, "fleet-")
	if err != nil {
		return "", err
	}
	took, err := timed(func() error {
		return b.scoped(func(t *trial) error {
			log, err := t.openStore(ctx, dir)
			if err != nil {
				return err
			}
			return withHost(log, func(host *turnstile.Host) error {
				return each(sessions, crowd, func(i int) error { return enlist(ctx, host, i) })
			})
		})
	})
	if err != nil {
		return "", fmt.Errorf("build a store of %d sessions: %w", sessions, err)
	}
	fmt.Fprintf(b.progress, "built a store of %d sessions and %d events (%s)\n", sessions, sessions*fleetEvents, took.Round(time.Second))
	if b.fleets == nil {
		b.fleets = map[int]string{}
	}
	b.fleets[sessions] = dir
	return dir, nil
}

// enlist writes one session of a fleet. It opens in four events, and has two
// requests. One that is left waiting is an event short, and its neighbour makes up for that.
func enlist(ctx context.Context, host *turnstile.Host, i int) error {
	events := fleetEvents
	switch i % waitingEvery {
	case 0:
		events--
	case 1:
		events++
	}
	s := script{id: sessionID(i)}
	return s.grow(ctx, host, events)
}

// create opens some sessions, and leaves them idle.
func create(ctx context.Context, host *turnstile.Host, from, to int) error {
	return each(to-from, crowd, func(i int) error { return host.Session(sessionID(from+i)).Init(ctx, opening()) })
}

// serve runs a server on a directory and opens its log, for what the embedded log
// has no setting: a client of the baseline's, or writes that are not synced.
func (t *trial) serve(ctx context.Context, options server.Options) (*natslog.Log, *server.Server, error) {
	s, err := t.startServer(options)
	if err != nil {
		return nil, nil, err
	}
	nc, err := t.connectInProcess(s)
	if err != nil {
		return nil, nil, err
	}
	log, err := natslog.Open(ctx, nc)
	if err == nil {
		t.onClose(log.Close)
	}
	return log, s, err
}
