package acp

import (
	"log/slog"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// broker routes each message of a connection to its session. It is single-threaded and
// waits for nothing: it is told of lines, and of links that have work.
type broker struct {
	tracker *Tracker
	courier *courier
	links   linker
	logger  *slog.Logger
	// terms holds the policy and labels of every attachment.
	terms      fsm.Attach
	editor     fsm.Actor
	remoteOnly bool
	// unopened is a new session on those terms, whose ceiling binds an act that names no open one.
	unopened fsm.State

	sessions map[string]*session
	dialogs  dialogs
	// mute is set once nothing more can be written to the agent.
	mute bool
}

// linker keeps the goroutines of the sessions' links. None of it blocks.
type linker interface {
	// start returns a session's link, and has the broker woken whenever that has work.
	start(*session) *turnstile.Link
	// detach ends the link in the background.
	detach(*session)
	// try has an act judged as a new session would, and then the waiting lines looked at.
	try(fsm.Act) *trial
}

// receive takes a line, and the valid JSON in it. It returns the line if that has to wait.
func (b *broker) receive(from side, raw, content string) *line {
	ln := &line{from: from, raw: raw, passed: make(chan struct{})}
	b.courier.waiting[from] = ln
	var messages []message
	messages, ln.batch = parseMessages(content)
	for _, m := range messages {
		ln.parts = append(ln.parts, part{raw: m.Raw, gate: b.route(ln, m)})
	}
	if !ln.ready() {
		b.serve(ln.sessions...)
	}
	if !ln.ready() {
		return ln
	}
	b.pass(ln)
	return nil
}

// route records what a message means, and returns its gate.
func (b *broker) route(ln *line, m message) gate {
	if ln.from == editorSide {
		if g := b.intercept(ln, m); g != nil {
			return g
		}
	}
	f := b.tracker.observe(ln.from, m)
	act, acts := readAct(m)
	acts = acts && ln.from == agentSide
	if acts && m.session() != "" {
		f.tracked = b.tracker.tracked(m.session())
		b.tracker.meet(&f)
		f.add(fsm.CheckRules{Act: act})
	}
	b.involveOthers(ln, m, f)
	s := b.sessionOf(f)
	if s != nil && (len(f.commands) > 0 || ln.from == editorSide || m.IsReply()) {
		ln.concerns(s)
	}
	switch {
	case ln.from == agentSide && m.Method == methodPermission && m.IsRequest():
		return b.asked(ln, s, m, f)
	case ln.from == editorSide && prompts(m.Method) && f.tracked != nil:
		return b.prompted(ln, s, m, f)
	case ln.from == agentSide && m.IsReply() && b.courier.owns(m):
		return b.setAnswered(ln, s, f)
	case acts:
		return b.acted(ln, s, m, f, act)
	case s == nil:
		return nil
	case f.set != nil:
		return s.relaySet(ln, m, f)
	case ln.from == editorSide && (m.Method == methodCancel || closes(m.Method)):
		s.dropPrompts(nil)
	}
	s.record(ln, f)
	if f.unasked != nil {
		s.link.Record(*f.unasked, s.as(agentSide), turnstile.Trace(f.trace)) // Nothing waits for it.
	}
	if ln.from == agentSide && m.Method == methodCancelRequest && len(f.commands) > 0 {
		return dropped{} // The editor knows a permission request by another id, and is told under that.
	}
	return nil
}

// intercept takes the editor's messages that are for the proxy itself.
func (b *broker) intercept(ln *line, m message) gate {
	switch {
	case m.IsReply() && b.courier.owns(m):
		if r := b.dialogs[m.ID.Str]; r != nil {
			ln.concerns(r.session)
			return r.answered(m)
		}
		return dropped{}
	case m.IsReply():
		// The editor never saw this id, and the reply would be an unrecorded answer.
		if c := b.tracker.calls[agentSide][rawjson.IDKey(m.ID)]; c != nil && c.method == methodPermission {
			return dropped{}
		}
	case m.Method == methodCancelRequest:
		c := b.tracker.calls[editorSide][rawjson.IDKey(m.Params.Get("requestId"))]
		if c != nil && c.tracked != nil && b.sessions[c.tracked.id] != nil && b.sessions[c.tracked.id].dropPrompts(c) {
			return dropped{}
		}
	}
	return nil
}

// involveOthers finds the sessions that a message concerns besides its own.
func (b *broker) involveOthers(ln *line, m message, f fact) {
	for _, ts := range f.closedWith {
		if s := b.sessions[ts.id]; s != nil {
			ln.concerns(s)
			s.record(ln, fact{commands: []fsm.Command{fsm.Close{}}})
		}
	}
	if m.IsReply() && f.call != nil && f.call.creates() {
		for _, s := range b.sessions {
			if s.tracked.unseen {
				ln.concerns(s) // It is now known whether it is the new session.
			}
		}
	}
}

// sessionOf returns the session that a fact concerns, and makes it if there is work for it.
func (b *broker) sessionOf(f fact) *session {
	if f.tracked == nil {
		return nil
	}
	prompt := f.call != nil && prompts(f.call.method) && !f.tracked.shut()
	if b.sessions[f.tracked.id] == nil && (len(f.commands) > 0 || prompt) {
		s := &session{
			tracked: f.tracked, tracker: b.tracker, courier: b.courier, dialogs: b.dialogs, logger: b.logger,
			terms: b.terms, editor: b.editor, remoteOnly: b.remoteOnly, mute: b.mute, shownAhead: map[string]bool{},
		}
		s.link, b.sessions[f.tracked.id] = b.links.start(s), s
	}
	s := b.sessions[f.tracked.id]
	if s != nil {
		s.tracked = f.tracked // The tracker may have forgotten a closed session that still had facts to record.
	}
	return s
}

// wake takes the work of a session's link, and passes the lines that waited for it.
func (b *broker) wake(s *session) {
	b.serve(s)
	b.passReady()
}

func (b *broker) passReady() {
	for _, ln := range b.courier.waiting {
		if ln != nil && ln.ready() {
			b.pass(ln)
		}
	}
}

func (b *broker) serve(sessions ...*session) {
	for _, s := range sessions {
		if b.sessions[s.tracked.id] != s {
			continue
		}
		s.serve()
		if s.finished() {
			delete(b.sessions, s.tracked.id)
			b.links.detach(s)
		}
	}
}

// pass lets a line go on, whether or not it is ready.
func (b *broker) pass(ln *line) {
	if ln == nil || b.courier.waiting[ln.from] != ln {
		return
	}
	b.serve(ln.sessions...)
	b.courier.send(ln.from.Other(), ln.out())
	b.courier.flush(ln.from)
	b.courier.waiting[ln.from] = nil
	close(ln.passed)
}

// hangUp answers the agent's open requests before its input ends with the editor.
func (b *broker) hangUp() {
	b.pass(b.courier.waiting[editorSide])
	b.mute = true
	for _, s := range b.sessions {
		s.hangUp()
	}
}

// end answers all that is open, and detaches every session.
func (b *broker) end(ending proxy.Ending) {
	b.pass(b.courier.waiting[agentSide])
	b.hangUp()
	for id, s := range b.sessions {
		s.refusePrompts(ending.Cause)
		if ending.ByHost() {
			s.endTurnForAgent(ending.Cause)
		}
		ending.Detach(s.link, s.actor(agentSide))
		delete(b.sessions, id)
		b.links.detach(s)
	}
}
