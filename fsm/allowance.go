package fsm

import "slices"

// maxAllowances bounds each kind of allow that an agent may yet use.
const maxAllowances = 64

// Allowances holds the allows that a live agent has had and has yet to use. Each is good
// once. The log does not know when one is used, so whoever holds the agent keeps them.
// It is a value, and the zero Allowances holds none.
type Allowances struct {
	calls, requests []Ask
}

// WithCall adds a call that was allowed at the gate.
func (a Allowances) WithCall(call Ask) Allowances {
	a.calls = keepLast(a.calls, call, maxAllowances)
	return a
}

// UseForRequest reports whether a request of the agent's has had its answer at the gate,
// and returns what is left. An agent words a call differently in the two places, so same
// says whether the request asks for no more than the call with its id.
func (a Allowances) UseForRequest(request Ask, same func(call, request Ask) bool) (Allowances, bool) {
	i := slices.IndexFunc(a.calls, func(call Ask) bool { return call.ToolCall == request.ToolCall })
	if i < 0 || request.ToolCall == "" {
		return a, false
	}
	call := a.calls[i]
	a.calls = slices.Delete(slices.Clone(a.calls), i, i+1)
	return a, !request.ForPerson && same(call, request)
}

// WithRequest adds a request that was allowed in a session, if an act would need it.
func (a Allowances) WithRequest(request Ask, session State) Allowances {
	if session.actsNeedAnAllow() {
		request.Content = nil
		a.requests = keepLast(a.requests, request, maxAllowances)
	}
	return a
}

// UseForAct returns what is left after an act, or why the ceiling of any of the sessions
// forbids it. For a sub-agent, give its parent's too: that may have come down since the
// sub-agent last asked.
func (a Allowances) UseForAct(act Act, sessions ...State) (Allowances, error) {
	if act.Read || !slices.ContainsFunc(sessions, State.actsNeedAnAllow) {
		return a, nil
	}
	i := slices.IndexFunc(a.requests, act.askedIn)
	if i < 0 {
		return a, failf(ErrAboveCeiling, "under the ceiling plan, the agent writes a file or runs a command only after a request for that was allowed")
	}
	used := a.requests[i]
	used.Paths = without(used.Paths, act.writes)
	a.requests = slices.Delete(slices.Clone(a.requests), i, i+1)
	if act.Path != "" && len(used.Paths) > 0 {
		a.requests = append(a.requests, used)
	}
	return a, nil
}

func (s State) actsNeedAnAllow() bool { return s.Ceiling() == LevelPlan }
