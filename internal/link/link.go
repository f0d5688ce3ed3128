package link

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
)

// How long a [Link] waits.
const (
	// Patience is for the log, before a link goes by what it knows.
	Patience = time.Second
	// loadPatience is for a session's state, before a prompt is refused.
	loadPatience = 5 * time.Second
	// setPatience is for the agent's answer to a set, before the change fails.
	setPatience = 30 * time.Second
	// tick is how often a link that waits for any of these looks at the time.
	tick = 100 * time.Millisecond
)

var errDetached = cause.Worded(fsm.ErrFenced, "the agent has been detached from its session")

// Link is the hold of a host on one live agent.
type Link struct {
	owner   *Owner
	session string
	logger  *slog.Logger
	// ready tells the adapter, wake the recorder, and moved the upkeep, to look again.
	ready, wake, moved chan struct{}
	stop               context.CancelFunc
	stopped            chan struct{}

	mu    sync.Mutex
	state fsm.State // the newest that the log has shown
	queue factQueue
	// ticker is set while the link waits for time to pass.
	ticker *time.Timer

	// attachment is the newest one, and epoch that of the newest on record.
	attachment Call
	epoch      uint64
	// attaching counts the attachments that are not on record yet.
	attaching int
	// mayBeAttached is unset for as long as each attachment is known to have written nothing.
	mayBeAttached bool
	// lost says why the link does not hold the session, until it attaches again.
	lost error
	// dropped is set once the log has refused a fact about the settings.
	dropped bool
	// reportsMode is set once the agent has reported a mode of its own.
	reportsMode bool
	paused      bool
	// unresumable is an epoch whose resume the log has refused.
	unresumable uint64
	// detach is the fact that ends the link.
	detach *Fact

	turn     agentTurn
	prompts  []*Fact
	requests []*agentRequest
	// takenUp has the ids of a remote agent's requests that were replied to and not released.
	takenUp []string
	sets    setsUnderWay
}

// Work is what is due to an agent and its editor.
type Work struct {
	Cancel  bool
	Replies []fsm.Resolution
	Waiting []string
	Sets    []fsm.Setting
	Prompts error
}

func (w Work) empty() bool { return !w.Cancel && len(w.Replies)+len(w.Waiting)+len(w.Sets) == 0 }

// Work yields what is due, until the link is detached.
func (l *Link) Work(ctx context.Context) iter.Seq2[Work, error] {
	return func(yield func(Work, error) bool) {
		for prompts, held := "", true; ; {
			l.mu.Lock()
			work := l.due()
			lost, detached := l.whyEnded(), l.detach != nil
			l.mu.Unlock()
			before := prompts
			prompts = fmt.Sprint(work.Prompts)
			if (!work.empty() || prompts != before && lost == nil) && !yield(work, nil) {
				return
			}
			news := held && lost != nil && !errors.Is(lost, errDetached)
			if news && !yield(Work{}, lost) || detached {
				return
			}
			held = lost == nil
			select {
			case <-l.ready:
			case <-ctx.Done():
				yield(Work{}, context.Cause(ctx))
				return
			}
		}
	}
}

// Poll returns what is due now.
func (l *Link) Poll() Work {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.due()
}

// Ready receives when there may be work, or a fact is done.
func (l *Link) Ready() <-chan struct{} { return l.ready }

func (l *Link) due() (work Work) {
	l.judgeRelayed()
	l.judgeLateActs()
	l.expireSets()
	l.cancelRequests()
	if l.holds() {
		work.Sets = l.serve(l.state.Duties(l.epoch))
	}
	if l.queue.late() && l.lost == nil {
		l.actAhead()
	}
	work.Cancel = l.turn.takeCancel()
	work.Replies, work.Waiting = l.takeReplies(), l.takeWaiting()
	if work.empty() {
		l.admitPrompts()
	} else if len(l.prompts) > 0 {
		signal(l.ready) // A prompt must not overtake this work.
	}
	work.Prompts = l.promptsFare()
	l.watchTime()
	return work
}

// whyEnded says why the link does not hold its session, once each request has had its reply.
func (l *Link) whyEnded() error {
	if l.holds() && len(l.requests) == 0 {
		return l.state.Duties(l.epoch).Ended
	}
	return l.lost
}

// serve does what the log asks for, and returns the sets to send.
func (l *Link) serve(duties fsm.Duties) []fsm.Setting {
	// If a change of turn is queued, the agent's turn is a later one.
	if duties.Cancel && !queued[fsm.EndTurn](&l.queue) && !queued[fsm.StartTurn](&l.queue) {
		l.turn.cancel(l.state.Turn)
	}
	l.deliver(duties.Replies)
	if duties.Ended != nil {
		l.turn.stop()
		l.abandonRequests(duties.Ended.Error()) // The state no longer says how they ended.
	}
	return l.takeSets(duties)
}

// actAhead does what the queued facts will call for, as long as that can only stop the agent.
func (l *Link) actAhead() {
	state := l.forecast()
	duties := state.Duties(state.Link.Epoch)
	if duties.Cancel {
		l.turn.cancel(state.Turn)
	}
	l.refuseAhead(duties.Replies)
}

// State returns the forecast.
func (l *Link) State() fsm.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.forecast()
}

// Late reports whether the log has kept a fact waiting for [Patience].
func (l *Link) Late() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.late()
}

// Pause holds prompts and wishes.
func (l *Link) Pause(paused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.paused != paused {
		l.paused = paused
		signal(l.ready)
	}
}

// Detach ends the link, and waits for its queue to empty until ctx ends.
func (l *Link) Detach(ctx context.Context) error {
	l.mu.Lock()
	fact := l.end(Call{Command: fsm.Detach{}, Actor: l.owner.Actor})
	l.mu.Unlock()
	select {
	case <-l.stopped:
	case <-ctx.Done():
		l.stop()
		<-l.stopped
	}
	return fact.err
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// watchTime has the adapter look again soon, for as long as something waits.
func (l *Link) watchTime() {
	if l.ticker != nil || len(l.queue.facts)+len(l.prompts)+len(l.sets.unanswered) == 0 {
		return
	}
	l.ticker = time.AfterFunc(tick, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ticker = nil
		signal(l.ready)
	})
}
