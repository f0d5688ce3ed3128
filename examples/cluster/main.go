// Command cluster starts three NATS nodes and two hosts on loopback. A request is
// raised through one node and answered through another, and then again with a
// node down.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	say := log.New(out, "", 0).Printf

	nodes, err := startCluster(ctx, 3)
	if err != nil {
		return err
	}
	defer nodes.stop()
	say("%d nodes are up", len(nodes.servers))

	worker, closeWorker, err := openHost(ctx, nodes.servers[0].ClientURL(), fsm.Actor{Kind: fsm.ActorAgent, ID: "worker"})
	if err != nil {
		return err
	}
	defer closeWorker()
	console, closeConsole, err := openHost(ctx, nodes.servers[1].ClientURL(), fsm.Actor{Kind: fsm.ActorUser, ID: "operator"})
	if err != nil {
		return err
	}
	defer closeConsole()

	asker, answerer := worker.Session("sess_1"), console.Session("sess_1")
	if err := asker.Init(ctx, fsm.Init{Mode: "ask"}); err != nil {
		return err
	}
	if err := cross(ctx, asker, answerer, "Run the tests", say); err != nil {
		return err
	}
	nodes.servers[2].Shutdown()
	say("node 3 is down")
	return cross(ctx, asker, answerer, "Deploy", say)
}

// openHost is all that a program needs to join a cluster.
func openHost(ctx context.Context, url string, actor fsm.Actor) (host *turnstile.Host, closeAll func(), err error) {
	nc, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return nil, nil, err
	}
	// The timeout outlasts a leader election on a busy machine.
	events, err := natslog.Open(ctx, nc, natslog.WithReplicas(3), natslog.WithTimeout(30*time.Second))
	if err != nil {
		nc.Close()
		return nil, nil, err
	}
	if host, err = turnstile.New(events, turnstile.WithActor(actor)); err != nil {
		_ = events.Close()
		nc.Close()
		return nil, nil, err
	}
	return host, func() { _ = host.Close(); _ = events.Close(); nc.Close() }, nil
}

// cross asks through one host, and allows the request through the other.
func cross(ctx context.Context, asker, answerer *turnstile.Session, title string, say func(string, ...any)) error {
	say("the host on node 1 asks %q", title)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for state, err := range answerer.States(ctx) {
			if err != nil {
				return err
			}
			for _, request := range state.Pending {
				say("the host on node 2 sees %q, and allows it", request.Title)
				return answerer.Allow(ctx, request.ID)
			}
		}
		return nil
	})
	group.Go(func() error {
		options := []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce}}
		resolution, err := asker.Ask(ctx, fsm.Ask{Title: title, Kind: fsm.KindExecute, Options: options})
		if err != nil {
			return fmt.Errorf("%s: %w", title, err)
		}
		say("the host on node 1 is told: %s by %s", resolution.Outcome, resolution.Actor)
		return nil
	})
	return group.Wait()
}
