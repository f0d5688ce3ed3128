package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
)

// conflictEvery is one in how many commands of a conflict row meets a conflict.
const conflictEvery = 10

func appendRow(sessions int) measure   { return embeddedRow(sessions, false) }
func conflictRow(sessions int) measure { return embeddedRow(sessions, true) }

func embeddedRow(sessions int, conflicts bool) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		baseline, _, err := t.startBare(ctx)
		if err != nil {
			return samples{}, err
		}
		log, err := t.newStore(ctx)
		if err != nil {
			return samples{}, err
		}
		commands, err := t.commands(ctx, log, sessions, conflicts)
		if err != nil {
			return samples{}, err
		}
		return t.compare(ctx, t.rounds, commands, t.publishes(baseline, sessions, conflicts))
	}
}

// clusterRow connects each side to the leader of its own stream, so that neither
// pays for a hop that the other is spared by the luck of an election.
func clusterRow(sessions int) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		nodes, err := t.startCluster(ctx)
		if err != nil {
			return samples{}, err
		}
		baseline, err := atLeader(ctx, t, nodes, bareStream, func(nc *nats.Conn) (*bare, error) { return newBare(ctx, nc, replicas) })
		if err != nil {
			return samples{}, err
		}
		log, err := atLeader(ctx, t, nodes, logStream, func(nc *nats.Conn) (*natslog.Log, error) {
			log, err := natslog.Open(ctx, nc, natslog.WithReplicas(replicas))
			if err == nil {
				t.onClose(log.Close)
			}
			return log, err
		})
		if err != nil {
			return samples{}, err
		}
		commands, err := t.commands(ctx, log, sessions, false)
		if err != nil {
			return samples{}, err
		}
		return t.compare(ctx, t.rounds, commands, t.publishes(baseline, sessions, false))
	}
}

// atLeader opens a client twice: to create its stream, and then at that stream's leader.
func atLeader[Client any](ctx context.Context, t *trial, nodes []*server.Server, stream string, open func(*nats.Conn) (Client, error)) (client Client, err error) {
	node := nodes[0]
	for range 2 {
		nc, err := t.connect(node)
		if err == nil {
			client, err = open(nc)
		}
		if err == nil {
			node, err = leaderOf(ctx, nodes, stream)
		}
		if err != nil {
			return client, err
		}
	}
	return client, nil
}

// drive has every session write as fast as it can for one turn, and counts the writes.
func (t *trial) drive(sessions int, write func(session int) error) (float64, error) {
	var over atomic.Bool
	var total atomic.Int64
	defer time.AfterFunc(t.turn, func() { over.Store(true) }).Stop()
	err := each(sessions, sessions, func(i int) error {
		for n := int64(1); ; n++ {
			if err := write(i); err != nil || over.Load() {
				total.Add(n)
				return err
			}
		}
	})
	return float64(total.Load()), err
}

// rate is drive in writes a second.
func (t *trial) rate(sessions int, write func(session int) error) (float64, error) {
	start := time.Now()
	writes, err := t.drive(sessions, write)
	return writes / time.Since(start).Seconds(), err
}

func (t *trial) publishes(b *bare, sessions int, conflicts bool) side {
	subjects := bareSessions(sessions)
	return func(ctx context.Context) (float64, error) {
		return t.rate(sessions, func(i int) error {
			s := &subjects[i]
			if conflicts && s.at > 0 && (s.done+i)%conflictEvery == 0 {
				if err := b.collide(ctx, s); err != nil {
					return err
				}
			}
			return b.publish(ctx, s)
		})
	}
}

// commands is Turnstile's side of an append row. With conflicts, each session
// moves between two hosts, and so finds the other's cache stale at every move.
//
// The sessions start at different ages, so that every turn has its share of
// snapshots. Each turn has its own hosts and is timed until they have closed, so
// that it pays for all their background work.
func (t *trial) commands(ctx context.Context, log eventlog.Log, sessions int, conflicts bool) (side, error) {
	scripts := make([]script, sessions)
	err := withHost(log, func(host *turnstile.Host) error {
		return each(sessions, sessions, func(i int) error {
			scripts[i].id = sessionID(i)
			return scripts[i].grow(ctx, host, i*t.ages/sessions)
		})
	})
	count := 1
	if conflicts {
		count = 2
	}
	return func(ctx context.Context) (float64, error) {
		var start time.Time
		var writes float64
		err := t.scoped(func(turn *trial) error {
			hosts, err := turn.warmHosts(ctx, log, count, sessions)
			if err := errors.Join(err, t.warmedUp()); err != nil {
				return err
			}
			start = time.Now()
			writes, err = t.drive(sessions, func(i int) error {
				_, err := scripts[i].step(ctx, hosts[(scripts[i].done+i)/conflictEvery%count])
				return err
			})
			return err
		})
		return writes / time.Since(start).Seconds(), err
	}, err
}

// warmHosts returns hosts that have the sessions in their caches, and any policy, once the sweep runs.
func (t *trial) warmHosts(ctx context.Context, log eventlog.Log, count, sessions int) (hosts []*turnstile.Host, err error) {
	for range count {
		host, err := t.newHost(log)
		if err == nil {
			err = each(sessions, 16, func(i int) error {
				_, err := host.Session(sessionID(i)).State(ctx)
				return err
			})
		}
		if err == nil {
			_, err = host.Session(sessionID(0)).Do(ctx, fsm.Enforce{}) // It loads any policy.
		}
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, host)
	}
	return hosts, awaitSweeper(ctx, hosts[0])
}

func (t *trial) newHost(log eventlog.Log, options ...turnstile.Option) (*turnstile.Host, error) {
	host, err := turnstile.New(log, options...)
	if err == nil {
		t.onClose(host.Close)
	}
	return host, err
}
