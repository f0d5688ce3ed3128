package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/stdio"
)

// Request writes the messages of one permission request.
type Request interface {
	// Show puts the request to the client, and reports false if that has no dialog for it.
	// It is called only for a request that waits, and that the client's user can settle.
	Show() bool
	// Withdraw closes the dialog, if another answer has won.
	Withdraw()
	// Reply gives the agent its one reply. An allow is on record as released.
	Reply(fsm.Resolution)
}

// Notifier is a [Request] whose protocol can tell the client's user something.
type Notifier interface {
	// WaitsForOthers says that the request is not shown, since that user could not settle it.
	WaitsForOthers(fsm.Request)
}

// Call is a call at the gate. Either it just passes, or it is a [Request].
type Call interface {
	Request
	// Pass leaves the call to the agent, which may still ask.
	Pass()
}

type request struct {
	wire Request
	ask  fsm.Ask
	// gated says that it came from the gate, and shown that the client has a dialog open.
	gated, shown bool
	answer       *turnstile.Fact
}

// Ask raises a request, which needs a Key.
func (s *Session) Ask(ask fsm.Ask, wire Request) { s.raise(&request{wire: wire, ask: ask}) }

func (s *Session) raise(r *request) {
	if s.mute {
		r.wire.Reply(fsm.Resolution{Key: r.ask.Key, Outcome: fsm.Abandoned, Reason: ErrEnded.Error()})
		return
	}
	if s.request(r.ask.Key) == nil {
		s.requests = append(s.requests, r) // Under an open key, the link gives one reply for both.
	}
	s.Record(stdio.Agent, r.ask)
}

// Screen takes a call at the gate, with a Key and the options to allow and deny it. It
// becomes a request if the rules want that, and is denied if they cannot be consulted.
func (s *Session) Screen(call fsm.Ask, wire Call) {
	s.Hold(stdio.Agent, screening{s, &request{wire: wire, ask: call, gated: true}, wire}, fsm.CheckCall{Call: call})
}

type screening struct {
	session *Session
	request *request
	call    Call
}

func (c screening) Pass() { c.call.Pass() }

func (c screening) Refuse(cause error) {
	if errors.Is(cause, fsm.ErrMustAsk) {
		c.session.raise(c.request)
		return
	}
	c.call.Reply(fsm.Resolution{Key: c.request.ask.Key, Outcome: fsm.Denied, Reason: cause.Error()})
}

// AllowedAtGate reports, once, whether a request of the agent's has had its answer at the
// gate. See [fsm.Allowances.UseForRequest].
func (s *Session) AllowedAtGate(request fsm.Ask, same func(call, request fsm.Ask) bool) (allowed bool) {
	s.allowed, allowed = s.allowed.UseForRequest(request, s.link.State(), same)
	return allowed
}

// Answer records what the client says in a request's dialog. Only the reply that is then
// due goes to the agent, since another answer may win. It returns nil if it came too late.
func (s *Session) Answer(answer fsm.Answer) *turnstile.Fact {
	r := s.request(answer.Key)
	if r == nil || r.answer != nil {
		return nil
	}
	answer.Relayed, r.shown = true, false
	r.answer = new(s.Record(stdio.Editor, answer))
	return r.answer
}

// Won reports whether it was the client's answer that allowed its request. The author does
// not tell, since the same person may have answered from elsewhere.
func Won(answer *turnstile.Fact) bool {
	if answer == nil || !IsDone(*answer) {
		return false
	}
	decision, _ := answer.Wait(context.Background()) // A refused answer has no events.
	return slices.ContainsFunc(decision.Events, func(event fsm.Event) bool {
		resolved, ok := event.Data.(fsm.PermissionResolved)
		return ok && resolved.Permission == decision.Permission && resolved.Allowed()
	})
}

// Cancel withdraws the request, or the call at the gate, with a key. It still gets its Reply.
func (s *Session) Cancel(from stdio.Side, key, reason string) {
	s.DropHeld(errors.New(reason), func(h Held) bool {
		call, ok := h.(screening)
		return ok && call.request.ask.Key == key
	})
	if s.request(key) != nil {
		s.Record(from, fsm.Cancel{Key: key, Reason: reason})
	}
}

func (s *Session) cancelShown() {
	for _, r := range s.requests {
		if r.shown {
			s.Cancel(stdio.Editor, r.ask.Key, "the client has ended")
		}
	}
}

func (s *Session) request(key string) *request {
	if i := slices.IndexFunc(s.requests, func(r *request) bool { return r.ask.Key == key }); i >= 0 {
		return s.requests[i]
	}
	return nil
}

// ForOthers returns the pending request with a key, if a user could not settle it alone.
func ForOthers(state fsm.State, key string, user fsm.Actor) (fsm.Request, bool) {
	for _, pending := range state.Pending {
		if pending.Key == key && pending.Epoch == state.Link.Epoch {
			return pending, !state.SettlesAlone(pending, user)
		}
	}
	return fsm.Request{}, false
}

func (s *Session) announce(key string) {
	r := s.request(key)
	pending, forOthers := ForOthers(s.link.State(), key, s.conn.terms.actor(stdio.Editor))
	switch {
	case r == nil:
	case forOthers:
		s.conn.Logger.Warn("a request waits for others", "session", pending.Session, "request", pending.ID, "needs", pending.WaitsFor())
		if notifier, ok := r.wire.(Notifier); ok {
			notifier.WaitsForOthers(pending)
		}
	case !s.conn.terms.RemoteOnly:
		r.shown = r.wire.Show()
		if s.conn.clientEnded {
			s.cancelShown()
		}
	}
}

func (s *Session) reply(resolution fsm.Resolution) {
	r := s.request(resolution.Key)
	if r == nil {
		return
	}
	s.requests = slices.DeleteFunc(s.requests, func(other *request) bool { return other == r })
	if r.shown {
		r.wire.Withdraw()
	}
	if r.gated && resolution.Allowed() {
		s.allowed = s.allowed.WithCall(r.ask, s.link.State())
	}
	r.wire.Reply(resolution)
}

// Refusal words a resolution other than an allow for the agent's model.
func Refusal(r fsm.Resolution) string {
	if r.Outcome == fsm.Denied && r.Reason != "" {
		return r.Reason
	}
	return fmt.Sprintf("The request was %s: %s.", r.Outcome, cmp.Or(r.Reason, "no reason was given"))
}
