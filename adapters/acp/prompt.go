package acp

import (
	"errors"
	"slices"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

var errClosed = errors.New("the session is closed; load it to go on")

// prompt is a prompt that the agent has not seen yet, and its own gate.
type prompt struct {
	session      *session
	call         *call
	rpcID, idKey string
	// steering marks a message for the turn under way, which starts one if there is none.
	steering bool
	fact     turnstile.Fact
	// held is the prompt's message, if its line has passed without it.
	held            string
	decided, passes bool
}

// prompted takes the editor's prompt.
func (b *broker) prompted(ln *line, s *session, m message, f fact) gate {
	p := &prompt{session: s, call: f.call, rpcID: strings.Clone(m.ID.Raw), idKey: rawjson.IDKey(m.ID), steering: m.Method == methodSteer}
	if s == nil || f.tracked.shut() {
		p.answer(b.tracker, b.courier, errorLine(p.rpcID, codeInternal, errClosed))
		return dropped{}
	}
	if b.tracker.version >= 2 || p.steering {
		f.add(fsm.CheckPrompt{}) // The agent will say whether a turn starts.
	} else {
		f.add(fsm.StartTurn{})
	}
	p.fact = s.recordLast(ln, f)
	s.prompts = append(s.prompts, p)
	s.holding = false // Until the link has been asked.
	return p
}

func (p *prompt) open() bool { return p.decided || p.session.holding || p.session.prompts[0] != p }

func (p *prompt) out(raw string) string {
	if p.passes {
		return raw
	}
	p.held = raw
	return ""
}

// movePrompts passes or refuses the prompts that the link has judged.
func (s *session) movePrompts() {
	for _, p := range slices.Clone(s.prompts) {
		if !proxy.IsDone(p.fact) {
			continue
		}
		if err := proxy.Verdict(p.fact); err != nil {
			s.endPrompt(p, errorLine(p.rpcID, codeInternal, err))
			continue
		}
		s.removePrompt(p)
		if !p.steering {
			s.tracker.prompted(s.tracked, p.call)
		}
		s.courier.flush(editorSide) // Its sets were asked for first.
		p.passes = true
		if p.held != "" {
			s.courier.send(agentSide, asLine(p.held))
		}
	}
}

// afterRefusedLoad deals with the prompts that waited for a load which has failed.
func (s *session) afterRefusedLoad() {
	switch ts := s.tracked; {
	case len(s.prompts) == 0 || ts.loading > 0:
	case ts.closed:
		s.refusePrompts(errClosed)
	case !ts.opened:
		f := fact{tracked: ts}
		s.tracker.meet(&f)
		s.record(&line{from: editorSide}, f)
	}
}

// dropPrompts answers the held prompts that a cancel is for: one call's, or if that is
// nil all. It reports whether there were any.
func (s *session) dropPrompts(of *call) (found bool) {
	for _, p := range slices.Clone(s.prompts) {
		if of == nil || p.call == of {
			s.endPrompt(p, cancelledPromptLine(p.rpcID, s.tracker.version < 2 && !p.steering))
			found = true
		}
	}
	return found
}

func (s *session) refusePrompts(cause error) {
	for _, p := range slices.Clone(s.prompts) {
		s.endPrompt(p, errorLine(p.rpcID, codeInternal, cause))
	}
}

// endTurnForAgent tells the editor that the prompts which the agent has will get no further.
func (s *session) endTurnForAgent(cause error) {
	for _, c := range s.tracker.calls[editorSide] {
		if c.tracked == s.tracked && prompts(c.method) {
			s.courier.send(editorSide, errorLine(c.id, codeInternal, cause))
		}
	}
	if s.tracker.version >= 2 && s.tracked.inTurn() {
		s.courier.send(editorSide, updateLine(s.tracked.id, update{Kind: updateState, State: "idle", StopReason: "cancelled"}))
	}
}

// endPrompt answers a prompt in the agent's place.
func (s *session) endPrompt(p *prompt, reply string) {
	p.fact.Withdraw()
	s.removePrompt(p)
	p.answer(s.tracker, s.courier, reply)
}

func (s *session) removePrompt(p *prompt) {
	p.decided = true
	s.prompts = slices.DeleteFunc(s.prompts, func(other *prompt) bool { return other == p })
}

func (p *prompt) answer(tracker *Tracker, courier *courier, reply string) {
	if p.call != nil {
		tracker.forget(editorSide, p.idKey)
		courier.send(editorSide, reply)
	}
}
