package turnstile

import (
	"cmp"
	"context"
	"iter"
	"log/slog"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/link"
)

// LinkPatience is how long a [Link] waits for the log before it goes by what it knows.
const LinkPatience = link.Patience

// ErrDeclined means that an editor's saved pick is kept from the agent. It is no fault of
// the editor's, which should get a result and be shown the true value.
var ErrDeclined = link.ErrDeclined

// Link is the hold of a host on one live agent. An adapter tells it what the agent
// and its editor say with [Link.Record], and writes what [Link.Work] says is due. The
// link keeps the promises in between:
//
//   - Facts are recorded in order, and wait in a queue through an outage.
//   - Each request gets one reply, and an allow only once its release is durable.
//   - Wishes are sent in the order of a restore, and prompts are held until it is done.
//   - If the host is taken for dead, it attaches again and raises open requests anew.
//     If another host attaches, it has the agent stopped.
//
// A Link is safe for concurrent use, and its work is for one goroutine to take. End
// it with [Link.Detach].
type Link struct {
	session *Session
	duties  *link.Link
}

// Work is what is due to an agent and its editor. Do it in the order of the fields.
type Work struct {
	// Cancel says that the agent's turn must stop, if it has one and was not told so.
	Cancel bool
	// Replies holds the one reply to each request, by its Key. An allow is released
	// already. Without an Option, tell the agent that the request was cancelled.
	Replies []fsm.Resolution
	// Waiting has the keys of the requests that now wait for a person.
	Waiting []string
	// Sets holds the settings whose Wish to send. Record each answer as an [fsm.SetResult].
	Sets []fsm.Setting
	// Prompts says how a prompt would fare now: nil if it would pass, [fsm.ErrHeld], or
	// why it would be refused. Each prompt's own verdict is that of its [Fact].
	Prompts error
}

// Attach makes the host the owner of the session's agent, and returns once that is on
// record. The attachment's ID may be left out.
func (s *Session) Attach(ctx context.Context, attach fsm.Attach, options ...CallOption) (*Link, error) {
	l := s.Link(nil)
	if _, err := l.Record(attach, options...).Wait(ctx); err != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = l.Detach(ended) // It only stops the link, and the cause is known.
		return nil, cause.InCommand(attach.CommandName(), s.id, err)
	}
	return l, nil
}

// Link returns a link that has yet to record its [fsm.Attach], for an adapter that
// cannot wait for the log. What could not be recorded goes to logger, or if that is nil
// to the host's.
func (s *Session) Link(logger *slog.Logger) *Link {
	return &Link{s, s.host.owner.Link(s.id, cmp.Or(logger, s.host.config.logger))}
}

// Record queues a command of the agent's or its editor's, under the link's epoch. It
// never waits. Some commands mean more to a link:
//
//   - [fsm.Attach] is an agent that has opened or loaded the session. It abandons open
//     requests, unless it has the ID of the attachment before it.
//   - [fsm.Ask] needs a Key, and gets one reply in [Work], even if it cannot be recorded.
//     An [fsm.Answer] or [fsm.Cancel] names the request by that Key.
//   - [fsm.StartTurn], unless Observed, and [fsm.CheckPrompt] are a prompt. Pass it on once
//     its fact is done without an error.
//   - [fsm.RelaySet] is an editor's set, and needs a Wish. Pass it on under the same condition.
//   - [fsm.CheckRules] is an act that the agent has its editor do. Pass it on under the same condition.
//   - [fsm.CheckCall] is a call that the agent is about to make. On [fsm.ErrMustAsk], record it as an [fsm.Ask].
//   - [fsm.Detach] ends the link, as [Link.Detach] does.
func (l *Link) Record(command fsm.Command, options ...CallOption) Fact {
	c := l.session.call(command, options)
	return Fact{l.duties.Record(link.Call{Command: command, Actor: c.Actor, Trace: c.Trace, Key: c.key, Version: c.version, Confined: c.confined, Scope: c.scope})}
}

// Work yields what is due, whenever there is some or Prompts has changed. It ends
// after [Link.Detach], or with the error of ctx. If the link loses its session, it
// yields the reason once each request has had its reply. A loop that goes on then gets
// the refusals of later requests, until an [fsm.Attach] takes the session back.
func (l *Link) Work(ctx context.Context) iter.Seq2[Work, error] {
	return func(yield func(Work, error) bool) {
		for work, err := range l.duties.Work(ctx) {
			if !yield(Work(work), l.session.failed("hold", err)) {
				return
			}
		}
	}
}

// Poll returns what is due now, for an adapter with a loop of its own. Call it
// whenever [Link.Ready] says so: prompts and allows move on only then.
func (l *Link) Poll() Work { return Work(l.duties.Poll()) }

// Ready receives when there may be work, or a [Fact] is done.
func (l *Link) Ready() <-chan struct{} { return l.duties.Ready() }

// State returns the session as it will be once the queued facts are on record. It
// shares memory with the host, and must not be changed.
func (l *Link) State() fsm.State { return l.duties.State() }

// Late reports whether the log has kept a fact waiting for [LinkPatience]. To wait for
// each further one would only slow the agent.
func (l *Link) Late() bool { return l.duties.Late() }

// Pause holds prompts and wishes while the agent is about to replace its settings, as
// it is during a load.
func (l *Link) Pause(paused bool) { l.duties.Pause(paused) }

// Detach records the queued facts, ends the link and abandons its requests, whose
// replies are then due. If ctx ends first, the error names the facts that are lost,
// and the host goes on trying the detachment alone.
func (l *Link) Detach(ctx context.Context) error { return l.duties.Detach(ctx) }

// Fact is a command that a [Link] has been given to record.
type Fact struct {
	queued *link.Fact
}

// Done is closed once the fact is recorded, refused or withdrawn. While the log is
// late, a prompt, an act or an editor's set is judged by what the link knows; under a
// policy of the namespace, a prompt or an act is refused.
func (f Fact) Done() <-chan struct{} { return f.queued.Done() }

// Wait returns the fact's result. It also returns, with a transient error, when the log
// has failed a try: the fact then stays queued, unless it is withdrawn. An error is only
// the cause, without the command or the session, so that the agent and its user can be told it.
func (f Fact) Wait(ctx context.Context) (fsm.Decision, error) { return f.queued.Wait(ctx) }

// Withdraw takes back a prompt that has not passed, has a request denied, and keeps any
// other fact off the record unless it is already on its way there.
func (f Fact) Withdraw() { f.queued.Withdraw() }

// linkedSessions is the host as its links use it. Its errors are bare causes, since a link
// passes them on to the agent and its user.
type linkedSessions struct {
	host *Host
}

func (s linkedSessions) Do(ctx context.Context, session string, c link.Call) (fsm.Decision, error) {
	if useful, err := s.host.hasUseFor(ctx, c.Command); !useful {
		return fsm.Decision{}, err
	}
	call := Call{
		Session: session, Command: c.Command, Actor: c.Actor, Trace: c.Trace,
		key: c.Key, version: c.Version, epoch: c.Epoch, confined: c.Confined, scope: c.Scope, retried: true,
	}
	if c.Own {
		s.host.ownAccord()(&call)
	}
	result, err := s.host.Session(session).do(ctx, call)
	return result.Decision, cause.Of(err)
}

func (s linkedSessions) State(ctx context.Context, session string) (fsm.State, error) {
	state, err := s.host.Session(session).State(ctx)
	return state, cause.Of(err)
}

func (s linkedSessions) States(ctx context.Context, session string) iter.Seq2[fsm.State, error] {
	return func(yield func(fsm.State, error) bool) {
		for state, err := range s.host.Session(session).States(ctx) {
			if !yield(state, cause.Of(err)) {
				return
			}
		}
	}
}
