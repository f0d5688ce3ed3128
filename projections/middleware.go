package projections

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
)

// handlerName is what middleware learns from [message.HandlerNameFromCtx].
const handlerName = "projections"

var errNacked = errors.New("the message was nacked")

// pipeline takes a runner's events through its middleware, one at a time.
type pipeline struct {
	runner *Runner
	// chain is the middleware around applyCurrent. It is built once, since middleware
	// may keep state.
	chain   message.HandlerFunc
	current delivery
}

// delivery is one passage of an event through the middleware.
type delivery struct {
	entry *entry
	// running ends with the runner, whatever the middleware does to the message's context.
	running context.Context
	// reached says that the projections were called, and err is how they last fared.
	reached bool
	err     error
}

func newPipeline(runner *Runner, middleware []message.HandlerMiddleware) *pipeline {
	p := &pipeline{runner: runner}
	p.chain = p.applyCurrent
	for _, wrap := range slices.Backward(middleware) {
		p.chain = wrap(p.chain)
	}
	return p
}

// feed routes the events past a cursor until the log cannot go on, and returns why.
// The subscriber sends the next message after an ack, and the same one after a nack.
func (p *pipeline) feed(ctx context.Context, after eventlog.Cursor) error {
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	subscriber := eventlog.NewSubscriber(p.runner.log, after)
	router.AddConsumerHandler(handlerName, eventlog.AllSessions, subscriber, func(msg *message.Message) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		stored, _ := eventlog.EventOf(msg)
		next := decode(stored)
		return p.runner.try(ctx, &next, func(ctx context.Context, next *entry) error { return p.pass(ctx, next, msg) })
	})
	err = errors.Join(router.Run(ctx), subscriber.Close())
	return errors.Join(err, subscriber.Err())
}

// pass returns nil once each projection has applied an event, or is spared it by the
// middleware.
func (p *pipeline) pass(ctx context.Context, next *entry, msg *message.Message) error {
	for {
		p.current = delivery{entry: next, running: ctx}
		err := p.callChain(msg)
		switch {
		case ctx.Err() != nil:
			return ctx.Err() // What the stop cut short is for the next runner, not to be skipped.
		case errors.Is(p.current.err, eventlog.ErrCorrupt):
			return p.current.err
		case err != nil:
			return p.explain(err)
		case !p.current.reached:
			p.runner.skipForAll(next)
			return p.runner.apply(ctx, next)
		case p.current.err == nil:
			return nil
		}
		// The middleware has swallowed one projection's failure, as a poison queue does.
		// Those after it have yet to see the event.
		skipped, others := p.runner.skipForFailed(next)
		if !skipped {
			return p.current.err
		}
		if !others {
			return nil
		}
	}
}

// callChain gives the middleware a copy of a message, so that an early ack cannot let
// the next event overtake this one.
func (p *pipeline) callChain(original *message.Message) (err error) {
	defer recoverInto(&err)
	msg := original.Copy()
	msg.SetContext(original.Context())
	if _, err := p.chain(msg); err != nil {
		return err
	}
	select {
	case <-msg.Nacked():
		return errNacked
	default:
		return nil
	}
}

// explain names the event in an error that is the middleware's own.
func (p *pipeline) explain(err error) error {
	if errors.Is(err, p.current.err) {
		return err
	}
	event := &p.current.entry.event
	return fmt.Errorf("middleware: version %d of session %q: %w", event.Version, event.Session, err)
}

// applyCurrent is the handler inside the middleware. It hides damage and the runner's
// stop, which are not the event's fault, and so nothing to retry or to call poison.
func (p *pipeline) applyCurrent(msg *message.Message) ([]*message.Message, error) {
	d := &p.current
	d.reached = true
	d.err = p.runner.apply(msg.Context(), d.entry)
	if d.running.Err() != nil || errors.Is(d.err, eventlog.ErrCorrupt) {
		return nil, nil //nolint:nilerr // pass finds the error in the delivery.
	}
	return nil, d.err
}

// mayMiss reports whether middleware can keep an event from a projection. A missed
// erasure would leave erased text, and hosts resume from the built-in checkpoints.
func (m *member) mayMiss(next *entry) bool {
	return !next.erases() && !strings.HasPrefix(m.Name(), checkpoint.BuiltIn)
}

// skipForAll moves every projection that may miss an event past it.
func (r *Runner) skipForAll(next *entry) {
	r.applying.Lock()
	defer r.applying.Unlock()
	for _, m := range r.members {
		if m.awaits(next) && m.mayMiss(next) {
			m.advance(next)
		}
	}
}

// skipForFailed does so only for the first projection that awaits the event, which is
// the one that failed on it. It also reports whether others await it.
func (r *Runner) skipForFailed(next *entry) (skipped, others bool) {
	r.applying.Lock()
	defer r.applying.Unlock()
	awaits := func(m *member) bool { return m.awaits(next) }
	failed := r.members[slices.IndexFunc(r.members, awaits)]
	if !failed.mayMiss(next) {
		return false, true
	}
	failed.advance(next)
	return true, slices.ContainsFunc(r.members, awaits)
}
