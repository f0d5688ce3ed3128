// Package httpapi serves a host over HTTP: a JSON API, server-sent events and
// the approval console.
//
// A [Handler] keeps no state of any session but the links of its open streams, so any instance on a log can serve
// any of them, and an event stream resumes on any instance. It is closed by
// default: every route under /v1 needs an [Identity], whose actor is the author
// of what the request changes, and a request that names a foreign Host or Origin
// is refused. Errors are RFC 9457 problems. The routes are described by the
// OpenAPI file that the handler serves at /openapi.json.
//
// To mount a handler under a prefix, wrap it in [http.StripPrefix].
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

// ErrConfig means that a [Config] or a [Token] is unusable.
var ErrConfig = errors.New("invalid HTTP configuration")

// Defaults and limits of a [Handler].
const (
	defaultMaxBodyBytes = 4 << 20
	defaultTimeout      = 15 * time.Second
	defaultHeartbeat    = 15 * time.Second

	// maxAnonymousBytes limits the body on a route that needs no identity.
	maxAnonymousBytes = 64 << 10
	// maxWait limits how long one request may wait for an answer or an agent.
	maxWait = 5 * time.Minute
	// defaultPageSize and maxPageSize count the items on a page of a list.
	defaultPageSize = 100
	maxPageSize     = 1000
)

// Config configures a [Handler]. Only Authenticate is required.
type Config struct {
	// Authenticate says who sent a request. See [Tokens].
	Authenticate Authenticator

	// Hosts lists the names, without ports, under which the handler is reached.
	// IP addresses and localhost are always accepted, and "*" accepts any name.
	Hosts []string
	// Origins lists other sites whose pages may call the API, such as
	// "https://ops.example.com". The handler's own origin always may.
	Origins []string

	// MaxBodyBytes limits the body of a request. The default is 4 MiB.
	MaxBodyBytes int64
	// Timeout limits each of reading a body, running a command and one write to
	// the client. A reader of events that stalls for longer is disconnected. The
	// default is 15 seconds.
	Timeout time.Duration
	// Heartbeat is how often an event stream shows that it is alive, and has its
	// reader authenticated again. The default is 15 seconds.
	Heartbeat time.Duration
	// MaxStreams limits the event streams, links, waits and exports that are open at
	// once. One identity may have half of them. The default is [DefaultMaxStreams].
	MaxStreams int
	// Rate limits the requests of each identity in a second, and in a burst. The default
	// is [DefaultRate].
	Rate int

	// Metrics, if set, is served at /metrics to any identity without a scope. One with a
	// scope gets the number and age of its own pending requests.
	Metrics http.Handler
	// NoConsole leaves the console out.
	NoConsole bool
	// Logger receives failures of the server and refusals, and never a header or a body.
	Logger *slog.Logger
}

// Handler is the API and the console of one host.
type Handler struct {
	host    *turnstile.Host
	views   *view.Reader
	config  Config
	routes  []route
	tickets tickets

	limits     *limits
	refusals   *refusalLog
	placements *placements
	// rechecks holds a channel that Reauthenticate closes, and replaces.
	rechecks atomic.Pointer[chan struct{}]

	serving context.Context
	drain   context.CancelFunc
}

// New returns a handler for a host, which stays the caller's to close.
func New(host *turnstile.Host, config Config) (*Handler, error) {
	switch {
	case host == nil:
		return nil, fmt.Errorf("%w: a handler needs a host", ErrConfig)
	case config.Authenticate == nil:
		return nil, fmt.Errorf("%w: Authenticate is not set; use Tokens, or a function of your own", ErrConfig)
	case config.MaxBodyBytes < 0 || config.Timeout < 0 || config.Heartbeat < 0 || config.MaxStreams < 0 || config.Rate < 0:
		return nil, fmt.Errorf("%w: MaxBodyBytes, Timeout, Heartbeat, MaxStreams and Rate must not be negative", ErrConfig)
	}
	if err := checkSites(config.Hosts, config.Origins); err != nil {
		return nil, err
	}
	config.Hosts, config.Origins = slices.Clone(config.Hosts), slices.Clone(config.Origins)
	config.MaxBodyBytes = cmp.Or(config.MaxBodyBytes, defaultMaxBodyBytes)
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	config.Heartbeat = cmp.Or(config.Heartbeat, defaultHeartbeat)
	config.MaxStreams, config.Rate = cmp.Or(config.MaxStreams, DefaultMaxStreams), cmp.Or(config.Rate, DefaultRate)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))

	h := &Handler{
		host: host, views: view.NewReader(host), config: config,
		limits: newLimits(config), refusals: newRefusalLog(config.Logger), placements: newPlacements(host),
	}
	h.rechecks.Store(new(make(chan struct{})))
	h.serving, h.drain = context.WithCancel(context.Background())
	h.routes = h.table()
	return h, nil
}

// ServeHTTP answers one request. It starts nothing that outlives the call.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, config: &h.config, limits: h.limits, recheck: *h.rechecks.Load(), control: http.NewResponseController(w)}
	defer x.end()
	x.secure()
	if r.ContentLength != 0 {
		// Set before anything can refuse, since a server reads what is left of a body.
		_ = x.control.SetReadDeadline(time.Now().Add(h.config.Timeout))
	}
	if err := h.dispatch(x); err != nil {
		x.fail(h.problemOf(x, err))
	}
}

// problemOf returns what the caller is told of an error, and logs it.
func (h *Handler) problemOf(x *exchange, err error) *problem {
	p := x.explain(h.conceal(x, err))
	h.refusals.record(x, p)
	return p
}

// Reauthenticate has every event stream and link authenticate its reader now, and
// every wait before it answers. Call it after a token has been withdrawn or changed.
func (h *Handler) Reauthenticate() { close(*h.rechecks.Swap(new(make(chan struct{})))) }

// Drain ends event streams and waits, whose clients resume elsewhere, and makes
// /readyz fail. Other requests are still served. [Handler.Serve] calls it; with a
// server of your own, pass it to [http.Server.RegisterOnShutdown].
func (h *Handler) Drain() { h.drain() }

// untilDrain returns a context that also ends when the handler drains.
func (h *Handler) untilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(h.serving, cancel)
	return ctx, func() { stop(); cancel() }
}

// readyTimeout is short, since a probe wants an answer and the log would ride out an outage.
const readyTimeout = 3 * time.Second

type health struct {
	Status string `json:"status"`
}

func (h *Handler) healthz(_ context.Context, x *exchange) error {
	return x.reply(http.StatusOK, health{"ok"})
}

// readyz is open to anyone, so it keeps the cause of a failure for the logger.
func (h *Handler) readyz(ctx context.Context, x *exchange) error {
	if h.serving.Err() != nil {
		return errShuttingDown()
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if _, err := h.host.Log().Head(ctx); err != nil {
		h.config.Logger.Warn("the log is not ready", "error", err)
		return refuse(http.StatusServiceUnavailable, "unavailable", "the log cannot be reached")
	}
	if err := h.tryLists(ctx); err != nil {
		h.config.Logger.Warn("the lists are not ready", "error", err)
		return refuse(http.StatusServiceUnavailable, "unavailable", "the lists have not caught up with the log")
	}
	return x.reply(http.StatusOK, health{"ok"})
}

// tryLists asks for a page of each list, and so starts to load any that is not loaded.
// A damaged session keeps neither from being served.
func (h *Handler) tryLists(ctx context.Context) error {
	var lists errgroup.Group
	lists.Go(func() error {
		page, err := h.host.Sessions(ctx, projections.Query{Limit: 1})
		return unlessServed(page.Damaged, err)
	})
	lists.Go(func() error {
		// Whether that session exists is of no concern, and it spares reading any other's requests.
		page, err := h.host.Pending(ctx, projections.Query{Session: "readyz", Limit: 1})
		return unlessServed(page.Damaged, err)
	})
	return lists.Wait()
}

// unlessServed drops the error of a result that names its damaged sessions, since that is sound for all others.
func unlessServed(damaged []projections.Damage, err error) error {
	if len(damaged) > 0 {
		return nil
	}
	return err
}
