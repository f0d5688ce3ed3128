package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/internal/ports"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = time.Minute
	replicas     = 3
)

// openStore opens the embedded log in a directory.
func (t *trial) openStore(ctx context.Context, dir string) (*embedded.Log, error) {
	log, err := embedded.Open(ctx, dir)
	if err == nil {
		t.onClose(log.Close)
	}
	return log, err
}

func (t *trial) newStore(ctx context.Context) (*embedded.Log, error) {
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	return t.openStore(ctx, dir)
}

// startServer runs a NATS server in this process, set up as the embedded log's
// is. Without a StoreDir it gets a new one.
func (t *trial) startServer(options server.Options) (s *server.Server, err error) {
	options.Host, options.Port, options.JetStream = loopback, server.RANDOM_PORT, true
	options.NoLog, options.NoSigs = true, true
	if options.StoreDir == "" {
		if options.StoreDir, err = t.tempDir(); err != nil {
			return nil, err
		}
	}
	if s, err = server.NewServer(&options); err != nil {
		return nil, err
	}
	s.Start()
	t.onClose(func() error { s.Shutdown(); s.WaitForShutdown(); return nil })
	if !s.ReadyForConnections(startTimeout) {
		return nil, errors.New("the NATS server did not start")
	}
	return s, nil
}

// startCluster runs three servers that sync every write, and waits for their leader.
func (t *trial) startCluster(ctx context.Context) ([]*server.Server, error) {
	routes, err := t.reservePorts(replicas)
	if err != nil {
		return nil, err
	}
	var nodes []*server.Server
	for i, port := range routes {
		options := server.Options{
			ServerName: fmt.Sprint("n", i), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "bench", Host: loopback, Port: port},
		}
		for _, other := range routes {
			options.Routes = append(options.Routes, &url.URL{Scheme: "nats", Host: fmt.Sprintf("%s:%d", loopback, other)})
		}
		node, err := t.startServer(options)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	_, err = awaitNode(ctx, nodes, func(s *server.Server) bool {
		return s.JetStreamIsLeader() && len(s.JetStreamClusterPeers()) == replicas
	})
	return nodes, err
}

// leaderOf waits for a stream to have a leader.
func leaderOf(ctx context.Context, nodes []*server.Server, stream string) (*server.Server, error) {
	return awaitNode(ctx, nodes, func(s *server.Server) bool {
		return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream)
	})
}

func awaitNode(ctx context.Context, nodes []*server.Server, is func(*server.Server) bool) (found *server.Server, err error) {
	err = poll(ctx, func() error {
		for _, found = range nodes {
			if is(found) {
				return nil
			}
		}
		return errors.New("the cluster has elected no leader")
	})
	return found, err
}

// poll repeats a check until it passes, or returns its last error after startTimeout.
func poll(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check()
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// connectInProcess connects as the process that holds an embedded log does.
func (t *trial) connectInProcess(s *server.Server) (*nats.Conn, error) {
	return t.connect(s, nats.InProcessServer(s))
}

// connect connects over loopback.
func (t *trial) connect(s *server.Server, options ...nats.Option) (*nats.Conn, error) {
	nc, err := nats.Connect(s.ClientURL(), options...)
	if err == nil {
		t.onClose(func() error { nc.Close(); return nil })
	}
	return nc, err
}

// reservePorts returns ports that no other socket is handed before their servers start.
func (t *trial) reservePorts(n int) ([]int, error) {
	var numbers []int
	for range n {
		port, err := ports.Reserve()
		if err != nil {
			return nil, err
		}
		t.onClose(port.Release)
		numbers = append(numbers, port.Number)
	}
	return numbers, nil
}
