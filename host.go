// Package turnstile keeps the control state of AI-agent sessions: mode, pending
// permissions, model and thought level.
//
// A [Host] runs commands against a log. It loads a session, lets package fsm
// decide, and appends the events on the condition that nobody else has appended
// since. Any number of hosts may share a log, and any of them can read or change
// any session: of several answers to a request one wins, and the others are told
// which. A command that returns no error is durable. Reads see every write that
// finished before they began.
//
// Errors work with [errors.Is] and [errors.As]. Those of the rules are in package
// fsm, and those of the log in package eventlog. Hosts and sessions are safe for
// concurrent use.
package turnstile

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/feed"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/link"
	"github.com/turnstile/turnstile/internal/locks"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/internal/readmodels"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/internal/sweep"
)

// Errors of a [Host].
var (
	// ErrClosed means that the host has been closed.
	ErrClosed = lifetime.ErrClosed
	// ErrDraining means that a prompt came after [Host.Drain].
	ErrDraining = link.ErrDraining
	// ErrForbidden means that the authorizer refused a command.
	ErrForbidden = errors.New("forbidden")
	// ErrTooOld means that a session was written by a later release, which this
	// one can read but must not append to.
	ErrTooOld = states.ErrTooOld
	// ErrUnconfirmed means that a change is recorded and still wanted, but that
	// the agent did not confirm it within [Wait].
	ErrUnconfirmed = errors.New("recorded, but the agent has not confirmed it")
	// ErrChangeFailed means that a change was recorded and then dropped. It also
	// matches [fsm.ErrRefused].
	ErrChangeFailed = fmt.Errorf("the change was %w", fsm.ErrRefused)
)

// closeTimeout bounds each of the writes that a host makes as it closes.
const closeTimeout = 2 * time.Second

// Host runs commands and serves reads for all sessions of one log.
type Host struct {
	log    eventlog.Log
	config config
	id     string

	life        *lifetime.Lifetime
	states      *states.Cache
	locks       locks.Table
	feed        *feed.Feed
	tail        *feed.Tail
	mandates    *mandate.Keeper
	owner       *link.Owner
	models      *readmodels.Set
	firstAttach sync.Once
}

// New returns a host on a log, which stays the caller's to close. Unless told
// otherwise, the host stands for election as the log's one sweeper, which expires
// requests and detaches the sessions of dead hosts.
func New(log eventlog.Log, options ...Option) (*Host, error) {
	if log == nil {
		return nil, fmt.Errorf("%w: a host needs a log", eventlog.ErrInvalid)
	}
	id := codec.NewID()
	config, err := newConfig(id, options)
	if err != nil {
		return nil, err
	}
	h := &Host{log: log, config: config, id: id, life: lifetime.New()}
	h.states, err = states.NewCache(log, config.logger, config.cacheSize)
	if err != nil {
		return nil, err
	}
	h.feed, h.tail = feed.New(log, h.life), feed.NewTail(log, h.life)
	h.mandates = &mandate.Keeper{Log: log, States: h.states, Logger: config.logger, Redact: config.redact}
	h.owner = &link.Owner{
		Sessions: linkedSessions{h}, Mandates: h.mandates,
		ID: id, Lease: config.lease, Actor: config.actor, Forbidden: ErrForbidden, Life: h.life,
	}
	watchlist := &sweep.Watchlist{Cache: h.states}
	h.models = readmodels.New(log, config.logger, watchlist)
	h.spawn(func(life context.Context) { h.states.WriteSnapshots(life, closeTimeout) })
	if h.config.sweep {
		sweeper := &sweep.Sweeper{
			Self: id, Lease: config.lease, Watchlist: watchlist, Runner: h.models, Sender: ownSender{h},
			Leases: leases.Store{Log: log}, Logger: config.logger,
		}
		h.spawn(func(life context.Context) { sweeper.Run(life, closeTimeout) })
	}
	return h, nil
}

// Session returns a handle on a session, which need not exist yet.
func (h *Host) Session(id string) *Session { return &Session{host: h, id: id} }

// Log returns the log that the host was given.
func (h *Host) Log() eventlog.Log { return h.log }

// Drain readies the host for its end. From now on its links, and so its proxies, refuse
// prompts with [ErrDraining]. It returns once their turns and requests have finished, or
// with the error of ctx. Everything else goes on until [Host.Close].
func (h *Host) Drain(ctx context.Context) error { return h.owner.Drain(ctx) }

// Actor returns the author of what the host does of its own accord.
func (h *Host) Actor() fsm.Actor { return fsm.Actor{Kind: fsm.ActorHost, ID: h.id} }

// Close ends the host's watches and stops all that it started. Sessions that are
// still attached through it are detached by other hosts when its lease lapses.
func (h *Host) Close() error {
	h.life.End()
	if err := h.models.Close(); err != nil {
		h.config.logger.Warn("a checkpoint was not written", "error", err)
	}
	return nil
}

// spawn runs a task that lasts until the host closes, unless it has closed.
func (h *Host) spawn(task func(context.Context)) { h.life.Spawn(task) }

// bind returns a context that also ends, with [ErrClosed], when the host closes.
func (h *Host) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	return h.life.Bind(ctx)
}
