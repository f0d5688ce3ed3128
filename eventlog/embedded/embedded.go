// Package embedded is an [eventlog.Log] in a directory, with nothing to set up.
//
// It runs a NATS server inside the process, which syncs every commit to disk
// before it acknowledges it. Any number of processes may open one directory:
// the one that holds its file lock runs the server, on loopback, and the others
// connect with a secret that only the directory's owner can read. When the
// holder exits or is killed another takes over, and calls and follows go on. If
// the holder is frozen, calls time out with an error that names its pid.
//
// Concurrent appends share a sync. On Linux the server stages them in a private
// folder of /dev/shm meanwhile, which holds nothing that was acknowledged and is
// not also on disk.
//
// A store whose commits are damaged on disk is refused with an error that
// matches [eventlog.ErrCorrupt], and is left as it is. Damaged buckets are
// emptied. That check reads the server's own files, so it is made only with
// nats-server 2.15 and without its compression; otherwise a warning is logged.
// The directory must be on a local file system.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/natslog"
)

// Option configures [Open].
type Option func(*config)

type config struct {
	namespace string
	timeout   time.Duration
	logger    *slog.Logger
	// absent is a pointer so that the struct, which Option shows, stays comparable.
	absent *func(context.Context) error
}

// WithNamespace selects one of the independent logs in the directory. See
// [natslog.CheckNamespace].
func WithNamespace(name string) Option { return func(c *config) { c.namespace = name } }

// WithTimeout sets the deadline of calls whose context has none. The default is
// [natslog.DefaultTimeout].
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithLogger sets where takeovers, repairs and the server's warnings are
// reported. The default is nowhere.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// WhenAbsent keeps [Open] from creating the namespace. See [natslog.WhenAbsent].
func WhenAbsent(absent func(context.Context) error) Option {
	return func(c *config) { c.absent = &absent }
}

// Log is an [eventlog.Log] in a directory. Make one with [Open].
type Log struct {
	*remote
	nc        *nats.Conn
	connector *connector
}

// remote gives Log the methods of natslog's without exporting a field.
type remote = natslog.Log

var _ eventlog.Log = (*Log)(nil)

// Open returns a log in dir, and creates both if need be.
func Open(ctx context.Context, dir string, opts ...Option) (*Log, error) {
	cfg := config{absent: new(func(context.Context) error), namespace: natslog.DefaultNamespace, timeout: natslog.DefaultTimeout}
	for _, opt := range opts {
		opt(&cfg)
	}
	if cfg.logger == nil {
		cfg.logger = slog.New(slog.DiscardHandler)
	}
	l, err := open(ctx, dir, cfg)
	if err != nil {
		return nil, fmt.Errorf("open the store in %q: %w", dir, err)
	}
	return l, nil
}

func open(ctx context.Context, dir string, cfg config) (*Log, error) {
	switch {
	case dir == "":
		return nil, fmt.Errorf("%w: name a directory", eventlog.ErrInvalid)
	case cfg.timeout <= 0:
		return nil, fmt.Errorf("%w: the timeout %v is not positive", eventlog.ErrInvalid, cfg.timeout)
	}
	if err := natslog.CheckNamespace(cfg.namespace); err != nil {
		return nil, err
	}
	// A takeover may come long after the process has changed its directory.
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", eventlog.ErrUnavailable, err)
	}

	connector := newConnector(dir, cfg.logger)
	nc, err := connector.connect(ctx, cfg.timeout)
	if err != nil {
		return nil, errors.Join(err, connector.close())
	}
	log, err := natslog.Open(ctx, nc, natslog.WithNamespace(cfg.namespace), natslog.WithTimeout(cfg.timeout),
		natslog.WithLogger(cfg.logger), natslog.WithDiagnosis(connector.diagnose), natslog.WhenAbsent(*cfg.absent))
	if err != nil {
		err = errors.Join(err, connector.close())
		nc.Close()
		return nil, err
	}
	connector.tendStaging()
	return &Log{remote: log, nc: nc, connector: connector}, nil
}

// Close implements [eventlog.Log]. If this log runs the server, it stops it and
// leaves the directory to the next process. If the server is stuck, Close fails
// after ten seconds, and the directory stays locked until this process ends.
func (l *Log) Close() error {
	// Cutting the connection first frees any call that is stuck writing to a frozen holder.
	l.connector.cut()
	err := errors.Join(l.remote.Close(), l.connector.close())
	l.nc.Close()
	return err
}
