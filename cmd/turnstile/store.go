package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// probeInterval is how often a one-shot command checks that the store is there.
const probeInterval = time.Second

// store is a host together with the log and the connection under it.
type store struct {
	*turnstile.Host
	// actor is who --actor names, and the author of the host's commands.
	actor fsm.Actor
	nc    *nats.Conn // nil for a directory
}

// open opens the store that the flags name, for a command that keeps running: its
// host sweeps, rides out outages and reports them on stderr.
func (a *app) open(ctx context.Context, options ...turnstile.Option) (*store, error) {
	return a.openLogging(ctx, a.logger(), options...)
}

func (a *app) openLogging(ctx context.Context, logger *slog.Logger, options ...turnstile.Option) (*store, error) {
	flags, err := a.store.resolve(a.getenv)
	if err != nil {
		return nil, err
	}
	return flags.open(ctx, logger, options...)
}

func (f storeFlags) open(ctx context.Context, logger *slog.Logger, options ...turnstile.Option) (*store, error) {
	s := &store{actor: f.author()}
	var log eventlog.Log
	var err error
	if f.nats == "" {
		log, err = embedded.Open(ctx, f.dir, embedded.WithNamespace(f.namespace), embedded.WithLogger(logger))
	} else if s.nc, err = f.connect(logger); err == nil {
		log, err = natslog.Open(ctx, s.nc, natslog.WithNamespace(f.namespace), natslog.WithLogger(logger),
			natslog.WithReplicas(f.replicas), natslog.WithDomain(f.domain), natslog.WithDiagnosis(s.nc.LastError))
	}
	if err == nil {
		options = append([]turnstile.Option{turnstile.WithActor(s.actor), turnstile.WithLogger(logger)}, options...)
		if s.Host, err = turnstile.New(log, options...); err != nil {
			err = errors.Join(err, log.Close())
		}
	}
	if err != nil {
		s.disconnect()
		return nil, err
	}
	return s, nil
}

// Close closes the host, and then what is under it.
func (s *store) Close() error {
	defer s.disconnect()
	return errors.Join(s.Host.Close(), s.Log().Close())
}

func (s *store) disconnect() {
	if s.nc != nil {
		s.nc.Close()
	}
}

func (f storeFlags) connect(logger *slog.Logger) (*nats.Conn, error) {
	servers, err := serverNames(f.nats)
	if err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("turnstile"), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { logger.Warn("NATS", "error", err) }),
	}
	add := func(value string, option nats.Option) {
		if value != "" {
			options = append(options, option)
		}
	}
	add(f.creds, nats.UserCredentials(f.creds))
	add(f.token, nats.Token(f.token))
	add(f.tlsCA, nats.RootCAs(f.tlsCA))
	add(f.tlsCert, nats.ClientCert(f.tlsCert, f.tlsKey))
	add(f.inboxPrefix, nats.CustomInboxPrefix(f.inboxPrefix))
	nc, err := nats.Connect(f.nats, options...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", servers, err)
	}
	return nc, nil
}

// serverNames returns a list of URLs without their passwords and tokens. It also
// keeps a malformed one from the client, whose error would repeat it whole.
func serverNames(urls string) (string, error) {
	var names []string
	for server := range strings.SplitSeq(urls, ",") {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", usagef("--nats takes URLs like nats://HOST:4222, with commas between them and any password percent-encoded")
		}
		names = append(names, u.Host)
	}
	return strings.Join(names, ", "), nil
}

// action is the body of a command that needs the store.
type action func(ctx context.Context, host *turnstile.Host, args []string) error

// oneShot runs an action that ends by itself. Its host does not sweep, and it
// fails when the store stops answering, where the library would wait.
func (a *app) oneShot(act action) func(*cobra.Command, []string) error {
	return func(c *cobra.Command, args []string) error {
		s, err := a.openLogging(c.Context(), slog.New(slog.DiscardHandler), turnstile.WithoutSweep())
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(c.Context())
		var probe sync.WaitGroup
		probe.Go(func() { cancel(awaitOutage(ctx, s.Log())) })
		err = act(ctx, s.Host, args)
		if errors.Is(err, context.Canceled) && !errors.Is(err, eventlog.ErrUnknownOutcome) && ctx.Err() != nil && c.Context().Err() == nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
		probe.Wait()
		return errors.Join(err, s.Close())
	}
}

// awaitOutage returns when the log has failed to answer within its own deadline.
func awaitOutage(ctx context.Context, log eventlog.Log) error {
	for pause.For(ctx, probeInterval) {
		if _, err := log.Head(ctx); err != nil {
			return err
		}
	}
	return nil
}
