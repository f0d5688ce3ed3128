package acp

import (
	"slices"
	"strings"

	"github.com/turnstile/turnstile/fsm"
)

// request is a permission request that the agent has had no reply to.
type request struct {
	*link
	call *call
	// rpcID is the agent's id, as JSON, and idKey its key in the tracker.
	rpcID, idKey string
	// dialog is the id that the editor has, while it is showing the request.
	dialog string
	// withheld is the request's message, while policy is expected to settle it.
	withheld string
	// The jobs that record the request, the editor's answer, and the release of an allow.
	ask, answer, release *job
	replied              bool
}

func (l *link) request(key string) *request {
	if i := slices.IndexFunc(l.requests, func(r *request) bool { return r.call.key() == key }); i >= 0 {
		return l.requests[i]
	}
	return nil
}

// asking reports whether a request's own job is still queued.
func (l *link) asking(key string) bool {
	return slices.ContainsFunc(l.jobs, func(j *job) bool {
		ask, ok := j.command.(fsm.Ask)
		return ok && ask.Key == key
	})
}

// asked takes the agent's request. It reaches the editor unless it has been settled by then.
func (b *broker) asked(ln *line, l *link, m message, f fact) func() string {
	last := len(f.commands) - 1
	if last >= 0 {
		l.record(ln, fact{commands: f.commands[:last], trace: f.trace})
	}
	if last < 0 || l.lost != nil || l.ended || l.full() {
		b.logger.Warn("a permission request was cancelled, since it cannot be recorded", "session", m.session())
		b.tracker.forget(agentSide, idKey(m.id))
		b.send(agentSide, outcomeLine(m.id.Raw, ""))
		return drop
	}
	r := &request{link: l, call: f.call, rpcID: strings.Clone(m.id.Raw), idKey: idKey(m.id)}
	r.ask = &job{command: f.commands[last], actor: b.actor(agentSide), trace: f.trace, line: l.unlessStalled(ln), size: len(m.raw), done: r.recorded}
	l.requests = append(l.requests, r)
	l.enqueue(r.ask)
	return func() string {
		l.actAhead(ln)
		switch {
		case r.replied || r.settledIn(l.state):
		case l.behind(ln) && r.settledIn(l.forecast()):
			r.withheld = m.raw
		default:
			return r.show(m.raw)
		}
		return ""
	}
}

// show returns the request's message as the editor gets it.
func (r *request) show(raw string) string {
	r.dialog = r.newID()
	r.dialogs[r.dialog] = r
	return replaceField(raw, "id", encode(r.dialog))
}

func (r *request) provisional() bool { return r.ask.command.(fsm.Ask).Provisional }

func (r *request) settledIn(state fsm.State) bool {
	return slices.ContainsFunc(state.Undelivered, r.settledBy)
}

func (r *request) settledBy(resolution fsm.Resolution) bool { return resolution.Key == r.call.key() }

func (r *request) recorded(result fsm.Decision, err error) {
	switch {
	case err != nil:
		r.logger.Warn("a permission request was cancelled, since it cannot be recorded", "error", err)
		r.reply("")
		delete(r.told, r.call.key())
	case r.settledIn(result.State):
	case r.replied:
		// The forecast that refused it may have been wrong. Any answer is queued ahead of this.
		r.enqueue(&job{command: fsm.Cancel{Key: r.call.key(), Reason: "the agent was refused while the log was unreachable"}})
	case r.withheld != "":
		r.send(editorSide, asLine(r.show(r.withheld)))
		r.withheld = ""
	}
}

// answered takes the editor's reply. Its line also waits for the release of an
// allow, so that later lines do not overtake it while the log is well.
func (r *request) answered(ln *line, m message) {
	delete(r.dialogs, r.dialog)
	r.dialog = ""
	r.answer = &job{command: readAnswer(r.call.key(), m), actor: r.actor(editorSide), trace: r.ask.trace, line: r.unlessStalled(ln)}
	r.answer.done = func(_ fsm.Decision, err error) {
		if err != nil {
			r.logger.Warn("the editor's answer was not recorded, so the request stays pending", "error", err)
		} else if i := slices.IndexFunc(r.state.Undelivered, r.settledBy); i >= 0 && !r.mute {
			r.settle(r.state.Undelivered[i], ln)
		}
	}
	r.enqueue(r.answer)
}

// withdrawn takes the agent's $/cancel_request. The editor knows a permission
// request by another id, and is told under that.
func (l *link) withdrawn(ln *line, f fact) func() string {
	if l.record(ln, f); len(f.commands) == 0 {
		return nil
	}
	return drop
}

// deliver tells the agent how its requests ended, and records what it was told.
func (l *link) deliver() {
	for _, resolution := range l.state.Undelivered {
		if r := l.request(resolution.Key); r != nil {
			r.settle(resolution, nil)
		}
		if option, ok := l.told[resolution.Key]; ok && !l.asking(resolution.Key) {
			delete(l.told, resolution.Key)
			l.enqueue(l.releaseJob(resolution, option))
		}
	}
}

func (l *link) releaseJob(resolution fsm.Resolution, option string) *job {
	return &job{command: fsm.Release{Permission: resolution.Permission, Option: option}, trace: resolution.Trace}
}

// settle acts on a resolution. An allow is delivered only once its release is on
// record, which proves that this proxy still holds the session.
func (r *request) settle(resolution fsm.Resolution, ln *line) {
	r.withdraw()
	switch {
	case !resolution.Allowed():
		r.reply(resolution.Option)
	case r.release == nil && !r.replied:
		r.release = r.releaseJob(resolution, resolution.Option)
		r.release.line, r.release.done = ln, func(_ fsm.Decision, err error) {
			if err != nil {
				r.reply("")
				return
			}
			r.noteAllowed(r.ask.command.(fsm.Ask))
			r.reply(resolution.Option)
			delete(r.told, resolution.Key)
		}
		r.enqueue(r.release)
	}
}

// reply gives the agent its one reply: an option, or else "cancelled".
func (r *request) reply(option string) {
	if r.replied {
		return
	}
	r.replied = true
	r.withdraw()
	r.requests = slices.DeleteFunc(r.requests, func(other *request) bool { return other == r })
	if r.tracker.calls[agentSide][r.idKey] == r.call {
		r.tracker.forget(agentSide, r.idKey)
	}
	r.told[r.call.key()] = option
	r.send(agentSide, outcomeLine(r.rpcID, option))
}

func (r *request) withdraw() {
	if r.dialog != "" {
		r.send(editorSide, withdrawalLine(r.dialog))
		delete(r.dialogs, r.dialog)
		r.dialog = ""
	}
}

// cancel tells the agent "cancelled", and discards a parked allow.
func (r *request) cancel() {
	if !r.replied {
		r.discard(r.answer, r.release)
		r.reply("")
	}
}

// closeRequests sees to it that a command which cancels requests leaves none of
// them open, even if the log does not take it in time.
func (l *link) closeRequests(j *job) {
	open, recorded := slices.Clone(l.requests), false
	j.done = func(_ fsm.Decision, err error) { recorded = err == nil }
	j.line.afterwards = append(j.line.afterwards, func() {
		for _, r := range open {
			if !recorded && r.call.arrival > j.spares {
				r.cancel()
			}
		}
	})
}

// abandonRequests answers all requests, whose epoch is about to end.
func (l *link) abandonRequests() {
	for _, r := range slices.Clone(l.requests) {
		r.cancel()
	}
	clear(l.told)
}

// again returns the jobs that raise a request in a new epoch, with the editor's
// answer if it has given one.
func (r *request) again() []*job {
	r.discard(r.ask, r.answer, r.release)
	renew := func(j *job) *job {
		return &job{command: j.command, actor: j.actor, trace: j.trace, size: j.size, done: j.done}
	}
	if r.ask, r.release = renew(r.ask), nil; r.answer == nil {
		return []*job{r.ask}
	}
	r.answer = renew(r.answer)
	return []*job{r.ask, r.answer}
}
