package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
)

const (
	// writerSessions is how many sessions write beside the idle proxies.
	writerSessions = 64
	// messagesPerProxy is what an idle proxy may send in a second.
	messagesPerProxy = 2
)

// sharedServer is a server for proxies, and the log of a writer on it.
type sharedServer struct {
	*server.Server
	log eventlog.Log
}

func (t *trial) startSharedServer(ctx context.Context) (sharedServer, error) {
	s, err := t.startServer(server.Options{SyncAlways: true})
	if err != nil {
		return sharedServer{}, err
	}
	nc, err := t.connect(s)
	if err != nil {
		return sharedServer{}, err
	}
	log, err := natslog.Open(ctx, nc)
	if err == nil {
		t.onClose(log.Close)
	}
	return sharedServer{s, log}, err
}

// besideProxiesRow is a writer's rate with idle proxies on its server, and with none.
func besideProxiesRow(ctx context.Context, t *trial) (samples, error) {
	s, err := t.startSharedServer(ctx)
	if err != nil {
		return samples{}, err
	}
	commands, err := t.commands(ctx, s.log, writerSessions, false)
	if err != nil {
		return samples{}, err
	}
	return t.compare(ctx, t.rounds, t.beside(s, t.proxies, commands), commands)
}

// fleetBytesRow is what the server sends for each commit, with many idle proxies and with one.
func fleetBytesRow(ctx context.Context, t *trial) (samples, error) {
	s, err := t.startSharedServer(ctx)
	if err != nil {
		return samples{}, err
	}
	commands, err := t.commands(ctx, s.log, writerSessions, false)
	if err != nil {
		return samples{}, err
	}
	perCommit := func(ctx context.Context) (float64, error) {
		traffic, err := s.during(ctx, func() error {
			// The turns together outlast the longest pause between an idle proxy's checks.
			_, first := commands(ctx)
			_, second := commands(ctx)
			return errors.Join(first, second)
		})
		return traffic.bytesSent / traffic.commits, err
	}
	return t.compare(ctx, 1, t.beside(s, t.proxies, perCommit), t.beside(s, 1, perCommit))
}

// fleetMessagesRow is what each of many idle proxies sends in a second, over its allowance.
func fleetMessagesRow(ctx context.Context, t *trial) (samples, error) {
	s, err := t.startSharedServer(ctx)
	if err != nil {
		return samples{}, err
	}
	rate, err := t.beside(s, t.proxies, func(ctx context.Context) (float64, error) {
		idle := 10 * t.turn
		traffic, err := s.during(ctx, func() error { time.Sleep(idle); return nil })
		// A short turn may see no message, and a ratio of 0 would read as a failure.
		return max(traffic.messagesTaken, 1) / idle.Seconds() / float64(t.proxies), err
	})(ctx)
	return samples{turnstile: []float64{rate}, baseline: []float64{messagesPerProxy}}, err
}

// beside takes a side's turns while some proxies run, each a process that holds one session.
func (t *trial) beside(s sharedServer, proxies int, turn side) side {
	return func(ctx context.Context) (figure float64, err error) {
		err = t.scoped(func(fleet *trial) error {
			for i := range proxies {
				if err := fleet.startProxy(ctx, s.ClientURL(), fmt.Sprint("idle_", i)); err != nil {
					return err
				}
			}
			figure, err = turn(ctx)
			return err
		})
		return figure, err
	}
}

func (t *trial) startProxy(ctx context.Context, url, session string) error {
	binary, err := t.turnstileBinary(ctx)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	proxy, err := t.spawn(ctx, binary, "proxy", "--nats", url, "--", self, "agent")
	if err != nil {
		return err
	}
	e := &editor{child: proxy}
	if _, err := e.call("initialize", `{"protocolVersion":1}`); err != nil {
		return err
	}
	_, err = e.call("session/load", fmt.Sprintf(`{"sessionId":%q,"cwd":"/home/operator/project","mcpServers":[]}`, session))
	return err
}

// traffic is what a server has done for its clients.
type traffic struct{ commits, messagesTaken, bytesSent float64 }

func (s sharedServer) during(ctx context.Context, job func() error) (traffic, error) {
	before, err := s.traffic(ctx)
	if err == nil {
		err = job()
	}
	if err != nil {
		return traffic{}, err
	}
	after, err := s.traffic(ctx)
	return traffic{after.commits - before.commits, after.messagesTaken - before.messagesTaken, after.bytesSent - before.bytesSent}, err
}

func (s sharedServer) traffic(ctx context.Context) (traffic, error) {
	head, err := s.log.Head(ctx)
	if err != nil {
		return traffic{}, err
	}
	counts, err := s.Varz(nil)
	if err != nil {
		return traffic{}, err
	}
	return traffic{float64(head), float64(counts.InMsgs), float64(counts.OutBytes)}, nil
}
