package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/faults/internal/relay"
)

const (
	clusterSize = 3
	logStream   = "TURNSTILE_LOG_default"
	// catchUpLimit bounds the wait for a healed node before the next fault.
	catchUpLimit = 15 * time.Second
)

// cluster is three NATS servers. Every connection to one of them goes through a relay.
type cluster struct {
	dir   string
	nodes [clusterSize]node
	// routes[i][j] carries what node i opens to node j, and clients[h][j] what
	// host h does. The last row of clients is the harness's own, and never fails.
	routes  [clusterSize][clusterSize]*relay.Relay
	clients [hostCount + 1][clusterSize]*relay.Relay
	nowhere *relay.Relay
	relays  []*relay.Relay
	nc      *nats.Conn
}

type node struct {
	*process
	lives int
	// The ports are 0 while the node is down.
	clientPort, routePort atomic.Int32
}

func nodeName(i int) string { return fmt.Sprint("node", i) }

// start leaves the cluster to be closed even if it fails.
func (c *cluster) start(ctx context.Context) (err error) {
	listen := func(port *atomic.Int32) *relay.Relay {
		r, failed := relay.Listen(func() int { return int(port.Load()) })
		err = errors.Join(err, failed)
		if failed == nil {
			c.relays = append(c.relays, r)
		}
		return r
	}
	c.nowhere = listen(new(atomic.Int32))
	for j := range c.nodes {
		for i := range c.routes {
			c.routes[i][j] = listen(&c.nodes[j].routePort)
		}
		for h := range c.clients {
			c.clients[h][j] = listen(&c.nodes[j].clientPort)
		}
	}
	for i := 0; i < clusterSize && err == nil; i++ {
		err = c.startNode(ctx, i)
	}
	if err == nil {
		c.nc, err = connect(c.address(hostCount).URLs)
	}
	return err
}

func (c *cluster) startNode(ctx context.Context, i int) error {
	n := &c.nodes[i]
	n.lives++
	config := nodeConfig{Name: nodeName(i), Dir: filepath.Join(c.dir, storeDir, nodeName(i)), Routes: urls(c.routes[i]), Advertise: c.nowhere.Address()}
	p, err := startProcess(c.dir, fmt.Sprint(config.Name, ".", n.lives), role{Node: &config})
	if err != nil {
		return err
	}
	n.process = p
	ports, err := p.reply(ctx, recoveryLimit)
	if err != nil {
		return err
	}
	var client, route int32
	_, err = fmt.Sscan(ports, &client, &route)
	n.clientPort.Store(client)
	n.routePort.Store(route)
	return err
}

func (n *node) stop() error {
	n.clientPort.Store(0)
	n.routePort.Store(0)
	if n.process == nil {
		return nil
	}
	return n.kill()
}

func urls(relays [clusterSize]*relay.Relay) (list []string) {
	for _, r := range relays {
		list = append(list, "nats://"+r.Address())
	}
	return list
}

func (c *cluster) address(host int) storeAddress {
	return storeAddress{URLs: strings.Join(urls(c.clients[host]), ",")}
}

// awaitLeader waits until a log has a leader, and for a limited time until its
// followers have caught up. NATS can take over a minute to bring a former leader
// up to date; the other two servers go on meanwhile, and so does the trial.
func (c *cluster) awaitLeader(ctx context.Context, log string, catchUp time.Duration) (leading int, err error) {
	js, err := jetstream.New(c.nc)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = await(ctx, recoveryLimit, "the log to have a leader", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		stream, err := js.Stream(ctx, log)
		if err != nil {
			return err
		}
		info := stream.CachedInfo().Cluster
		if info == nil || info.Leader == "" {
			return errors.New("an election is under way")
		}
		behind := func(p *jetstream.PeerInfo) bool { return !p.Current }
		if time.Since(start) < catchUp && slices.ContainsFunc(info.Replicas, behind) {
			return errors.New("a replica is behind")
		}
		_, err = fmt.Sscanf(info.Leader, "node%d", &leading)
		return err
	})
	return leading, err
}

// strike does something to the nodes that a fault targets.
func (c *cluster) strike(ctx context.Context, f fault) (victim string, heal func() error, err error) {
	i, err := c.awaitLeader(ctx, logStream, 0)
	if err != nil {
		return "", nil, err
	}
	if f.target == follower {
		i = (i + 1 + f.pick%(clusterSize-1)) % clusterSize
	}
	switch {
	case f.target == everyNode:
		err = errors.Join(c.nodes[0].stop(), c.nodes[1].stop(), c.nodes[2].stop())
		return "all", func() error { return errors.Join(c.startNode(ctx, 0), c.startNode(ctx, 1), c.startNode(ctx, 2)) }, err
	case f.action == kill:
		heal, err = func() error { return c.startNode(ctx, i) }, c.nodes[i].stop()
	case f.action == pause:
		heal, err = c.nodes[i].pause()
	default:
		var relays []*relay.Relay
		for j := range c.nodes {
			relays = append(relays, c.routes[i][j], c.routes[j][i])
		}
		for h := 0; h < hostCount && f.action == cut; h++ {
			relays = append(relays, c.clients[h][i])
		}
		heal = cutRelays(relays, f.reset)
	}
	return nodeName(i), heal, err
}

func cutRelays(relays []*relay.Relay, reset bool) (heal func() error) {
	for _, r := range relays {
		r.Cut()
	}
	return func() error {
		for _, r := range relays {
			r.Mend(reset)
		}
		return nil
	}
}

func (c *cluster) dropAcks(host int, drop bool) {
	for _, r := range c.clients[host] {
		r.DropAcks(drop)
	}
}

func (c *cluster) droppedAcks() (total int) {
	for _, r := range c.relays {
		total += r.Dropped()
	}
	return total
}

func (c *cluster) close() (err error) {
	if c.nc != nil {
		c.nc.Close()
	}
	for i := range c.nodes {
		err = errors.Join(err, c.nodes[i].stop())
	}
	for _, r := range c.relays {
		r.Close()
	}
	return err
}
