package turnstile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/hunks"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/internal/symlinks"
)

// maxAttempts bounds how often a command is decided again after a conflict.
const maxAttempts = 100

// Result is what a command did. Its State is shared with the host's cache, so
// use [fsm.State.Clone] before changing any of it.
type Result struct {
	fsm.Decision
	// Position is that of the session's newest commit, for a projection to wait for.
	Position eventlog.Position

	// minWriter lets the host follow the session on from here, and cache what it finds.
	minWriter int
}

func (r Result) folded() *states.Folded {
	return &states.Folded{State: r.State, Position: r.Position, MinWriter: r.minWriter}
}

// Do runs any command. The other methods of a session are short forms of it.
//
// If the error matches [eventlog.ErrUnknownOutcome], the command may have been
// recorded; sending it again with the same [Key] is safe. After any other error
// it was not, except for those of [Wait].
func (s *Session) Do(ctx context.Context, command fsm.Command, options ...CallOption) (Result, error) {
	return s.do(ctx, s.call(command, options))
}

func (s *Session) call(command fsm.Command, options []CallOption) Call {
	call := Call{Session: s.id, Command: command, Actor: s.host.config.actor}
	for _, option := range options {
		option(&call)
	}
	return call
}

func (s *Session) do(ctx context.Context, call Call) (Result, error) {
	command := call.Command
	if command == nil {
		return Result{}, fmt.Errorf("%w: there is no command", fsm.ErrInvalid)
	}
	result, err := s.host.intercept(ctx, call, s.host.config.interceptors)
	if set, ok := command.(fsm.Set); ok && err == nil && call.wait > 0 {
		err = s.awaitConfirmation(ctx, &result, set.Setting, call.wait)
	}
	if err != nil {
		if s.id == fsm.NamespaceID {
			return result, fmt.Errorf("%s: %w", command.CommandName(), err)
		}
		return result, cause.InCommand(command.CommandName(), s.id, err)
	}
	return result, nil
}

// ownSender is all that the sweep and the loading of an export may ask of the host.
type ownSender struct{ host *Host }

// Send runs a command of the host's own accord.
func (o ownSender) Send(ctx context.Context, session string, command fsm.Command) error {
	_, err := o.host.Session(session).Do(ctx, command, o.host.ownAccord())
	return err
}

func (h *Host) intercept(ctx context.Context, call Call, chain []Interceptor) (Result, error) {
	if len(chain) == 0 {
		return h.run(ctx, call)
	}
	return chain[0](ctx, call, func(ctx context.Context, call Call) (Result, error) {
		return h.intercept(ctx, call, chain[1:])
	})
}

// run does what a command needs of the host besides its commit.
func (h *Host) run(ctx context.Context, call Call) (Result, error) {
	if err := h.admit(ctx, &call); err != nil {
		return Result{}, err
	}
	switch command := call.Command.(type) {
	case fsm.Attach:
		command.Owner, command.Lease = h.id, h.config.lease
		call.Command = command
		h.firstAttach.Do(h.becomeOwner)
		return h.commitWithParent(ctx, call, command.Parent)
	case fsm.Inherit:
		return h.commitWithParent(ctx, call, command.Parent)
	case fsm.Detach:
		command.Sender = h.id
		call.Command = command
		return h.detach(ctx, call)
	case fsm.Erase:
		return h.erase(ctx, call)
	case fsm.ApplyPolicy, fsm.Freeze, fsm.Unfreeze:
		return h.changeNamespace(ctx, call)
	case fsm.Answer:
		result, err := h.commit(ctx, call)
		return result, h.explainLoss(ctx, call.Session, err)
	}
	return h.commit(ctx, call)
}

// commitWithParent commits a command that inherits from another session, if it names one.
func (h *Host) commitWithParent(ctx context.Context, call Call, id string) (Result, error) {
	if id != "" {
		parent, err := h.Session(id).State(ctx)
		if err != nil && !errors.Is(err, fsm.ErrNoSession) {
			return Result{}, err
		}
		call.parent = &parent
	}
	return h.commit(ctx, call)
}

// becomeOwner starts what a host needs once it holds an agent.
func (h *Host) becomeOwner() {
	h.spawn(func(life context.Context) { leases.Store{Log: h.log}.Hold(life, h.id, h.config.lease, closeTimeout) })
	h.spawn(func(life context.Context) { h.mandates.Listen(life, h.feed) })
}

// detach keeps trying in the background if the log is unreachable. Nobody else
// would detach the session, since this host goes on renewing its lease.
func (h *Host) detach(ctx context.Context, call Call) (Result, error) {
	result, err := h.commit(ctx, call)
	if !call.own && !call.retried && (eventlog.Transient(err) || errors.Is(err, context.Canceled)) {
		h.spawn(func(ctx context.Context) {
			_ = retry(ctx, func() error {
				_, err := h.commit(ctx, call)
				return err
			})
		})
	}
	return result, err
}

func (h *Host) check(session string) error {
	if h.life.Ended() {
		return ErrClosed
	}
	return eventlog.CheckSession(session)
}

// commit is the load, decide, append loop.
func (h *Host) commit(ctx context.Context, call Call) (Result, error) {
	// The log would keep this host's own commands apart too, but by conflicts.
	unlock, err := h.locks.Lock(ctx, call.Session)
	if err != nil {
		return Result{}, err
	}
	defer unlock()

	at, cached := h.states.Cached(call.Session)
	// A session that is being created is most likely absent, which the append proves.
	_, creating := call.Command.(fsm.Init)
	fresh := !cached && !creating
	for attempt := range maxAttempts {
		if fresh {
			at, err = h.states.Current(ctx, call.Session)
			if err != nil {
				return Result{}, err
			}
		}
		decision, err := h.decide(ctx, at.State, &call)
		if err == nil && len(decision.Events) > 0 {
			result, err := h.append(ctx, at, call.Actor, decision)
			if !errors.Is(err, eventlog.ErrConflict) {
				return result, err
			}
			if attempt > 2 && !pause.Backoff(ctx, attempt-3, 200*time.Microsecond, 20*time.Millisecond) {
				return Result{}, ctx.Err()
			}
		} else if fresh || eventlog.Transient(err) {
			// Only a state that was just read may refuse, or find nothing to do.
			return Result{decision, at.Position, at.MinWriter}, err
		}
		fresh = true
	}
	return Result{}, fmt.Errorf("%w, %d times in a row", eventlog.ErrConflict, maxAttempts)
}

// decide takes the namespace last of all, so that no wait lies between that and the decision.
func (h *Host) decide(ctx context.Context, state fsm.State, call *Call) (fsm.Decision, error) {
	if err := h.readmit(ctx, state, call); err != nil {
		return fsm.Decision{}, err
	}
	namespace, err := h.mandateFor(ctx, state)
	if err != nil {
		return fsm.Decision{}, err
	}
	env := h.env(*call)
	env.Mandate, env.Redact = &namespace.Mandate, namespace.Redact
	return fsm.Decide(state, call.Command, env)
}

func (h *Host) env(call Call) fsm.Env {
	env := fsm.Env{
		Session: call.Session, Time: time.Now(), Actor: call.Actor, Trace: call.Trace,
		Key: call.key, Version: call.version, Epoch: call.epoch, Rule: h.config.rule,
		FollowSymlinks: symlinks.Follow, Shorten: hunks.Shorten, Parent: call.parent, Confined: call.confined,
		Scope: call.scope, MustExist: call.mustExist,
	}
	if call.versions != nil {
		env.Versions = *call.versions
	}
	return env
}

func (h *Host) append(ctx context.Context, at *states.Folded, actor fsm.Actor, decision fsm.Decision) (Result, error) {
	next, err := h.states.Append(ctx, at, actor, decision)
	if err != nil {
		return Result{}, err
	}
	return Result{decision, next.Position, next.MinWriter}, nil
}
