package link

import (
	"slices"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/mandate"
)

// governed reports whether a policy or a freeze was in force when the host last knew.
// What the log is too late to judge is then refused.
func (l *Link) governed() bool { return l.owner.Mandates.Last().Mandate.Governs(time.Now()) }

// isCheck reports whether a fact only asks what the rules make of something.
func (f *Fact) isCheck() bool {
	return is[fsm.CheckRules](f) || is[fsm.CheckCall](f) || is[fsm.CheckUngated](f)
}

// judgeLateActs gives a verdict to the checks of acts that the log has kept waiting.
func (l *Link) judgeLateActs() {
	// A fact that has jumped the queue is younger than those behind it.
	if !slices.ContainsFunc(l.queue.facts, (*Fact).late) {
		return
	}
	for _, f := range l.queue.facts {
		if f.isCheck() && !closed(f.done) {
			f.finish(fsm.Decision{}, l.unjudged())
			l.queue.discard(f)
		}
	}
}

// checkAct queues the check of an act, unless the log could not answer it in time.
func (l *Link) checkAct(f *Fact) {
	if l.queue.late() || l.queue.full() || l.lost != nil {
		f.finish(fsm.Decision{}, l.unjudged())
		return
	}
	l.enqueue(f)
}

// unjudged is the verdict on an act that the log has not judged.
func (l *Link) unjudged() error {
	if l.governed() {
		return mandate.ErrUnconfirmed
	}
	return nil
}
