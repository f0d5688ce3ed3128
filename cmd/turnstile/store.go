package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// probeInterval is how often a one-shot command checks that the store is there.
const probeInterval = time.Second

// store is a host together with the log under it.
type store struct {
	*turnstile.Host
	// actor is who --actor names, and the author of the host's commands.
	actor fsm.Actor
}

// opening says how to open a log.
type opening struct {
	logger *slog.Logger
	// absent, if not nil, is called instead of creating the namespace. See [natslog.WhenAbsent].
	absent func(context.Context) error
	// brief is set for a command that ends by itself, and so waits for no operator.
	brief bool
}

// open opens the store that the flags name, and creates it if need be.
func (f storeFlags) open(ctx context.Context, logger *slog.Logger, options ...turnstile.Option) (*store, error) {
	log, err := f.openLog(ctx, opening{logger: logger})
	if err != nil {
		return nil, err
	}
	return f.host(log, logger, options...)
}

func (f storeFlags) openLog(ctx context.Context, o opening) (eventlog.Log, error) {
	if err := natslog.CheckNamespace(f.namespace); err != nil {
		return nil, err // That needs neither a directory nor a server.
	}
	if f.nats == "" {
		// Opening would create the directory.
		for o.absent != nil && isMissing(f.dir) {
			if err := o.absent(ctx); err != nil {
				return nil, err
			}
		}
		log, err := embedded.Open(ctx, f.dir, embedded.WithNamespace(f.namespace), embedded.WithLogger(o.logger), embedded.WhenAbsent(o.absent))
		if err != nil {
			return nil, err
		}
		return log, nil
	}
	nc, err := f.connect(o.logger)
	if err != nil {
		return nil, err
	}
	options := []natslog.Option{
		natslog.WithNamespace(f.namespace), natslog.WithReplicas(f.replicas), natslog.WithMaxBytes(f.maxBytes.bytes), natslog.WithDomain(f.domain),
		natslog.WithLogger(o.logger), natslog.WithDiagnosis(nc.LastError), natslog.WhenAbsent(o.absent),
	}
	if o.brief {
		options = append(options, natslog.WithFinalRefusals())
	}
	log, err := natslog.Open(ctx, nc, options...)
	if err != nil {
		nc.Close()
		return nil, err
	}
	return connectedLog{log, nc}, nil
}

// connectedLog is a log that owns its connection.
type connectedLog struct {
	*natslog.Log
	nc *nats.Conn
}

func (l connectedLog) Close() error {
	defer l.nc.Close()
	return l.Log.Close()
}

// host starts a host that owns a log.
func (f storeFlags) host(log eventlog.Log, logger *slog.Logger, options ...turnstile.Option) (*store, error) {
	options = append([]turnstile.Option{turnstile.WithActor(f.author()), turnstile.WithLogger(logger)}, options...)
	host, err := turnstile.New(log, options...)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return &store{Host: host, actor: f.author()}, nil
}

// Close closes the host, and then its log.
func (s *store) Close() error {
	return errors.Join(s.Host.Close(), s.Log().Close())
}

// outlast runs the body of a command that starts even while NATS is down. If the
// store then turns out to be unusable, the body's context ends with that cause.
func (f storeFlags) outlast(ctx context.Context, logger *slog.Logger, body func(context.Context, *store) error, options ...turnstile.Option) error {
	if f.nats == "" {
		s, err := f.open(ctx, logger, options...)
		if err != nil {
			return err
		}
		return errors.Join(body(ctx, s), s.Close())
	}
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	open := func(ctx context.Context) (eventlog.Log, error) { return f.openLog(ctx, opening{logger: logger}) }
	log := awaitLog(running, open, logger, abort)
	s, err := f.host(log, logger, options...)
	if err != nil {
		return err
	}
	log.awaitFirstAttempt()
	if running.Err() == nil {
		err = body(running, s)
	}
	if running.Err() != nil && ctx.Err() == nil {
		err = context.Cause(running)
	}
	log.stop() // The host waits for its calls, and they may be waiting for the log.
	return errors.Join(err, s.Close())
}

// action is the body of a command that needs the store.
type action func(ctx context.Context, host *turnstile.Host, args []string) error

// oneShot runs an action that ends by itself. Its host does not sweep, and it
// fails when the store refuses or stops answering, where the library would wait.
func (a *app) oneShot(act action) func(*cobra.Command, []string) error {
	return func(c *cobra.Command, args []string) error {
		flags, err := a.store.resolve(a.getenv)
		if err != nil {
			return err
		}
		o := opening{logger: slog.New(slog.DiscardHandler), brief: true}
		if !flags.mayCreate(c) {
			o.absent = giveUp
		}
		log, err := flags.openLog(c.Context(), o)
		absent := errors.Is(err, errAbsent)
		if absent {
			log = absentLog{memlog.New()}
		} else if err != nil {
			return err
		}
		s, err := flags.host(log, o.logger, turnstile.WithoutSweep())
		if err != nil {
			return err
		}
		err = errors.Join(s.untilOutage(c.Context(), act, args), s.Close())
		switch {
		case absent && err != nil:
			return fmt.Errorf("%w; %s", err, flags.absence())
		case absent:
			a.note(flags.absence() + "; check --namespace, --dir and --nats")
		}
		return err
	}
}

// untilOutage runs an action, and cuts it short if the log stops answering.
func (s *store) untilOutage(ctx context.Context, act action, args []string) error {
	probed, cancel := context.WithCancelCause(ctx)
	var probe sync.WaitGroup
	defer probe.Wait()
	defer cancel(nil)
	probe.Go(func() { cancel(awaitOutage(probed, s.Log())) })
	err := act(probed, s.Host, args)
	if errors.Is(err, context.Canceled) && !errors.Is(err, eventlog.ErrUnknownOutcome) && probed.Err() != nil && ctx.Err() == nil {
		return context.Cause(probed)
	}
	return err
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
