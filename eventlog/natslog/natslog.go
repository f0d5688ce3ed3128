// Package natslog is an [eventlog.Log] on NATS JetStream, version 2.11 or later.
//
// A namespace is one stream, a session is one subject in it, and a commit is one
// message, published on the condition that the subject has not moved on. A
// second stream holds the buckets. The log creates no consumers.
//
// Calls ride out reconnects and leader elections within their deadline. The
// connection stays the caller's, who should let it reconnect without limit
// ([nats.MaxReconnects] of -1, and [nats.IgnoreAuthErrorAbort]). An acknowledged
// commit survives a power cut only if the servers run with sync_interval: always,
// which a client cannot check.
//
// A full quota, an account's limit or a missing permission fails a call at once.
// The error matches [eventlog.ErrUnavailable], since an operator can lift it. To
// learn of missing permissions, [Open] wraps the connection's error handler.
package natslog

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnstile/turnstile/eventlog"
)

// Defaults for the options of [Open].
const (
	DefaultNamespace = "default"
	// DefaultTimeout outlasts a leader election, which takes 6 to 8 seconds.
	DefaultTimeout = 10 * time.Second
)

const maxReplicas = 5

// Option configures [Open].
type Option func(*config)

type config struct {
	namespace     string
	replicas      int
	domain        string
	timeout       time.Duration
	logger        *slog.Logger
	ungrouped     bool
	maxBytes      int64
	finalRefusals bool
	absent        func(context.Context) error
	diagnose      func() error
}

// WithNamespace selects one of many independent logs. See [CheckNamespace].
func WithNamespace(name string) Option { return func(c *config) { c.namespace = name } }

// WithReplicas sets how many servers, 1 to 5, keep a new log. An existing log
// with fewer is refused. The default is 1.
func WithReplicas(n int) Option { return func(c *config) { c.replicas = n } }

// WithMaxBytes sets the quota of each of a new log's two streams, as some
// accounts require. An existing log keeps its own. The default of 0 is none.
func WithMaxBytes(n int64) Option { return func(c *config) { c.maxBytes = n } }

// WhenAbsent keeps [Open] from creating the log. If there is none, Open calls
// absent and fails with its error, or looks again if that is nil.
func WhenAbsent(absent func(context.Context) error) Option {
	return func(c *config) { c.absent = absent }
}

// WithFinalRefusals is for a program that should end rather than wait for an
// operator. The error of a quota, a limit or a missing permission is then not
// [eventlog.Transient], so that follows and projections end with it too.
func WithFinalRefusals() Option { return func(c *config) { c.finalRefusals = true } }

// WithDomain selects a JetStream domain, such as that of a leaf node's hub.
func WithDomain(domain string) Option { return func(c *config) { c.domain = domain } }

// WithTimeout sets the deadline of calls whose context has none.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithLogger sets where outages and refused appends are reported. The default is nowhere.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// WithoutGroupCommit sends each append by itself. By default, the concurrent
// appends of many sessions share one write to disk whenever that is faster.
func WithoutGroupCommit() Option { return func(c *config) { c.ungrouped = true } }

// WithDiagnosis lets whoever runs the server explain an outage. When a call runs
// out of time, its error also wraps what diagnose returns, unless that is nil.
// A diagnosis that matches [eventlog.ErrCorrupt] ends the call at once.
func WithDiagnosis(diagnose func() error) Option { return func(c *config) { c.diagnose = diagnose } }

func (c config) check() error {
	switch {
	case c.replicas < 1 || c.replicas > maxReplicas:
		return fmt.Errorf("%w: %d replicas; choose 1 to %d", eventlog.ErrInvalid, c.replicas, maxReplicas)
	case c.maxBytes < 0:
		return fmt.Errorf("%w: the quota of %d bytes is negative", eventlog.ErrInvalid, c.maxBytes)
	case c.timeout <= 0:
		return fmt.Errorf("%w: the timeout %v is not positive", eventlog.ErrInvalid, c.timeout)
	case !isPlain(c.domain):
		return fmt.Errorf("%w: the domain %q may hold only letters, digits, - and _", eventlog.ErrInvalid, c.domain)
	}
	return CheckNamespace(c.namespace)
}

// Log is an [eventlog.Log] on JetStream. Make one with [Open].
type Log struct {
	id       string
	names    names
	replicas int
	maxBytes int64 // of the streams that it creates
	logger   *slog.Logger

	client *client
	feed   *feed
	ear    *ear
	// purged is how many sequences past its first the stream lacked when last asked for its head.
	purged atomic.Uint64
	// refusing is set from a refused append until the next that is stored.
	refusing atomic.Bool
	group    *group // nil when each append goes by itself
}

var (
	_ eventlog.Log      = (*Log)(nil)
	_ eventlog.Listener = (*Log)(nil)
)

// Open returns the log of a namespace, and creates it if there is none. Any
// number of hosts may do so at once. A server or an existing stream that could
// lose commits is refused with an error that matches [ErrUnsuitable].
func Open(ctx context.Context, nc *nats.Conn, opts ...Option) (*Log, error) {
	cfg := config{namespace: DefaultNamespace, replicas: 1, timeout: DefaultTimeout}
	for _, opt := range opts {
		opt(&cfg)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	if nc == nil {
		return nil, fmt.Errorf("%w: the NATS connection is nil", eventlog.ErrInvalid)
	}
	if cfg.logger == nil {
		cfg.logger = slog.New(slog.DiscardHandler)
	}
	client, err := newClient(nc, cfg)
	if err != nil {
		return nil, err
	}
	l := &Log{names: namesOf(cfg.namespace), replicas: cfg.replicas, maxBytes: cfg.maxBytes, logger: cfg.logger, client: client}
	if cfg.absent != nil {
		err = l.awaitStream(ctx, cfg.absent)
	}
	var groups bool
	if err == nil {
		groups, err = l.prepare(client.begin(ctx))
	}
	if err != nil {
		client.close()
		return nil, fmt.Errorf("open namespace %q: %w", cfg.namespace, err)
	}
	l.feed = &feed{nc: nc, stream: l.names.logStream, subject: l.names.live + "*", taps: map[*tap]struct{}{}}
	l.ear = startEar(l)
	if groups && !cfg.ungrouped {
		l.group = newGroup(client, l.names.logStream)
	}
	return l, nil
}

// ID implements [eventlog.Log].
func (l *Log) ID() string { return l.id }

// Head implements [eventlog.Log].
func (l *Log) Head(ctx context.Context) (eventlog.Position, error) {
	info, err := l.describe(l.client.begin(ctx))
	return eventlog.Position(info.State.LastSeq), err
}

// describe returns the leader's description of the log's stream.
func (l *Log) describe(c *call) (response, error) {
	info, err := c.info(l.names.logStream, infoRequest{})
	if err != nil {
		return response{}, err
	}
	if info.Config.Metadata[metadataID] != l.id {
		// Every position that the caller holds now means something else.
		err := fmt.Errorf("%w: the stream %s was deleted and made again; open it anew", eventlog.ErrCorrupt, l.names.logStream)
		l.client.end(err)
		return response{}, err
	}
	l.purged.Store(info.State.Deleted)
	return info, nil
}

// Purge implements [eventlog.Log].
func (l *Log) Purge(ctx context.Context, session string, before eventlog.Position) error {
	if err := eventlog.CheckSession(session); err != nil {
		return err
	}
	call, subject := l.client.begin(ctx), l.names.subject(session)
	newest, err := call.get(l.names.logStream, getRequest{LastFor: subject})
	// The server takes a bound of 0 or 1 to mean everything.
	if bound := min(uint64(before), newest.seq); err == nil && bound > 1 {
		err = call.purge(l.names.logStream, subject, bound)
	}
	if err != nil {
		return fmt.Errorf("purge %q: %w", session, err)
	}
	return nil
}

// Close implements [eventlog.Log]. It leaves the connection open.
func (l *Log) Close() error {
	l.client.close()
	l.feed.close()
	return nil
}
