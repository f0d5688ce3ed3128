package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// cluster is real NATS servers inside this process. In production each is a
// nats-server on a machine of its own.
type cluster struct {
	dir     string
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
	ports, err := freePorts(size)
	if err != nil {
		return err
	}
	var routes []*url.URL
	for _, port := range ports {
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprintf("127.0.0.1:%d", port)})
	}
	for i, port := range ports {
		name := fmt.Sprintf("node%d", i+1)
		node, err := server.NewServer(&server.Options{
			ServerName: name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
			Cluster: server.ClusterOpts{Name: "example", Host: "127.0.0.1", Port: port}, Routes: slices.Clone(routes),
			// Without SyncAlways, a power cut can lose commits that were acknowledged.
			JetStream: true, StoreDir: filepath.Join(c.dir, name), SyncAlways: true,
		})
		if err != nil {
			return err
		}
		c.servers = append(c.servers, node)
		node.Start()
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
	_ = os.RemoveAll(c.dir)
}

// freePorts finds ports ahead of time, since each node must know the others'.
func freePorts(n int) ([]int, error) {
	var ports []int
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
