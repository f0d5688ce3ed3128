package link

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/codec"
)

var errWithdrawn = cause.Worded(context.Canceled, "it was withdrawn")

// Fact is a command that a [Link] has been given to record.
type Fact struct {
	link *Link
	call Call
	// done is closed once result and err are set.
	done   chan struct{}
	result fsm.Decision
	err    error
	// outage has the error of a try that has failed, for Wait.
	outage chan error

	since time.Time
	size  int
	// left is closed when the fact leaves the queue, which may be after it is done.
	left      chan struct{}
	discarded bool
	// tries tells the result of an earlier try from that of the newest.
	tries int

	// check asks the log whether a prompt may pass.
	check *Fact
	// told is set on the record of a reply other than an allow.
	told *told
	// parent is set on a fact that depends on the session's parent.
	parent *parentage
}

// Record queues a call. It never waits.
func (l *Link) Record(call Call) *Fact {
	command := call.Command
	var parent *parentage
	switch c := command.(type) {
	case fsm.Attach:
		parent = l.parentage(c.Parent, 0)
	case fsm.Ask, fsm.StartTurn:
		l.followParent(0)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.newFact(call)
	if l.detach != nil {
		l.refuse(f, l.lost)
		return f
	}
	switch c := command.(type) {
	case nil:
		f.finish(fsm.Decision{}, fmt.Errorf("%w: there is no command", fsm.ErrInvalid))
	case fsm.Attach:
		l.attach(f, c, parent)
	case fsm.Detach:
		f = l.end(call)
	case fsm.Ask:
		f = l.ask(f, c)
	case fsm.Answer:
		l.answer(f, c.Key)
	case fsm.Cancel:
		l.answer(f, c.Key)
	case fsm.RelaySet:
		l.relay(f, c)
	case fsm.SetResult:
		l.reportsMode = l.reportsMode || c.Report.Mode != ""
		l.sets.answered(c.Wish)
		l.enqueue(f)
	case fsm.CheckPrompt:
		l.prompt(f)
	case fsm.StartTurn:
		l.startTurn(f, c)
	case fsm.CancelTurn, fsm.EndTurn, fsm.Close:
		l.endTurn(f)
	case fsm.Report:
		l.reportsMode = l.reportsMode || c.Mode != ""
		l.offer(f)
	case fsm.ReportActivity:
		f.size = len(c.Content) + len(c.Thought)
		if f.call.Key == "" {
			f.call.Key = codec.NewID() // It would be recorded twice if it were tried again.
		}
		l.offer(f)
	case fsm.RecordCall:
		l.recordCall(f, c)
	case fsm.CheckRules, fsm.CheckCall, fsm.CheckUngated:
		l.checkAct(f)
	default:
		l.enqueue(f)
	}
	l.watchTime()
	return f
}

// recordCall keeps calls that nobody wants recorded from filling the queue in an outage.
func (l *Link) recordCall(f *Fact, c fsm.RecordCall) {
	if l.queue.late() && !l.owner.Mandates.Last().Mandate.RecordCalls {
		f.finish(fsm.Decision{}, nil)
		return
	}
	f.size, f.call.Key = len(c.Call.Title)+len(c.Call.Input), cmp.Or(f.call.Key, codec.NewID())
	l.offer(f)
}

// refuse ends a fact that is not queued.
func (l *Link) refuse(f *Fact, why error) {
	if ask, ok := f.call.Command.(fsm.Ask); ok && l.request(ask.Key) == nil {
		r := &agentRequest{ask: f, key: ask.Key}
		l.requests = append(l.requests, r)
		r.refuse(fsm.Denied, why.Error())
	}
	f.finish(fsm.Decision{}, why)
}

func (l *Link) newFact(call Call) *Fact {
	return &Fact{link: l, call: call, since: time.Now(), done: make(chan struct{}), outage: make(chan error, 1)}
}

// own returns a fact that the link records of its own accord.
func (l *Link) own(command fsm.Command, trace string) *Fact {
	return l.newFact(Call{Command: command, Actor: l.owner.Actor, Trace: trace})
}

// forAgent returns a fact that the link records in the name of whoever attached.
func (l *Link) forAgent(command fsm.Command) *Fact {
	return l.newFact(Call{Command: command, Actor: l.attachment.Actor, Confined: l.attachment.Confined, Scope: l.attachment.Scope})
}

// Done is closed once the fact has its result.
func (f *Fact) Done() <-chan struct{} { return f.done }

// Wait returns the fact's result, or the error of a try that has failed.
func (f *Fact) Wait(ctx context.Context) (fsm.Decision, error) {
	if closed(f.done) {
		return f.result, f.err
	}
	select {
	case <-f.done:
		return f.result, f.err
	case err := <-f.outage:
		return fsm.Decision{}, err
	case <-ctx.Done():
		return fsm.Decision{}, context.Cause(ctx)
	}
}

// Withdraw takes the fact back, as far as that is still possible.
func (f *Fact) Withdraw() {
	l := f.link
	l.mu.Lock()
	defer l.mu.Unlock()
	switch ask, asking := f.call.Command.(fsm.Ask); {
	case asking:
		if r := l.request(ask.Key); r != nil && r.ask == f {
			l.withdrawRequest(r, errWithdrawn)
		}
	case f.isPrompt():
		l.dropPrompt(f, errWithdrawn)
	case !is[fsm.Attach](f) && !is[fsm.Detach](f):
		l.queue.discard(f)
	}
}

// finish gives a fact its result, unless it has one.
func (f *Fact) finish(result fsm.Decision, err error) {
	if !closed(f.done) {
		f.result, f.err = result, err
		close(f.done)
		signal(f.link.ready)
	}
}

func is[C fsm.Command](f *Fact) bool {
	_, ok := f.call.Command.(C)
	return ok
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
