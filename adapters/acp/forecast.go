package acp

import (
	"slices"

	"github.com/turnstile/turnstile/fsm"
)

// forecast is the state after the first jobs of the queue. While the log is
// unreachable, it is what the proxy goes by.
type forecast struct {
	state fsm.State
	jobs  int
}

// forecast returns the state that the queue should lead to.
func (l *link) forecast() fsm.State {
	if l.ahead == nil {
		l.ahead = &forecast{state: l.state}
	}
	l.ahead.state, l.ahead.jobs = l.after(l.ahead.state, l.jobs[l.ahead.jobs:], nil), len(l.jobs)
	return l.ahead.state
}

// forecastWithout returns the state that a queued job should be judged by.
func (l *link) forecastWithout(omitted *job) fsm.State { return l.after(l.state, l.jobs, omitted) }

func (l *link) after(state fsm.State, jobs []*job, omitted *job) fsm.State {
	for _, j := range jobs {
		if j.discarded || j == omitted {
			continue
		}
		if decision, err := l.foresee(state, j); err == nil {
			state = decision.State
		}
	}
	return state
}

// foresee decides a job as the log would, if nobody else wrote to the session.
func (l *link) foresee(state fsm.State, j *job) (fsm.Decision, error) {
	command, env := j.command, fsm.Env{Session: l.id, Time: l.now(), Actor: l.actor(agentSide), Epoch: state.Link.Epoch}
	if attach, ok := command.(fsm.Attach); ok {
		attach.Owner, attach.Lease = l.prefix, 1
		command, env.Epoch = l.following(attach), 0
		if parent := l.links[attach.Parent]; parent != nil {
			env.Parent = new(parent.after(parent.state, parent.jobs[:slices.Index(parent.jobs, j.after)+1], nil))
		}
	}
	return fsm.Decide(state, command, env)
}
