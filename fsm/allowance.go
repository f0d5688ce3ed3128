package fsm

import "slices"

// maxAllowances bounds each kind of allow that an agent may yet use.
const maxAllowances = 64

// Allowances holds the allows that a live agent has had and has yet to use. Each is good
// once, in the turn in which it was given, until that is cancelled or the session is frozen.
// The log does not know when one is used, so whoever holds the agent keeps them.
// It is a value, and the zero Allowances holds none.
type Allowances struct {
	// turn is the Started of the turn that they were given in.
	turn            uint64
	calls, requests []Ask
}

// validIn returns the allows that have not lapsed in a session.
func (a Allowances) validIn(session State) Allowances {
	if a.turn != session.Turn.Started || session.stopped() {
		return Allowances{turn: session.Turn.Started}
	}
	return a
}

// WithCall adds a call that was allowed at a session's gate.
func (a Allowances) WithCall(call Ask, session State) Allowances {
	a = a.validIn(session)
	a.calls = keepLast(a.calls, call, maxAllowances)
	return a
}

// UseForRequest reports whether a request of the agent's has had its answer at the gate,
// and returns what is left. An agent words a call differently in the two places, so same
// says whether the request asks for no more than the call with its id.
func (a Allowances) UseForRequest(request Ask, session State, same func(call, request Ask) bool) (Allowances, bool) {
	a = a.validIn(session)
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
	a = a.validIn(session)
	if session.actsNeedAnAllow() {
		request.Content = nil
		a.requests = keepLast(a.requests, request, maxAllowances)
	}
	return a
}

// UseForAct returns what is left after an act, or why the session's ceiling forbids it.
// For a sub-agent, give its parent too: that may have come down, or been stopped, since
// the sub-agent last asked.
func (a Allowances) UseForAct(act Act, session State, parents ...State) (Allowances, error) {
	if act.Read || !session.actsNeedAnAllow() && !slices.ContainsFunc(parents, State.actsNeedAnAllow) {
		return a, nil
	}
	a = a.validIn(session)
	if slices.ContainsFunc(parents, State.stopped) {
		a = Allowances{}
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

func (s State) stopped() bool { return s.Turn.Cancelled || s.Imposed.Frozen != "" }
