package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/faults/internal/workload"
)

// hostConfig describes one life of a host.
type hostConfig struct {
	workload.Config
	Store storeAddress
	// Unchecked takes out the log's conflict check.
	Unchecked bool
	// Patience bounds the wait for its watchers to catch up at the end.
	Patience time.Duration
}

// storeAddress is a cluster's URLs, or an embedded store's directory, and
// a namespace there if not the default one.
type storeAddress struct{ URLs, Dir, Namespace string }

// runHost replies when it has started, and then to each of two orders: to drain
// and to finish.
func runHost(config hostConfig, orders <-chan string) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	log, closeLog, err := config.Store.open(context.Background(), logger)
	if err != nil {
		return err
	}
	if config.Unchecked {
		log = unchecked{log}
	}
	w, err := workload.Start(log, config.Config, os.Stdout, logger)
	if err != nil {
		return errors.Join(err, closeLog())
	}
	fmt.Println("started")
	<-orders
	w.Drain()
	fmt.Println("drained")
	<-orders
	ctx, cancel := context.WithTimeout(context.Background(), config.Patience)
	defer cancel()
	if err := errors.Join(w.Finish(ctx), closeLog()); err != nil {
		return err
	}
	fmt.Println("finished")
	return nil
}

// open waits for a store that is in the middle of a fault.
func (a storeAddress) open(ctx context.Context, logger *slog.Logger) (log eventlog.Log, closeLog func() error, err error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryLimit)
	defer cancel()
	namespace := cmp.Or(a.Namespace, natslog.DefaultNamespace)
	if a.Dir != "" {
		log, err := embedded.Open(ctx, a.Dir, embedded.WithNamespace(namespace), embedded.WithLogger(logger))
		return log, log.Close, err
	}
	nc, err := connect(a.URLs)
	if err != nil {
		return nil, nil, err
	}
	if log, err = natslog.Open(ctx, nc, natslog.WithNamespace(namespace), natslog.WithReplicas(clusterSize), natslog.WithLogger(logger)); err != nil {
		nc.Close()
		return nil, nil, err
	}
	return log, func() error { defer nc.Close(); return log.Close() }, nil
}

// connect notices a silent server within a few seconds, and then tries another.
func connect(urls string) (*nats.Conn, error) {
	return nats.Connect(urls, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.Timeout(time.Second), nats.PingInterval(time.Second))
}

// unchecked is a log without its conflict check: a commit that was decided on an
// old state is renumbered and stored anyway. It shows that the checks can fail.
type unchecked struct{ eventlog.Log }

func (u unchecked) Append(ctx context.Context, commit eventlog.Commit, after eventlog.Position) (eventlog.Position, error) {
	for {
		position, err := u.Log.Append(ctx, commit, after)
		// Sessions are still created once, so that the trial gets under way.
		if !errors.Is(err, eventlog.ErrConflict) || after == 0 {
			return position, err
		}
		for newer, err := range u.Read(ctx, commit.Session, after) {
			if err != nil {
				return 0, err
			}
			after, commit.Version = newer.Position, newer.Version+uint64(len(newer.Records))
		}
	}
}
