package link

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// holds reports whether the newest attachment is on record and has not been lost.
func (l *Link) holds() bool { return l.epoch != 0 && l.attaching == 0 && l.lost == nil }

// fencedOff reports whether the log would refuse the link's facts.
func (l *Link) fencedOff() bool { return l.lost != nil && !errors.Is(l.lost, errDetached) }

func (l *Link) terms() fsm.Attach {
	attach, _ := l.attachment.Command.(fsm.Attach)
	return attach
}

func (l *Link) attach(f *Fact, attach fsm.Attach, parent *parentage) {
	if attach.ID == "" || attach.ID != l.terms().ID || l.lost != nil {
		l.abandonRequests("the agent was attached again")
		l.turn = agentTurn{}
	}
	for _, prompt := range l.prompts {
		l.queue.discard(prompt.check) // What the log said of it was before these settings.
		prompt.check = nil
	}
	if parent != nil {
		attach.Policy, attach.Labels = fsm.SetPolicy{}, nil // The parent has had them, and may have changed since.
	}
	attach.ID = cmp.Or(attach.ID, codec.NewID())
	f.call.Command, f.parent = attach, parent
	l.attachment, l.lost, l.reportsMode = f.call, nil, attach.Report.Mode != ""
	l.attaching++
	l.enqueue(f)
}

func (l *Link) attached(attach fsm.Attach, result fsm.Decision, err error) {
	l.attaching--
	if err != nil {
		l.unresumable = cmp.Or(attach.Resume, l.unresumable)
		if l.attaching == 0 {
			l.lose(fmt.Errorf("the session cannot be attached: %w", err))
		}
		return
	}
	before := l.epoch
	l.epoch = result.State.Link.Epoch
	if l.epoch != before {
		l.sets.sent = nil
		l.dropped = l.dropped && attach.Resume != 0
		l.jumpQueue(l.underWay())
	}
	l.checkStanding()
}

// underWay returns the facts that put the agent's turn and open requests in a new
// epoch, as far as they were on record in an earlier one.
func (l *Link) underWay() (facts []*Fact) {
	if l.attaching > 0 && l.terms().ID != l.state.Link.ID {
		return nil // They belong to a later attachment.
	}
	if l.turn.running && !queued[fsm.StartTurn](&l.queue) {
		facts = append(facts, l.forAgent(fsm.StartTurn{Observed: true}))
		if l.turn.cancelled {
			facts = append(facts, l.forAgent(fsm.CancelTurn{}))
		}
	}
	for _, r := range l.requests {
		facts = append(facts, l.raiseAgain(r)...)
	}
	return facts
}

// see takes a state from the log.
func (l *Link) see(state fsm.State) {
	if state.Version > l.state.Version {
		l.state, l.queue.ahead = state, nil
		if state.Link.Remote && state.Link.Epoch == l.epoch && state.InTurn {
			l.turn.prompted = true // Its turns are recorded by any host.
		}
		l.checkStanding()
		signal(l.ready)
		signal(l.moved)
	}
}

// checkStanding notices that the session has been taken from this host.
func (l *Link) checkStanding() {
	if l.epoch == 0 || l.fencedOff() || len(l.queue.facts) > 0 && is[fsm.Attach](l.queue.facts[0]) {
		return // The state may already be that of the attachment under way.
	}
	switch duties := l.state.Duties(l.epoch); {
	case duties.Resume && l.unresumable != l.epoch && (l.detach == nil || len(l.queue.facts) > 1):
		// Even if a load or the end is queued: what precedes it decides what is restored.
		l.resume()
	case duties.Ended != nil && l.state.Phase != fsm.Closed && l.attaching == 0:
		l.lose(duties.Ended)
	}
}

// resume attaches again, ahead of all that is queued, after this host was taken for dead.
func (l *Link) resume() {
	terms, link := l.terms(), l.state.Link
	l.attaching++
	l.jumpQueue([]*Fact{l.forAgent(fsm.Attach{
		ID: link.ID, Resume: l.epoch, Agent: terms.Agent, Cwd: l.state.Cwd,
		ModeFromNextTurn: link.ModeFromNextTurn, SetsUnanswered: link.SetsUnanswered,
	})})
}

func (l *Link) resuming() bool {
	if len(l.queue.facts) == 0 {
		return false
	}
	attach, _ := l.queue.facts[0].call.Command.(fsm.Attach)
	return attach.Resume != 0
}

// lose stops the agent, since nothing that it does could be recorded.
func (l *Link) lose(cause error) {
	if l.lost != nil {
		return
	}
	l.logger.Warn("the host no longer holds a session", "session", l.session, "error", cause)
	l.lost = cause
	l.turn.stop()
	l.abandonRequests(cause.Error())
	signal(l.ready)
}
