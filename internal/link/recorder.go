package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// try is one attempt to record a fact.
type try struct {
	fact   *Fact
	number int
	call   Call
}

// run records the link's facts, one at a time, and watches its session meanwhile.
func (l *Link) run(life context.Context) {
	var watching sync.WaitGroup
	defer close(l.stopped)
	defer watching.Wait()
	defer l.giveUp()
	defer l.stop()
	watch := sync.OnceFunc(func() {
		watching.Go(func() { l.watch(life) })
		watching.Go(func() { l.upkeep(life) })
	})
	for failures := 0; life.Err() == nil; {
		next, attached, detached := l.next()
		if attached {
			watch()
		}
		switch {
		case detached:
			return
		case next.fact == nil:
			select {
			case <-l.wake:
			case <-life.Done():
			}
		case l.attempt(life, next):
			failures = 0
		default:
			pause.Backoff(life, failures, 20*time.Millisecond, time.Second)
			failures++
		}
	}
}

func (l *Link) next() (_ try, attached, detached bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue.facts) > 0 {
		f := l.queue.facts[0]
		t := try{fact: f, number: f.tries, call: f.call}
		t.call.Command, t.call.Epoch = l.commandOf(f, l.state), l.epoch
		switch {
		case is[fsm.Attach](f) || f == l.detach && l.epoch != 0:
			t.call.Epoch = 0
			return t, l.epoch != 0, false
		case f == l.detach:
			l.recorded(f, fsm.Decision{}, nil)
		case f.discarded:
			l.recorded(f, fsm.Decision{}, errWithdrawn)
		case l.fencedOff():
			l.recorded(f, fsm.Decision{}, l.lost)
		default:
			return t, l.epoch != 0, false
		}
	}
	return try{}, l.epoch != 0, l.detach != nil
}

// commandOf returns a fact's command as it is sent now.
func (l *Link) commandOf(f *Fact, state fsm.State) fsm.Command {
	switch c := f.call.Command.(type) {
	case fsm.Attach:
		if !l.dropped {
			c.Follows = l.epoch // All that was recorded before it has left the queue.
		}
		return c
	case fsm.Detach:
		c.Epoch, c.Unrecorded = l.epoch, c.Unrecorded || l.dropped
		return c
	}
	if f.told != nil {
		return f.told.record(state)
	}
	return f.call.Command
}

// attempt tries a fact once, and reports false if the log could not be reached.
func (l *Link) attempt(ctx context.Context, t try) bool {
	var result fsm.Decision
	err := t.fact.parent.await(ctx)
	if err == nil {
		result, err = l.owner.Sessions.Do(ctx, l.session, t.call)
	}
	var fence fsm.State
	if errors.Is(err, fsm.ErrFenced) && t.call.Epoch != 0 {
		var unread error
		fence, unread = l.owner.Sessions.State(ctx, l.session)
		if unread != nil {
			err = unread
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if is[fsm.Attach](t.fact) && (!errors.Is(err, eventlog.ErrUnavailable) || errors.Is(err, eventlog.ErrUnknownOutcome)) {
		l.mayBeAttached = true
	}
	if err != nil && (ctx.Err() != nil || eventlog.Transient(err)) {
		l.tellOutage(t.fact, err)
		return false
	}
	l.see(result.State)
	l.see(fence)
	if fence.Version > 0 {
		l.checkStanding()
	}
	_, cancelled := t.call.Command.(fsm.Cancel)
	switch told := t.fact.told; {
	case fence.Version > 0 && l.resuming() || t.number != t.fact.tries: // It is tried again in the new epoch.
	case told != nil && cancelled && err == nil && slices.ContainsFunc(l.state.Undelivered, told.is): // Its release follows.
	default:
		l.recorded(t.fact, result, err)
	}
	return true
}

// tellOutage ends the waits for the queued facts. Only one of them was tried.
func (l *Link) tellOutage(tried *Fact, err error) {
	behind := fmt.Errorf("%w for an earlier fact: %v", eventlog.ErrUnavailable, err) //nolint:errorlint // Its outcome is not this fact's.
	for _, f := range l.queue.facts {
		cause := behind
		if f == tried {
			cause = err
		}
		if !is[fsm.RelaySet](f) {
			select {
			case f.outage <- cause:
			default:
			}
		}
	}
}

// recorded takes the log's answer to a fact.
func (l *Link) recorded(f *Fact, result fsm.Decision, err error) {
	l.queue.remove(f)
	if !l.queue.full() {
		l.queue.unspill()
	}
	signal(l.ready)
	switch c := f.call.Command.(type) {
	case fsm.Attach:
		l.attached(c, result, err)
		signal(l.moved)
	case fsm.Ask:
		l.asked(f, c.Key, result, err)
	case fsm.Release:
		l.released(f, err)
	case fsm.RelaySet:
		l.relayed(f, result, err)
		return
	case fsm.SetResult:
		l.dropped = l.dropped || err != nil
		if c.Refusal == "" && (errors.Is(err, fsm.ErrInvalid) || errors.Is(err, fsm.ErrTooLarge)) {
			l.failWish(c.Setting, c.Wish, "the agent's answer cannot be recorded: "+err.Error()) // It would hold prompts for ever.
		}
	case fsm.CheckRules, fsm.CheckCall, fsm.CheckUngated:
		if err != nil && !errors.Is(err, fsm.ErrMustAsk) && !l.governed() {
			err = nil // With no rule to check, the trouble is not the act's.
		}
	case fsm.Report:
		l.dropped = l.dropped || err != nil
	case fsm.Detach:
		if errors.Is(err, fsm.ErrNoSession) {
			err = nil // An erasure has ended the link.
		}
	}
	if err != nil && !f.discarded && !f.isPrompt() && !f.isCheck() && !errors.Is(err, fsm.ErrNoSession) && !errors.Is(err, fsm.ErrFenced) {
		l.logger.Warn("a fact was not recorded", "fact", f.call.Command.CommandName(), "session", l.session, "error", err)
	}
	f.finish(result, err)
}

func (l *Link) watch(ctx context.Context) {
	for state, err := range l.owner.Sessions.States(ctx, l.session) {
		if ctx.Err() != nil {
			return
		}
		l.mu.Lock()
		l.see(state)
		if err != nil {
			l.lose(err)
		}
		l.mu.Unlock()
	}
}
