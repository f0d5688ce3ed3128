package link

import (
	"fmt"
	"slices"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// The bounds of a link's queue.
const (
	maxQueuedFacts = 2048
	maxQueuedBytes = 256 << 20
)

var errQueueFull = fmt.Errorf("%w, and too much is waiting to be recorded", eventlog.ErrUnavailable)

// factQueue holds the facts that are not on record yet. They are recorded in order,
// and each is tried until the log takes or refuses it.
type factQueue struct {
	facts []*Fact
	bytes int
	// While the queue is full, reports are merged and only the newest change of turn is kept.
	spilledReport, spilledTurn *Fact
	// ahead is the state after the first facts, or nil if what it was made from has changed.
	ahead      *fsm.State
	aheadFacts int
}

func (q *factQueue) full() bool { return len(q.facts) >= maxQueuedFacts || q.bytes >= maxQueuedBytes }
func (q *factQueue) late() bool { return len(q.facts) > 0 && q.facts[0].late() }
func (f *Fact) late() bool      { return time.Since(f.since) >= Patience }

func queued[C fsm.Command](q *factQueue) bool {
	return slices.ContainsFunc(q.facts, func(f *Fact) bool { return is[C](f) && !f.discarded })
}

func (q *factQueue) insert(at int, f *Fact) {
	f.since, f.left = time.Now(), make(chan struct{})
	q.facts, q.bytes = slices.Insert(q.facts, at, f), q.bytes+f.size
}

func (q *factQueue) remove(f *Fact) {
	if i := slices.Index(q.facts, f); i >= 0 {
		q.facts, q.bytes, q.ahead = slices.Delete(q.facts, i, i+1), q.bytes-f.size, nil
		close(f.left)
	}
}

func (q *factQueue) unspill() {
	for _, f := range []*Fact{q.spilledReport, q.spilledTurn} {
		if f != nil {
			q.insert(len(q.facts), f)
		}
	}
	q.spilledReport, q.spilledTurn = nil, nil
}

// discard has facts skipped. One that is under way may still be recorded.
func (q *factQueue) discard(facts ...*Fact) {
	for _, f := range facts {
		if f != nil {
			f.discarded, q.ahead = true, nil
			f.finish(fsm.Decision{}, errWithdrawn)
		}
	}
}

func (l *Link) enqueue(f *Fact) {
	l.queue.unspill()
	l.queue.insert(len(l.queue.facts), f)
	signal(l.wake)
}

// jumpQueue has facts recorded before all others, even if they have been already.
func (l *Link) jumpQueue(facts []*Fact) {
	for i, f := range facts {
		l.queue.remove(f)
		l.queue.insert(i, f)
		f.tries++
	}
	l.queue.ahead = nil
	signal(l.wake)
}

// offer queues a fact, or keeps its gist if the queue is full.
func (l *Link) offer(f *Fact) {
	q := &l.queue
	switch report, isReport := f.call.Command.(fsm.Report); {
	case !q.full() || is[fsm.Close](f):
		l.enqueue(f)
	case is[fsm.ReportActivity](f) || is[fsm.RecordCall](f):
		l.logger.Warn("a fact was not recorded", "fact", f.call.Command.CommandName(), "session", l.session, "error", errQueueFull)
		f.finish(fsm.Decision{}, errQueueFull)
	case isReport:
		if q.spilledReport != nil {
			f.call.Command = q.spilledReport.call.Command.(fsm.Report).Then(report)
			q.spilledReport.finish(fsm.Decision{}, errQueueFull)
		}
		q.spilledReport = f
	default:
		q.discard(q.spilledTurn)
		q.spilledTurn = f
	}
}

// forecast returns the state that the queue should lead to. While the log is
// unreachable, it is what the link goes by.
func (l *Link) forecast() fsm.State {
	q := &l.queue
	if q.ahead == nil {
		q.ahead, q.aheadFacts = new(l.state), 0
	}
	*q.ahead, q.aheadFacts = l.after(*q.ahead, q.facts[q.aheadFacts:], nil), len(q.facts)
	return *q.ahead
}

// forecastWithout returns the state that a queued fact should be judged by.
func (l *Link) forecastWithout(omitted *Fact) fsm.State {
	return l.after(l.state, l.queue.facts, omitted)
}

func (l *Link) after(state fsm.State, facts []*Fact, omitted *Fact) fsm.State {
	for _, f := range facts {
		if f.discarded || f == omitted {
			continue
		}
		if f.told != nil {
			state = l.foresee(state, f, f.told.cancel()).State
		}
		state = l.foresee(state, f, l.commandOf(f, state)).State
	}
	return state
}

// foreseen is a decision, or why there is none and the state as it was.
type foreseen struct {
	fsm.Decision
	err error
}

// foresee decides a fact's command as the log would, if nobody else wrote to the session.
func (l *Link) foresee(state fsm.State, f *Fact, command fsm.Command) foreseen {
	env := fsm.Env{Session: l.session, Time: time.Now(), Actor: f.call.Actor, Epoch: state.Link.Epoch, Scope: f.call.Scope}
	if attach, ok := command.(fsm.Attach); ok {
		attach.Owner, attach.Lease = l.owner.ID, l.owner.Lease
		command, env.Epoch = attach, 0
	}
	if f.parent != nil {
		env.Parent = &f.parent.state
	}
	decision, err := fsm.Decide(state, command, env)
	if err != nil {
		decision.State = state
	}
	return foreseen{decision, err}
}
