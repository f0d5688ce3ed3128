package acp

import "github.com/turnstile/turnstile/fsm"

// maxAllowed bounds the allowed requests that a session's agent has yet to act on.
const maxAllowed = 64

// readAct reads a request of the agent's that has the editor change something.
func readAct(m message) (fsm.Act, bool) {
	switch m.method {
	case methodWriteFile:
		return fsm.Act{Path: m.params.Get("path").Str}, true
	case methodTerminal:
		command := []string{m.params.Get("command").Str}
		for _, arg := range items(m.params.Get("args")) {
			command = append(command, arg.String())
		}
		return fsm.Act{Command: command}, true
	}
	return fsm.Act{}, false
}

// editorAct is the gate of such a request. It reaches the editor unless the ceiling forbids it.
type editorAct struct {
	broker *broker
	// session is nil if the request names none that is open.
	session *session
	message message
	act     fsm.Act
}

func (b *broker) acted(ln *line, s *session, m message, f fact, act fsm.Act) gate {
	if s != nil {
		s.record(ln, f)
	}
	return editorAct{b, s, m, act}
}

func (editorAct) open() bool { return true }

func (e editorAct) out(raw string) string {
	var refusal error
	if s := e.session; s != nil {
		s.allowed, refusal = e.broker.policyOf(s).CheckAct(e.act, s.allowed)
	} else if ceiling := e.broker.terms.Policy.Ceiling; ceiling != nil {
		_, refusal = fsm.Policy{Ceiling: *ceiling}.CheckAct(e.act, nil)
	}
	if refusal == nil {
		return raw
	}
	e.broker.logger.Warn("a request of the agent's was refused", "session", e.message.session(), "method", e.message.method, "error", refusal)
	if e.message.isRequest() {
		e.broker.tracker.forget(agentSide, idKey(e.message.id))
		e.broker.courier.send(agentSide, errorLine(e.message.id.Raw, codeInvalidParams, refusal))
	}
	return ""
}

// policyOf returns a session's policy, or its parent's if that has come down to plan
// since the sub-agent last asked.
func (b *broker) policyOf(s *session) fsm.Policy {
	if parent := b.sessions[s.tracked.parent]; s.tracked.subagent && parent != nil {
		if policy := parent.link.State().Policy; policy.Ceiling == fsm.LevelPlan {
			return policy
		}
	}
	return s.link.State().Policy
}

// noteAllowed keeps a request for the act that may follow it.
func (s *session) noteAllowed(ask fsm.Ask) {
	if s.link.State().Policy.Ceiling == fsm.LevelPlan {
		ask.Content = nil
		s.allowed = append(s.allowed[max(0, len(s.allowed)+1-maxAllowed):], ask)
	}
}
