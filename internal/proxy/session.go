package proxy

import (
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/stdio"
)

// Agent writes what a session's link wants of the agent.
type Agent interface {
	// Cancel stops the turn, if there is one.
	Cancel()
	// Set sends a setting's wish. Its answer must be recorded as an [fsm.SetResult].
	Set(fsm.Setting)
}

// Session is one session of a connection, and its link.
type Session struct {
	conn  *Conn
	link  *turnstile.Link
	agent Agent
	ended chan struct{}
	// due says that there may be work, and mute that nothing more can reach the agent.
	due, mute bool

	held     []*hold
	requests []*request
	allowed  fsm.Allowances
}

// Open returns a session that has yet to be attached.
func (c *Conn) Open(id string, agent Agent) *Session {
	s := &Session{conn: c, link: c.terms.Host.Session(id).Link(c.Logger), agent: agent, ended: make(chan struct{})}
	c.sessions = append(c.sessions, s)
	c.links.Tend(s.link, s.ended, func() { c.Do(func() { s.due = true }) })
	return s
}

// Attach records that the agent has opened or loaded the session, on the proxy's terms.
func (s *Session) Attach(attach fsm.Attach) turnstile.Fact {
	terms := s.conn.terms
	attach.Policy, attach.Labels, attach.For = terms.Policy, terms.Labels, terms.actor(stdio.Editor)
	s.allowed = fsm.Allowances{}
	return s.Record(stdio.Agent, attach)
}

// Record queues a fact in the name of a side. The line that is being read waits for it.
func (s *Session) Record(from stdio.Side, command fsm.Command) turnstile.Fact {
	fact := s.queue(from, command)
	// Once the log is known to be late, another wait for each line would only slow the stream.
	if !s.link.Late() {
		s.conn.awaited = append(s.conn.awaited, fact)
	}
	return fact
}

// Note queues a fact of the agent's that no line waits for.
func (s *Session) Note(command fsm.Command) { s.queue(stdio.Agent, command) }

func (s *Session) queue(from stdio.Side, command fsm.Command) turnstile.Fact {
	s.due = true
	if _, cancels := command.(fsm.CancelTurn); cancels {
		s.allowed = fsm.Allowances{} // Between turns, the state keeps no trace of a cancel.
	}
	return s.link.Record(command, turnstile.As(s.conn.terms.actor(from)))
}

// State is that of [turnstile.Link.State].
func (s *Session) State() fsm.State { return s.link.State() }

// Pause is that of [turnstile.Link.Pause].
func (s *Session) Pause(paused bool) {
	s.link.Pause(paused)
	s.due = true
}

// serve writes what the link says is due.
func (s *Session) serve() {
	s.due = false
	if s.mute {
		return
	}
	work := s.link.Poll()
	if work.Cancel {
		s.allowed = fsm.Allowances{} // A link that has lost its session stops the agent too.
		s.agent.Cancel()
	}
	for _, resolution := range work.Replies {
		s.reply(resolution)
	}
	for _, key := range work.Waiting {
		s.announce(key)
	}
	for _, setting := range work.Sets {
		s.agent.Set(setting)
	}
	s.moveHeld()
}

// hangUp refuses all that is open, and leaves the requests for the detachment to abandon.
func (s *Session) hangUp(cause error) {
	s.serve()
	s.mute = true
	s.DropHeld(cause, func(Held) bool { return true })
	for _, r := range slices.Clone(s.requests) {
		if r.answer != nil {
			r.answer.Withdraw()
		}
		s.reply(fsm.Resolution{Key: r.ask.Key, Outcome: fsm.Abandoned, Reason: cause.Error()})
	}
}

// End answers all that is open, and detaches the session.
func (s *Session) End() { s.end(Ending{Cause: ErrEnded}) }

func (s *Session) end(ending Ending) {
	if !slices.Contains(s.conn.sessions, s) {
		return
	}
	s.conn.sessions = slices.DeleteFunc(s.conn.sessions, func(other *Session) bool { return other == s })
	s.hangUp(ending.Cause)
	ending.Detach(s.link, s.conn.terms.Agent)
	close(s.ended)
}
