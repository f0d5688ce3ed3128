// Package natstest runs real NATS servers with JetStream inside a test, on
// loopback. They stop, and their data goes, when the test ends.
package natstest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/internal/ports"
)

const startTimeout = 30 * time.Second

// Server starts a single server and returns its URL.
func Server(t testing.TB) string { return Start(t, "").URL() }

// Node is one server, which keeps its address and data across restarts.
type Node struct {
	t       testing.TB
	options *server.Options
	server  *server.Server
}

// Start starts a server with more settings, in the format of its config file.
func Start(t testing.TB, config string) *Node {
	t.Helper()
	n := &Node{t: t, options: &server.Options{Port: reserve(t).Number, StoreDir: t.TempDir()}}
	t.Cleanup(n.Stop)
	n.Reconfigure(config)
	return n
}

// Reconfigure starts the server again with other settings.
func (n *Node) Reconfigure(config string) {
	n.t.Helper()
	n.configure(config)
	n.Restart()
}

// Reload gives the running server other settings. Its clients stay connected.
func (n *Node) Reload(config string) {
	n.t.Helper()
	n.configure(config)
	if err := n.server.ReloadOptions(n.options.Clone()); err != nil {
		n.t.Fatal(err)
	}
}

func (n *Node) configure(config string) {
	n.t.Helper()
	file := filepath.Join(n.options.StoreDir, "server.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		n.t.Fatal(err)
	}
	options, err := server.ProcessConfigFile(file)
	if err != nil {
		n.t.Fatal(err)
	}
	options.Host, options.Port = "127.0.0.1", n.options.Port
	options.JetStream, options.StoreDir = true, n.options.StoreDir
	options.NoLog, options.NoSigs = true, true
	n.options = options
}

// URL returns where clients connect.
func (n *Node) URL() string { return fmt.Sprintf("nats://127.0.0.1:%d", n.options.Port) }

// Stop shuts the server down, if it runs.
func (n *Node) Stop() {
	if n.server != nil {
		n.server.Shutdown()
		n.server.WaitForShutdown()
		n.server = nil
	}
}

// Restart stops the server, if it runs, and starts it again.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	s, err := server.NewServer(n.options.Clone())
	if err != nil {
		n.t.Fatal(err)
	}
	n.server = s
	s.Start()
	if !s.ReadyForConnections(startTimeout) {
		n.t.Fatal("the NATS server did not start")
	}
}

// Nodes are the servers of a cluster.
type Nodes []*Node

// Cluster starts three servers, and returns once they have elected a leader.
func Cluster(t testing.TB) Nodes { return StartCluster(t, "") }

// StartCluster is [Cluster] with more settings for each server.
func StartCluster(t testing.TB, config string) Nodes {
	t.Helper()
	// Each server must know the others' addresses before it starts.
	routes := []string{reserve(t).Address(), reserve(t).Address(), reserve(t).Address()}
	var nodes Nodes
	for i, route := range routes {
		nodes = append(nodes, Start(t, fmt.Sprintf("server_name: n%d\ncluster { name: test, listen: %q, routes: [\"nats://%s\"] }\n%s",
			i, route, strings.Join(routes, `", "nats://`), config)))
	}
	nodes.await("a leader", func(s *server.Server) bool {
		return s.JetStreamIsLeader() && len(s.JetStreamClusterPeers()) == len(nodes)
	})
	return nodes
}

// URL returns the URLs of all servers, as [nats.Connect] takes them.
func (nodes Nodes) URL() string {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.URL())
	}
	return strings.Join(urls, ",")
}

// Leader waits for a stream to have a leader, and returns it.
func (nodes Nodes) Leader(stream string) *Node {
	return nodes.await("a leader of "+stream, func(s *server.Server) bool {
		return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream)
	})
}

func (nodes Nodes) await(what string, is func(*server.Server) bool) *Node {
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for _, n := range nodes {
			if n.server != nil && is(n.server) {
				return n
			}
		}
	}
	nodes[0].t.Fatalf("the cluster did not get %s", what)
	return nil
}

// Connect returns a connection that reconnects promptly and closes with the test.
func Connect(t testing.TB, url string, opts ...nats.Option) *nats.Conn {
	t.Helper()
	prompt := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(20 * time.Millisecond), nats.ReconnectJitter(0, 0)}
	nc, err := nats.Connect(url, append(prompt, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}

func reserve(t testing.TB) ports.Port {
	t.Helper()
	port, err := ports.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = port.Release() })
	return port
}
