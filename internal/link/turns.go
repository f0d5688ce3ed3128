package link

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/mandate"
)

// maxHeldPrompts bounds the prompts that wait in one link.
const maxHeldPrompts = 64

var (
	errNotLoaded   = fmt.Errorf("%w, so the session's state and permissions are unknown; try again", eventlog.ErrUnavailable)
	errTooManyHeld = cause.Worded(fsm.ErrTooLarge, "%d prompts are already waiting for the session", maxHeldPrompts)
)

// agentTurn is what the link knows of the turn that the agent is really in.
type agentTurn struct {
	// prompted is set by any prompt that has passed, and running once a turn has begun.
	prompted, running, cancelled bool
	// cancelDue is for the adapter, and lastCancelled the log's turn that it was last set for.
	cancelDue     bool
	lastCancelled uint64
}

func (t *agentTurn) begin() { t.prompted, t.running, t.cancelled = true, true, false }

// cancel passes on the log's cancel of a turn, once.
func (t *agentTurn) cancel(turn fsm.Turn) {
	if turn.Started != t.lastCancelled {
		t.lastCancelled, t.cancelDue, t.cancelled = turn.Started, t.cancelDue || !t.cancelled, t.running
	}
}

// stop cancels whatever the agent is at work on.
func (t *agentTurn) stop() {
	if t.prompted && !t.cancelled {
		t.cancelDue, t.cancelled = true, true
	}
}

func (t *agentTurn) takeCancel() bool {
	due := t.cancelDue
	t.cancelDue = false
	return due
}

func (f *Fact) isPrompt() bool {
	start, starts := f.call.Command.(fsm.StartTurn)
	return starts && !start.Observed || is[fsm.CheckPrompt](f)
}

func (l *Link) startTurn(f *Fact, start fsm.StartTurn) {
	if !start.Observed {
		l.prompt(f)
		return
	}
	l.turn.begin()
	l.offer(f)
}

// endTurn takes a cancel, the end of a turn or a close.
func (l *Link) endTurn(f *Fact) {
	end, _ := f.call.Command.(fsm.EndTurn)
	for _, r := range l.requests {
		if r.endedBy == nil && (r.inTurn || !end.Refused) {
			r.endedBy = f
		}
	}
	if is[fsm.CancelTurn](f) {
		l.turn.cancelled = l.turn.running
	} else {
		l.turn = agentTurn{lastCancelled: l.turn.lastCancelled}
	}
	if is[fsm.Close](f) {
		l.sets.unanswered = nil // A closed session takes no result.
	}
	l.offer(f)
}

func (l *Link) prompt(f *Fact) {
	switch {
	case l.queue.full():
		f.finish(fsm.Decision{}, errQueueFull)
	case len(l.prompts) >= maxHeldPrompts:
		f.finish(fsm.Decision{}, errTooManyHeld)
	default:
		l.prompts = append(l.prompts, f)
		signal(l.ready)
	}
}

// promptsFare returns what a prompt would meet, without asking the log.
func (l *Link) promptsFare() error {
	switch {
	case l.owner.draining.Load():
		return ErrDraining
	case l.paused && l.detach == nil:
		return fsm.ErrHeld
	case l.lost != nil:
		return l.lost
	case !l.holds():
		return fsm.ErrHeld
	case l.queue.late() && l.governed():
		return cmp.Or(l.forecast().CheckPrompt(), fsm.ErrHeld)
	case l.queue.late():
		return l.forecast().CheckPrompt()
	}
	return l.state.CheckPrompt()
}

// admitPrompts moves the held prompts on, in order.
func (l *Link) admitPrompts() {
	for len(l.prompts) > 0 {
		switch prompt, verdict := l.prompts[0], l.judge(l.prompts[0]); {
		case errors.Is(verdict, fsm.ErrHeld):
			return
		case verdict != nil:
			l.dropPrompt(prompt, verdict)
		default:
			l.admit(prompt)
		}
	}
}

// judge has the log check a prompt. If its answer is late, it goes by what the link
// knows, unless that is a policy which may have changed.
func (l *Link) judge(prompt *Fact) error {
	switch check := prompt.check; {
	case l.owner.draining.Load() && check == nil:
		return ErrDraining
	case l.paused && l.detach == nil:
		prompt.since = time.Now()
	case l.lost != nil:
		return l.lost
	case !l.holds():
		if time.Since(prompt.since) >= loadPatience {
			return errNotLoaded
		}
	case l.queue.late() && l.governed() && time.Since(prompt.since) >= loadPatience && (check == nil || !closed(check.done)):
		return mandate.ErrUnconfirmed
	case check == nil:
		if !errors.Is(l.promptsFare(), fsm.ErrHeld) {
			prompt.check = l.newFact(prompt.call)
			l.enqueue(prompt.check)
		}
	case closed(check.done):
		if errors.Is(check.err, fsm.ErrHeld) {
			prompt.check = nil
		}
		return check.err
	case check.late() && !l.governed():
		return l.forecastWithout(check).CheckPrompt()
	}
	return fsm.ErrHeld
}

func (l *Link) admit(prompt *Fact) {
	check, checked := prompt.check, closed(prompt.check.done)
	l.prompts = l.prompts[1:]
	l.queue.discard(check)
	l.turn.prompted, l.turn.cancelled = true, l.turn.cancelled && l.turn.running
	if is[fsm.StartTurn](prompt) {
		l.turn.begin()
		l.turn.lastCancelled = 0 // A cancel that came before the agent had the prompt is due again.
		if !checked || !l.forecast().InTurn {
			observed := l.newFact(prompt.call)
			observed.call.Command = fsm.StartTurn{Observed: true}
			l.enqueue(observed)
		}
	}
	prompt.finish(check.result, nil)
}

func (l *Link) dropPrompt(prompt *Fact, why error) {
	if closed(prompt.done) {
		return
	}
	l.prompts = slices.DeleteFunc(l.prompts, func(other *Fact) bool { return other == prompt })
	check := prompt.check
	// Its turn may be on record, or about to be.
	if check != nil && check.err == nil && is[fsm.StartTurn](check) && !l.turn.running && l.detach == nil {
		end := l.newFact(prompt.call)
		end.call.Command = fsm.EndTurn{Reason: "cancelled", Refused: true}
		l.enqueue(end)
	}
	l.queue.discard(check)
	prompt.finish(fsm.Decision{}, why)
}
