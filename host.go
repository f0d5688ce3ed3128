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
	"github.com/turnstile/turnstile/internal/link"
)

// Errors of a [Host].
var (
	// ErrClosed means that the host has been closed.
	ErrClosed = errors.New("the host is closed")
	// ErrForbidden means that the authorizer refused a command.
	ErrForbidden = errors.New("forbidden")
	// ErrTooOld means that a session was written by a later release, which this
	// one can read but must not append to.
	ErrTooOld = errors.New("this release is too old to write to the session")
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

	states    *states
	locks     sessionLocks
	feed      feed
	views     views
	leaseOnce sync.Once
	owner     *link.Owner

	life    context.Context
	end     context.CancelCauseFunc
	mu      sync.Mutex // orders spawn and Close
	running sync.WaitGroup
}

// New returns a host on a log, which stays the caller's to close. Unless told
// otherwise, the host expires requests and detaches the sessions of dead hosts
// in the background.
func New(log eventlog.Log, options ...Option) (*Host, error) {
	if log == nil {
		return nil, fmt.Errorf("%w: a host needs a log", eventlog.ErrInvalid)
	}
	h := &Host{log: log, id: codec.NewID()}
	var err error
	if h.config, err = newConfig(h.id, options); err != nil {
		return nil, err
	}
	if h.states, err = newStates(log, h.config); err != nil {
		return nil, err
	}
	h.views.agenda.erased = h.states.forget
	h.life, h.end = context.WithCancelCause(context.Background())
	h.owner = &link.Owner{
		Sessions: linkedSessions{h}, ID: h.id, Lease: h.config.lease, Actor: h.config.actor,
		Forbidden: ErrForbidden, Life: h.life, Spawn: h.spawn,
	}
	h.spawn(h.states.writeSnapshots)
	if h.config.sweep {
		h.spawn(h.sweep)
	}
	return h, nil
}

// Session returns a handle on a session, which need not exist yet.
func (h *Host) Session(id string) *Session { return &Session{host: h, id: id} }

// Log returns the log that the host was given.
func (h *Host) Log() eventlog.Log { return h.log }

// Close ends the host's watches and stops all that it started. Sessions that are
// still attached through it are detached by other hosts when its lease lapses.
func (h *Host) Close() error {
	h.mu.Lock()
	h.end(ErrClosed)
	h.mu.Unlock()
	h.running.Wait()
	if err := h.views.close(); err != nil {
		h.config.logger.Warn("a checkpoint was not written", "error", err)
	}
	return nil
}

// spawn runs a task that lasts until the host closes, unless it has closed.
func (h *Host) spawn(task func(context.Context)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() == nil {
		h.running.Go(func() { task(h.life) })
	}
}

// bind returns a context that also ends, with [ErrClosed], when the host closes.
func (h *Host) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if h.life.Err() != nil {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(h.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// self is the actor of what the host does of its own accord.
func (h *Host) self() fsm.Actor { return fsm.Actor{Kind: fsm.ActorHost, ID: h.id} }

// linger returns a context that ends a while after its parent.
func linger(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() { stop(); cancel() }
}
