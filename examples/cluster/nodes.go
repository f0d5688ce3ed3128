package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnstile/turnstile/internal/ports"
)

const startTimeout = 30 * time.Second

// cluster is real NATS servers inside this process. In production each is a
// nats-server on a machine of its own.
type cluster struct {
	dir     string
	ports   []ports.Port
	servers []*server.Server
}

func startCluster(ctx context.Context, size int) (*cluster, error) {
	dir, err := os.MkdirTemp("", "turnstile-cluster-")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir}
	if err := c.start(ctx, size); err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context, size int) error {
	// Each node must know the others' ports before it starts.
	var routes []*url.URL
	for range size {
		port, err := ports.Reserve()
		if err != nil {
			return err
		}
		c.ports = append(c.ports, port)
		routes = append(routes, &url.URL{Scheme: "nats", Host: port.Address()})
	}
	for i, port := range c.ports {
		name := fmt.Sprintf("node%d", i+1)
		node, err := server.NewServer(&server.Options{
			ServerName: name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
			Cluster: server.ClusterOpts{Name: "example", Host: "127.0.0.1", Port: port.Number}, Routes: slices.Clone(routes),
			// Without SyncAlways, a power cut can lose commits that were acknowledged.
			JetStream: true, StoreDir: filepath.Join(c.dir, name), SyncAlways: true,
		})
		if err != nil {
			return err
		}
		c.servers = append(c.servers, node)
		node.Start()
		if !node.ReadyForConnections(startTimeout) {
			return fmt.Errorf("%s did not start; is %s taken?", name, port.Address())
		}
	}
	leads := func(s *server.Server) bool { return s.JetStreamIsLeader() && len(s.JetStreamClusterPeers()) == size }
	for !slices.ContainsFunc(c.servers, leads) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the nodes elected no leader: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

func (c *cluster) stop() {
	for _, node := range c.servers {
		node.Shutdown()
		node.WaitForShutdown()
	}
	for _, port := range c.ports {
		_ = port.Release()
	}
	_ = os.RemoveAll(c.dir)
}
