package link

import (
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
)

// agentRequest is a permission request that the agent has had no reply to.
type agentRequest struct {
	key string
	// permission is its id in the link's epoch, once that is known.
	permission string
	// The facts that record the request, the editor's answer, and the release of an allow.
	ask, answer, release *Fact
	// endedBy is a fact that cancels the request, even if the log does not take it.
	endedBy *Fact
	// inTurn says that it was raised in a turn, and announced that Work has had it as waiting.
	inTurn, announced bool
	// allow awaits its release, and reply the adapter.
	allow, reply fsm.Resolution
}

func (r *agentRequest) replied() bool { return r.reply.Outcome != "" }

func (r *agentRequest) refuse(outcome fsm.Outcome, reason string) {
	if !r.replied() {
		r.reply = fsm.Resolution{Permission: r.permission, Key: r.key, Outcome: outcome, Reason: reason}
	}
}

// told is a reply other than an allow, which is recorded after the agent has had it.
type told struct {
	key, permission, option string
}

func (t *told) is(r fsm.Resolution) bool {
	return r.Permission == t.permission || t.permission == "" && r.Key == t.key
}

// cancel is for a request that the log still has as pending.
func (t *told) cancel() fsm.Command {
	return fsm.Cancel{Key: t.key, Reason: "the agent was refused before the log had settled it"}
}

func (t *told) record(state fsm.State) fsm.Command {
	if i := slices.IndexFunc(state.Undelivered, t.is); i >= 0 {
		return fsm.Release{Permission: state.Undelivered[i].Permission, Option: t.option}
	}
	return t.cancel()
}

func (l *Link) request(key string) *agentRequest {
	if i := slices.IndexFunc(l.requests, func(r *agentRequest) bool { return r.key == key }); i >= 0 && key != "" {
		return l.requests[i]
	}
	return nil
}

// ask returns the fact of the request, which for one that is sent again is the first.
func (l *Link) ask(f *Fact, ask fsm.Ask) *Fact {
	switch open := l.request(ask.Key); {
	case ask.Key == "":
		f.finish(fsm.Decision{}, fmt.Errorf("%w: a request through a link needs a key", fsm.ErrInvalid))
	case open != nil && open.ask != nil && ask.Same(open.ask.call.Command.(fsm.Ask)):
		return open.ask
	case open != nil:
		// The agent would take the reply to either for that to the other.
		err := cause.Worded(fsm.ErrKeyReused, "the agent has sent two different requests with the id %q; give each its own", ask.Key)
		l.withdrawRequest(open, err)
		open.reply.Outcome, open.reply.Option = fsm.Denied, ""
		f.finish(fsm.Decision{}, err)
	case l.lost != nil:
		l.refuse(f, l.lost)
	case l.attachment.Command == nil:
		l.refuse(f, cause.Worded(fsm.ErrFenced, "the agent has not opened the session yet"))
	case l.queue.full():
		l.refuse(f, errQueueFull)
	default:
		f.size = len(ask.Title) + len(ask.Description) + len(ask.Input) + len(ask.Content)
		l.requests = append(l.requests, &agentRequest{key: ask.Key, ask: f, inTurn: l.turn.running})
		l.enqueue(f)
	}
	return f
}

func (l *Link) asked(f *Fact, key string, result fsm.Decision, err error) {
	switch r := l.request(key); {
	case r == nil || r.ask != f:
	case err != nil:
		r.refuse(fsm.Denied, err.Error())
	default:
		r.permission = result.Permission
	}
}

func (l *Link) answer(f *Fact, key string) {
	if r := l.request(key); r != nil && r.answer == nil {
		r.answer = f
	}
	l.enqueue(f)
}

// raiseAgain returns the facts that raise a request in a new epoch, with the editor's
// answer if it has given one.
func (l *Link) raiseAgain(r *agentRequest) []*Fact {
	if r.replied() || r.ask == nil || r.permission == "" {
		return nil
	}
	l.queue.discard(r.release)
	r.permission, r.release = "", nil
	if r.answer == nil || r.answer.discarded {
		return []*Fact{r.ask}
	}
	return []*Fact{r.ask, r.answer}
}

// deliver acts on how requests have ended. An allow is delivered only once its release
// is on record, which proves that this host still holds the session.
func (l *Link) deliver(resolutions []fsm.Resolution) {
	for _, resolution := range resolutions {
		switch r := l.requestFor(resolution); {
		case r == nil || r.replied():
		case !resolution.Allowed():
			r.reply = resolution
			l.recordTold(r)
		case r.release == nil:
			r.allow, r.release = resolution, l.own(fsm.Release{Permission: resolution.Permission, Option: resolution.Option}, resolution.Trace)
			l.enqueue(r.release)
		}
	}
}

// requestFor also takes up the request of a remote agent, which any host may have raised.
func (l *Link) requestFor(resolution fsm.Resolution) *agentRequest {
	if i := slices.IndexFunc(l.requests, func(r *agentRequest) bool { return r.permission == resolution.Permission }); i >= 0 {
		return l.requests[i]
	}
	if !l.state.Link.Remote || slices.Contains(l.takenUp, resolution.Permission) {
		return nil
	}
	l.takenUp = slices.DeleteFunc(l.takenUp, func(permission string) bool {
		return !slices.ContainsFunc(l.state.Undelivered, (&told{permission: permission}).is)
	})
	r := &agentRequest{key: resolution.Key, permission: resolution.Permission, announced: true}
	l.requests, l.takenUp = append(l.requests, r), append(l.takenUp, r.permission)
	return r
}

func (l *Link) released(f *Fact, err error) {
	i := slices.IndexFunc(l.requests, func(r *agentRequest) bool { return r.release == f && !r.replied() })
	switch {
	case i < 0:
	case err == nil:
		l.requests[i].reply = l.requests[i].allow
	default:
		l.requests[i].refuse(fsm.Denied, err.Error())
		l.recordTold(l.requests[i])
	}
}

// refuseAhead sends the refusals that the log is expected to decide.
func (l *Link) refuseAhead(resolutions []fsm.Resolution) {
	for _, resolution := range resolutions {
		if r := l.request(resolution.Key); r != nil && !r.replied() && !resolution.Allowed() {
			r.reply = resolution
			l.recordTold(r)
		}
	}
}

func (l *Link) recordTold(r *agentRequest) {
	f := l.own(fsm.Release{}, r.reply.Trace)
	f.told = &told{key: r.key, permission: r.permission, option: r.reply.Option}
	l.enqueue(f)
}

// cancelRequests sees to it that a fact which cancels requests leaves none of them
// open, even if the log does not take it in time. That discards a parked allow.
func (l *Link) cancelRequests() {
	for _, r := range l.requests {
		if end := r.endedBy; end != nil && !r.replied() && (end.err != nil || !closed(end.done) && l.queue.late()) {
			l.queue.discard(r.answer, r.release)
			r.refuse(fsm.Cancelled, "the turn has ended")
			l.recordTold(r)
		}
	}
}

func (l *Link) withdrawRequest(r *agentRequest, why error) {
	if !r.replied() {
		l.queue.discard(r.ask, r.answer, r.release)
		r.refuse(fsm.Denied, why.Error())
		l.recordTold(r)
		signal(l.ready)
	}
}

// abandonRequests answers all requests, whose epoch is about to end.
func (l *Link) abandonRequests(reason string) {
	for _, r := range l.requests {
		if !r.replied() {
			l.queue.discard(r.answer, r.release)
			r.refuse(fsm.Abandoned, reason)
			signal(l.ready)
		}
	}
}

func (l *Link) takeReplies() (replies []fsm.Resolution) {
	for _, r := range l.requests {
		if r.replied() {
			replies = append(replies, r.reply)
		}
	}
	l.requests = slices.DeleteFunc(l.requests, (*agentRequest).replied)
	return replies
}

// takeWaiting returns the requests that no policy has settled, or is expected to.
func (l *Link) takeWaiting() (keys []string) {
	for _, r := range l.requests {
		if !r.announced && l.waitsForAPerson(r) {
			r.announced, keys = true, append(keys, r.key)
		}
	}
	return keys
}

func (l *Link) waitsForAPerson(r *agentRequest) bool {
	if r.permission != "" {
		return slices.ContainsFunc(l.state.Pending, func(pending fsm.Request) bool { return pending.ID == r.permission })
	}
	return l.queue.late() && !slices.ContainsFunc(l.forecast().Undelivered, (&told{key: r.key}).is)
}
