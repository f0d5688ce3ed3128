package acp

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// maxHeldPrompts bounds the prompts that wait in one session.
const maxHeldPrompts = 64

var (
	errNotLoaded   = errors.New("the session's state cannot be loaded from the log, so its permissions are unknown; try again")
	errTooManyHeld = errors.New("too many prompts are waiting for the session")
	errClosed      = errors.New("the session is closed; load it to go on")
)

// prompt is a prompt that the agent has not seen yet.
type prompt struct {
	call         *call
	rpcID, idKey string
	raw, trace   string
	// steering marks a message for the turn under way, which starts one if there is none.
	steering bool
	// held is set once its own line has passed without it.
	held bool
	// since is when it began to wait for the session's state.
	since time.Time
	// check is the job that asks the log whether it may pass, and verdict the answer.
	check   *job
	checked bool
	verdict error
}

// prompted takes the editor's prompt.
func (b *broker) prompted(ln *line, l *link, m message, f fact) func() string {
	p := &prompt{call: f.call, rpcID: strings.Clone(m.id.Raw), idKey: idKey(m.id), raw: m.raw, trace: f.trace, steering: m.method == methodSteer, since: b.now()}
	var refusal error
	switch {
	case l == nil || f.thread.shut():
		refusal = errClosed
	case l.ended:
		refusal = errEnded
	case l.full():
		refusal = errQueueFull
	case len(l.prompts) >= maxHeldPrompts:
		refusal = errTooManyHeld
	}
	if l != nil {
		l.record(ln, f)
	}
	if refusal != nil {
		b.answerPrompt(p, errorLine(p.rpcID, codeInternal, refusal))
		return drop
	}
	if l.prompts = append(l.prompts, p); len(l.prompts) == 1 && l.thread.loading == 0 {
		l.checkPrompt(p, ln)
	}
	return func() string {
		if len(l.prompts) > 0 && l.prompts[0] == p && l.judge(p, true) {
			return p.raw
		}
		p.held = true
		return ""
	}
}

func (l *link) checkPrompt(p *prompt, ln *line) {
	var command fsm.Command = fsm.StartTurn{}
	if l.tracker.version >= 2 || p.steering {
		command = fsm.CheckPrompt{} // The agent will say when its turn starts.
	}
	p.checked = false
	p.check = &job{command: command, actor: l.actor(editorSide), trace: p.trace, line: ln}
	p.check.done = func(_ fsm.Decision, err error) { p.checked, p.verdict = true, err }
	l.enqueue(p.check)
}

// admitPrompts moves the held prompts on, in order.
func (l *link) admitPrompts() {
	for len(l.prompts) > 0 && l.prompts[0].held {
		p := l.prompts[0]
		if l.thread.loading > 0 {
			p.since = l.now()
			return
		}
		if f := (fact{thread: l.thread}); !l.thread.opened && !l.thread.closed {
			l.tracker.meet(&f) // Its load was refused.
			l.record(&line{from: editorSide, gone: true}, f)
		}
		if p.check == nil && l.lost == nil && (!l.holds() || !errors.Is(l.state.CheckPrompt(), fsm.ErrHeld)) {
			l.checkPrompt(p, nil)
		}
		if l.judge(p, p.check != nil && l.now().Sub(p.check.queuedAt) >= logPatience) {
			l.send(agentSide, asLine(p.raw))
		}
		if len(l.prompts) > 0 && l.prompts[0] == p {
			return
		}
	}
}

// judge refuses the first prompt, leaves it waiting, or reports that it passes
// now. If the log's answer is late, it goes by what this proxy knows.
func (l *link) judge(p *prompt, late bool) (passes bool) {
	var verdict error
	switch {
	case l.lost != nil && l.thread.loading == 0:
		verdict = l.lost
	case p.check == nil:
		return false
	case p.checked:
		verdict = p.verdict
	case l.attaching > 0 && l.now().Sub(p.since) >= loadPatience:
		verdict = errNotLoaded
	case l.attaching > 0 || !late:
		return false
	default:
		verdict = l.forecastWithout(p.check).CheckPrompt()
	}
	switch {
	case errors.Is(verdict, fsm.ErrHeld):
		if p.checked {
			p.check, p.checked = nil, false
		}
	case verdict != nil:
		l.refusePrompt(p, verdict)
	default:
		l.admit(p)
	}
	return verdict == nil
}

func (l *link) admit(p *prompt) {
	l.prompts = l.prompts[1:]
	l.discard(p.check)
	if l.holds() {
		l.sendWishes() // They were asked for first.
	}
	if !p.steering && l.tracker.prompted(l.thread, p.call) && (!p.checked || !l.forecast().InTurn) {
		l.enqueue(&job{command: fsm.StartTurn{Observed: true}, actor: l.actor(editorSide), trace: p.trace})
	}
}

func (l *link) refusePrompt(p *prompt, cause error) {
	l.removePrompt(p, errorLine(p.rpcID, codeInternal, cause))
}

// dropPrompts answers and discards the held prompts that a cancel is for, and
// reports whether there were any.
func (l *link) dropPrompts(match func(*prompt) bool) (dropped bool) {
	for _, p := range slices.Clone(l.prompts) {
		if match(p) {
			l.removePrompt(p, cancelledPromptLine(p.rpcID, l.tracker.version < 2 && !p.steering))
			dropped = true
		}
	}
	return dropped
}

func (l *link) removePrompt(p *prompt, reply string) {
	l.prompts = slices.DeleteFunc(l.prompts, func(other *prompt) bool { return other == p })
	l.answerPrompt(p, reply)
	if p.check != nil && (!p.checked || p.verdict == nil) && !l.thread.inTurn() {
		// Its turn may be on record, or about to be.
		l.discard(p.check)
		l.enqueue(&job{command: fsm.EndTurn{Reason: "cancelled", Refused: true}, actor: l.actor(editorSide)})
	}
}

func (b *broker) answerPrompt(p *prompt, reply string) {
	if p.call != nil {
		b.tracker.forget(editorSide, p.idKey)
		b.send(editorSide, reply)
	}
}
