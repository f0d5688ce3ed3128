package turnstile

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/states"
)

// Defaults and limits of a [Host].
const (
	DefaultCacheSize = 10_000
	DefaultLease     = 15 * time.Second
	MinLease         = time.Second
)

// Option configures a [Host].
type Option func(*config)

type config struct {
	actor        fsm.Actor
	logger       *slog.Logger
	cacheSize    int
	lease        time.Duration
	sweep        bool
	authorize    func(context.Context, Call) error
	interceptors []Interceptor
	redact       fsm.Redactor
	rule         fsm.Rule
}

func newConfig(id string, options []Option) (config, error) {
	c := config{actor: fsm.Actor{Kind: fsm.ActorHost, ID: id}, cacheSize: DefaultCacheSize, lease: DefaultLease, sweep: true}
	for _, option := range options {
		option(&c)
	}
	if c.logger == nil {
		c.logger = slog.New(slog.DiscardHandler)
	}
	switch {
	case c.actor.Kind == "" || c.actor.ID == "":
		return c, fmt.Errorf("%w: the host's actor needs a kind and an id", eventlog.ErrInvalid)
	case c.cacheSize < 1:
		return c, fmt.Errorf("%w: the cache size is %d; it must be at least 1", eventlog.ErrInvalid, c.cacheSize)
	case c.lease < MinLease:
		return c, fmt.Errorf("%w: the lease is %s; it must be at least %s", eventlog.ErrInvalid, c.lease, MinLease)
	}
	return c, nil
}

// WithActor names the author of commands that name none with [As]. The default
// is the host itself, under a random id.
func WithActor(actor fsm.Actor) Option { return func(c *config) { c.actor = actor } }

// WithLogger receives the failures of background work. By default they are dropped.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// WithCacheSize bounds how many sessions' states the host keeps in memory. It keeps fewer
// of those with large pending requests.
func WithCacheSize(sessions int) Option { return func(c *config) { c.cacheSize = sessions } }

// WithLease sets how long the host may be silent before other hosts detach the
// sessions that it has attached.
func WithLease(term time.Duration) Option { return func(c *config) { c.lease = term } }

// WithoutSweep keeps the host from being elected to sweep, and so leaves deadlines and
// lapsed leases to other hosts. A late answer still never wins, and [Session.Ask] and
// a [Link] still expire their own requests.
func WithoutSweep() Option { return func(c *config) { c.sweep = false } }

// WithAuthorizer has every command checked first. An error refuses it, and is
// returned wrapped in [ErrForbidden]. Reads, and the expiries, detachments and enforcing
// that the host does itself, are not checked. [Call.Request] has what an answer is for.
func WithAuthorizer(authorize func(context.Context, Call) error) Option {
	return func(c *config) { c.authorize = authorize }
}

// WithRedactor has the text of requests and activity rewritten before it is stored.
func WithRedactor(redact fsm.Redactor) Option { return func(c *config) { c.redact = redact } }

// WithRule has each request that is raised through this host judged by a rule,
// ahead of the automatic answers.
func WithRule(rule fsm.Rule) Option { return func(c *config) { c.rule = rule } }

// Interceptor wraps each command, for traces and metrics. It may change the call
// that it passes to next.
type Interceptor func(ctx context.Context, call Call, next func(context.Context, Call) (Result, error)) (Result, error)

// WithInterceptor adds an interceptor. The first one added is the outermost.
func WithInterceptor(intercept Interceptor) Option {
	return func(c *config) { c.interceptors = append(c.interceptors, intercept) }
}

// Call is a command on its way to a session.
type Call struct {
	Session string
	Command fsm.Command
	Actor   fsm.Actor
	Trace   string

	key      string
	version  *uint64
	epoch    uint64
	wait     time.Duration
	parent   *fsm.State
	request  *fsm.Request
	confined bool
	scope    fsm.Scope
	// versions is a pointer so that calls stay comparable.
	versions  *[]uint64
	mustExist bool
	// own marks what the host does of its own accord.
	own bool
	// retried marks a call whose sender tries it again by itself.
	retried bool
	// pruning marks an erasure that leaves the checkpoints to the end of its batch.
	pruning bool
	// known is what a prune knows of the session: its summary, and its last commit.
	known *states.Folded
}

// Epoch returns the epoch that the command is sent in, or 0.
func (c Call) Epoch() uint64 { return c.epoch }

// CallOption qualifies one command.
type CallOption func(*Call)

// As names the author of a command.
func As(actor fsm.Actor) CallOption { return func(c *Call) { c.Actor = actor } }

// Key makes a command idempotent: while its key is among the session's last
// [fsm.MaxRemembered], sending it again succeeds and appends nothing. A command
// that was refused or changed nothing does not use up its key.
func Key(key string) CallOption { return func(c *Call) { c.key = key } }

// IfVersion refuses a command with [fsm.ErrVersion] unless the session is at a version.
func IfVersion(version uint64) CallOption { return func(c *Call) { c.version = &version } }

// IfVersionIn is [IfVersion] for any one of some versions. With none it always refuses.
// A [Link] does not take it, nor [IfExists].
func IfVersionIn(versions ...uint64) CallOption {
	return func(c *Call) { c.versions = new(append([]uint64{}, versions...)) }
}

// IfExists refuses a command that would create its session with [fsm.ErrVersion].
func IfExists() CallOption { return func(c *Call) { c.mustExist = true } }

// Trace stores a trace id or a W3C traceparent with a command's events.
func Trace(trace string) CallOption { return func(c *Call) { c.Trace = trace } }

// InEpoch sends a command as the owner of the link that [fsm.Attach] made. It is
// refused with [fsm.ErrFenced] once that link has ended.
func InEpoch(epoch uint64) CallOption { return func(c *Call) { c.epoch = epoch } }

// Confined refuses a command with [fsm.ErrConfined] if the session's newest link was
// attached by anyone but the same actor, under this option or as a remote agent. It is
// for an agent that is not trusted with the sessions of others.
func Confined() CallOption { return func(c *Call) { c.confined = true } }

// Within keeps a command to the sessions of a scope, as part of its commit. Any other
// session gives [fsm.ErrNoSession], and one that the command creates gets the scope's labels.
// Changing those, applying a policy or freezing more gives [fsm.ErrOutOfScope].
func Within(scope fsm.Scope) CallOption { return func(c *Call) { c.scope = scope } }

// Wait makes a set wait for the agent, for at most this long. The error then
// matches [ErrChangeFailed] or [ErrUnconfirmed] unless the value is confirmed.
func Wait(limit time.Duration) CallOption { return func(c *Call) { c.wait = limit } }

func (h *Host) ownAccord() CallOption { return func(c *Call) { c.Actor, c.own = h.Actor(), true } }
