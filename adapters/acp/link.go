package acp

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// link is the proxy's hold on one session. Whatever the log says of the session,
// reconcile makes true of the agent and the editor.
type link struct {
	*broker
	thread *thread
	id     string

	// attachment is the newest one, and epoch that of the newest on record.
	attachment fsm.Attach
	epoch      uint64
	// attaching counts attachments that are not on record yet.
	attaching int
	// state is the newest that the log has shown.
	state fsm.State
	// lost says why the proxy no longer holds the session, until it is loaded again.
	lost error
	// ended is set once the link only waits for its queue to empty.
	ended bool

	queue
	// ahead is the newest forecast, or nil if what it was made from has changed.
	ahead *forecast
	// editorWaits is set while a line of the editor's waits for the log. What the
	// proxy would tell the agent of its own accord waits behind it.
	editorWaits bool

	requests []*request
	// told holds what the agent was told, by request key, until that is on record.
	told    map[string]string
	prompts []*prompt

	// sent holds the newest wish that was sent for each setting.
	sent     map[string]string
	inFlight []*sentSet
	// cancelledTurn is the newest turn whose cancel has been dealt with.
	cancelledTurn uint64
	// shownAhead has the settings whose wish the editor was shown as their value.
	shownAhead map[string]bool

	// allowed holds the turn's allowed requests that the agent has yet to act on.
	allowed []fsm.Ask
	// inherited is what a sub-agent's session was last given of its parent's permissions.
	inherited []fsm.OptionValue
	// dropped is set once the log has refused a fact about the settings.
	dropped bool
}

// record queues the commands of a fact.
func (l *link) record(ln *line, f fact) {
	for _, command := range f.commands {
		j := &job{command: command, actor: l.actor(ln.from), trace: f.trace, line: ln}
		switch c := command.(type) {
		case fsm.Open:
			l.open(j, c)
			continue
		case fsm.SetResult:
			j.done = l.resultRecorded(f.call.set)
		case fsm.EndTurn:
			l.allowed = nil
			if c.Refused {
				j.spares = f.call.arrival
			}
			if l.mute && len(l.state.Pending) > 0 {
				continue // The detachment ends the turn, and abandons what the editor left open.
			}
		case fsm.ReportActivity:
			j.size = len(c.Content) + len(c.Thought)
			j.key = codec.NewID() // It alone would be recorded twice if it were retried.
		}
		l.offer(j)
	}
}

// open attaches. A result that opens a session which the agent has already
// spoken of goes on with that attachment, and keeps its requests.
func (l *link) open(j *job, opening fsm.Open) {
	id := l.attachment.ID
	early := opening.How == fsm.OpenedNew && slices.ContainsFunc(l.requests, (*request).provisional)
	continued := (l.thread.unseen || early) && opening.How != fsm.OpenedUnseen && l.lost == nil
	if !continued {
		id = l.newID()
		l.abandonRequests()
	}
	for _, p := range l.prompts {
		// What the log said of it was before these settings.
		l.discard(p.check)
		p.check, p.checked = nil, false
	}
	l.thread.unseen = opening.How == fsm.OpenedUnseen
	l.attachment, l.lost = l.attach, nil
	l.attachment.ID, l.attachment.ModeFromNextTurn = id, l.tracker.profile.ModeFromNextTurn
	l.attachment.Agent, l.attachment.Cwd = opening.Agent, opening.Cwd
	attach := l.attachment
	attach.How, attach.Report = opening.How, opening.Report
	if l.thread.parent != "" && l.thread.loading == 0 && opening.How != fsm.OpenedAgain {
		l.inherit(j, &attach)
	}
	l.allowed = nil
	j.command, j.done = attach, func(result fsm.Decision, err error) {
		if continued && l.epoch != 0 && result.State.Link.Epoch > l.epoch {
			l.jumpQueue(l.underWay()) // The lease had lapsed meanwhile.
		}
		l.attached(result, err, true)
	}
	l.attaching++
	l.enqueue(j)
}

func (l *link) attached(result fsm.Decision, err error, loaded bool) {
	l.attaching--
	if err != nil {
		if l.attaching == 0 {
			l.lose(fmt.Errorf("the session cannot be attached: %w", err))
		}
		return
	}
	if result.State.Link.Epoch != l.epoch {
		l.epoch, l.dropped = result.State.Link.Epoch, l.dropped && !loaded
		clear(l.sent)
	}
	l.thread.recall(result.State.Settings)
}

// see takes a state from the log.
func (l *link) see(state fsm.State) {
	if state.Version > l.state.Version {
		l.state, l.ahead = state, nil
	}
}

// reconcile does what the newest state calls for.
func (l *link) reconcile() {
	if l.editorWaits || l.ended {
		return
	}
	l.checkStanding()
	if l.holds() && !l.mute {
		l.followParent()
		l.leadSubagents()
		l.passOnCancel(l.state)
		l.deliver()
		l.sendWishes()
	}
	l.admitPrompts()
}

// holds reports whether the newest attachment is on record and has not been lost.
func (l *link) holds() bool { return l.epoch != 0 && l.attaching == 0 && l.lost == nil }

// checkStanding notices that the session has been taken from this proxy.
func (l *link) checkStanding() {
	switch link := l.state.Link; {
	case !l.holds():
	case link.Epoch != l.epoch:
		l.lose(errors.New("another host has attached the session; load it again to take it back"))
	case !link.Live && l.state.Phase != fsm.Closed:
		l.resume(l.underWay())
	}
}

// resume attaches again after this host was taken for dead, and then runs some jobs,
// ahead of all that is queued.
func (l *link) resume(jobs []*job) {
	attach := l.attachment
	attach.ID, attach.Resume, attach.Policy, attach.Labels = l.state.Link.ID, l.epoch, fsm.SetPolicy{}, nil
	l.attaching++
	done := func(result fsm.Decision, err error) { l.attached(result, err, false) }
	l.jumpQueue(append([]*job{{command: attach, actor: l.actor(agentSide), done: done}}, jobs...))
}

// underWay returns the jobs that record the agent's turn and open requests in a new epoch.
func (l *link) underWay() (jobs []*job) {
	if l.thread.running || l.thread.prompts > 0 && l.tracker.version < 2 {
		jobs = append(jobs, &job{command: fsm.StartTurn{Observed: true}, actor: l.actor(agentSide)})
		if l.thread.cancelled {
			jobs = append(jobs, &job{command: fsm.CancelTurn{}, actor: l.actor(agentSide)})
		}
	}
	for _, r := range l.requests {
		jobs = append(jobs, r.again()...)
	}
	// A request that was answered before it was on record will be released in the new epoch.
	maps.DeleteFunc(l.told, func(key, _ string) bool { return !l.asking(key) })
	return jobs
}

// lose stops the agent, since nothing that it does could be recorded.
func (l *link) lose(cause error) {
	if l.lost != nil {
		return
	}
	l.lost = cause
	l.logger.Warn("the proxy no longer holds a session", "session", l.id, "error", cause)
	l.cancelAgent()
	l.abandonRequests()
}

// passOnCancel stops a turn that the ceiling or another host has ended.
func (l *link) passOnCancel(state fsm.State) {
	switch {
	case state.Phase == fsm.Closed:
		l.cancelAgent()
	case state.Turn.Cancelled && state.Turn.Started != l.cancelledTurn:
		// If a change of turn is queued, the agent's turn is a later one.
		if !queued[fsm.EndTurn](l) && !queued[fsm.StartTurn](l) {
			l.cancelledTurn = state.Turn.Started
			l.cancelAgent()
		}
	}
}

func (l *link) cancelAgent() {
	if l.thread.inTurn() && !l.thread.cancelled {
		l.thread.cancelled = true
		l.send(agentSide, cancelLine(l.id))
	}
}

// actAhead follows a line that has passed before its facts were on record. It does
// what they will call for, as long as that can only stop the agent.
func (l *link) actAhead(ln *line) {
	if l.ended || l.mute || !l.behind(ln) {
		return
	}
	state := l.forecast()
	if state.Turn.Cancelled {
		l.cancelAgent()
	}
	for _, resolution := range state.Undelivered {
		if r := l.request(resolution.Key); r != nil && !resolution.Allowed() {
			r.reply(resolution.Option)
		}
	}
}
