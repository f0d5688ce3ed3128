package proxy

import (
	"context"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/stdio"
)

// Held is a message that waits for the link's verdict. It gets one of the two calls.
type Held interface {
	Pass()
	Refuse(cause error)
}

// hold is a held message, the fact that it waits for, and the commands that follow that.
type hold struct {
	message Held
	from    stdio.Side
	fact    turnstile.Fact
	rest    []fsm.Command
}

// Hold keeps a message until each of one or more commands has passed, one after the other:
// prompts, sets and checks. The first that fails refuses it. A held prompt does not keep
// later sets waiting, since it may be waiting for them.
func (s *Session) Hold(from stdio.Side, message Held, commands ...fsm.Command) {
	if s.mute {
		message.Refuse(ErrEnded)
		return
	}
	h := &hold{message: message, from: from, rest: commands}
	s.held = append(s.held, h)
	s.next(h)
}

func (s *Session) next(h *hold) {
	switch command := h.rest[0]; command.(type) {
	case fsm.StartTurn, fsm.CheckPrompt:
		h.fact = s.queue(h.from, command) // It may be held for long.
	default:
		h.fact = s.Record(h.from, command)
	}
	h.rest = h.rest[1:]
}

// Holds reports whether any message is held.
func (s *Session) Holds() bool { return len(s.held) > 0 }

// DropHeld refuses the held messages that match, and reports whether there were any.
func (s *Session) DropHeld(cause error, matches func(Held) bool) (found bool) {
	for _, h := range slices.Clone(s.held) {
		if matches(h.message) && s.release(h) {
			h.fact.Withdraw()
			h.message.Refuse(cause)
			found = true
		}
	}
	return found
}

func (s *Session) moveHeld() {
	// Facts are done in order. Looking at the newest first, none is seen done before an older one.
	var done []*hold
	for _, h := range slices.Backward(s.held) {
		if IsDone(h.fact) {
			done = append(done, h)
		}
	}
	for _, h := range slices.Backward(done) {
		switch err := Verdict(h.fact); {
		case err == nil && len(h.rest) > 0 && slices.Contains(s.held, h):
			s.next(h)
		case !s.release(h):
		case err == nil:
			h.message.Pass()
		default:
			h.message.Refuse(err)
		}
	}
}

// release reports false for a message that another's verdict has already ended.
func (s *Session) release(h *hold) bool {
	before := len(s.held)
	s.held = slices.DeleteFunc(s.held, func(other *hold) bool { return other == h })
	return len(s.held) < before
}

// IsDone reports whether a fact has its result.
func IsDone(fact turnstile.Fact) bool {
	select {
	case <-fact.Done():
		return true
	default:
		return false
	}
}

// Verdict returns the error of a fact that is done.
func Verdict(fact turnstile.Fact) error {
	_, err := fact.Wait(context.Background())
	return err
}
