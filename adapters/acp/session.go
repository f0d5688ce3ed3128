package acp

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
)

// session translates between one session's messages and its link.
type session struct {
	link       *turnstile.Link
	tracked    *trackedSession
	tracker    *Tracker
	courier    *courier
	dialogs    dialogs
	logger     *slog.Logger
	terms      fsm.Attach
	editor     fsm.Actor
	remoteOnly bool

	// attachment is the id of the newest one, and attaching its fact until that is done.
	attachment string
	attaching  *turnstile.Fact
	// newest is the last fact that was recorded for a message.
	newest *turnstile.Fact
	mute   bool

	requests []*request
	prompts  []*prompt
	// holding says that the link lets no prompt pass for now.
	holding bool
	// shownAhead has the settings whose wish the editor was shown as their value.
	shownAhead map[string]bool
	// allowed holds the turn's allowed requests that the agent has yet to act on.
	allowed fsm.Allowances
}

func (s *session) as(from side) turnstile.CallOption { return turnstile.As(s.actor(from)) }

func (s *session) actor(from side) fsm.Actor {
	if from == editorSide && s.editor != (fsm.Actor{}) {
		return s.editor
	}
	return s.tracker.actor(from)
}

// record gives the link the commands of a message.
func (s *session) record(ln *line, f fact) {
	for _, command := range f.commands {
		opening, opens := command.(fsm.Open)
		if opens {
			command = s.attach(opening)
		}
		_, ends := command.(fsm.EndTurn)
		_, cancels := command.(fsm.CancelTurn)
		if ends || cancels {
			s.allowed = fsm.Allowances{} // Between turns, the state keeps no trace of either.
		}
		if ends && s.mute && len(s.link.State().Pending) > 0 {
			continue // The detachment ends the turn, and abandons what the editor left open.
		}
		// Once the log is known to be late, another wait for each line would only slow the stream.
		waits := opens || !s.link.Late()
		s.newest = new(s.link.Record(command, s.as(ln.from), turnstile.Trace(f.trace)))
		if waits {
			ln.facts = append(ln.facts, *s.newest)
		}
		if opens {
			s.attaching = s.newest
		}
	}
}

// recordLast records a message's commands, and returns the fact of the last, for
// which the line does not wait by itself.
func (s *session) recordLast(ln *line, f fact) turnstile.Fact {
	last := len(f.commands) - 1
	s.record(ln, fact{commands: f.commands[:last], trace: f.trace})
	return s.link.Record(f.commands[last], s.as(ln.from), turnstile.Trace(f.trace))
}

// attach returns the attachment for an opening. A result that opens a session which the
// agent has already spoken of goes on with that attachment, and keeps its requests.
func (s *session) attach(opening fsm.Open) fsm.Attach {
	ts := s.tracked
	early := opening.How == fsm.OpenedNew && slices.ContainsFunc(s.requests, func(r *request) bool { return r.ask.Provisional })
	if continued := (ts.unseen || early) && opening.How != fsm.OpenedUnseen; !continued || s.attachment == "" {
		s.attachment = s.courier.newID()
	}
	ts.unseen, s.allowed = opening.How == fsm.OpenedUnseen, fsm.Allowances{}
	attach := s.terms
	attach.ID, attach.ModeFromNextTurn = s.attachment, s.tracker.profile.ModeFromNextTurn
	attach.For = s.actor(editorSide)
	attach.Agent, attach.Cwd, attach.How, attach.Report = opening.Agent, opening.Cwd, opening.How, opening.Report
	if ts.parent != "" && ts.loading == 0 && opening.How != fsm.OpenedAgain {
		attach.How, attach.Parent, attach.Subagent = fsm.OpenedNew, ts.parent, ts.subagent
	}
	return attach
}

// serve writes what the link says is due.
func (s *session) serve() {
	if s.mute {
		return
	}
	ts := s.tracked
	s.afterRefusedLoad()
	// A session that was met unseen may turn out to be a new one, which inherits no wishes.
	s.link.Pause(ts.loading > 0 || ts.unseen && s.tracker.creating > 0)
	work := s.link.Poll()
	if s.attaching != nil && proxy.IsDone(*s.attaching) {
		s.attaching = nil
		ts.recall(s.link.State().Settings)
	}
	if work.Cancel && ts.inTurn() && !ts.cancelled {
		ts.cancelled = true
		s.courier.sendInTurn(agentSide, s, cancelLine(ts.id))
	}
	for _, reply := range work.Replies {
		s.request(reply.Key).reply(reply)
	}
	for _, key := range work.Waiting {
		s.request(key).announce()
	}
	for _, setting := range work.Sets {
		s.sendWish(setting)
	}
	s.holding = errors.Is(work.Prompts, fsm.ErrHeld)
	s.movePrompts()
}

// finished reports whether the session is closed, with nothing left to do.
func (s *session) finished() bool {
	return s.tracked.shut() && len(s.prompts) == 0 && len(s.requests) == 0 && (s.newest == nil || proxy.IsDone(*s.newest))
}

// hangUp tells the agent "cancelled", and leaves its requests for the detachment to abandon.
func (s *session) hangUp() {
	s.serve()
	s.mute = true
	for _, r := range slices.Clone(s.requests) {
		if r.answer != nil {
			r.answer.Withdraw()
		}
		r.reply(fsm.Resolution{})
	}
}
