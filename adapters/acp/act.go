package acp

import (
	"github.com/turnstile/turnstile/fsm"
)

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

// acted takes such a request. It reaches the editor unless the ceiling forbids it.
func (b *broker) acted(ln *line, m message, act fsm.Act) func() string {
	var l *link
	if m.session() != "" {
		f := fact{thread: b.tracker.thread(m.session())}
		b.tracker.meet(&f)
		if l = b.linkOf(f); l != nil {
			ln.concerns(l)
			l.record(ln, f)
		}
	}
	return func() string {
		var refusal error
		if l != nil {
			l.allowed, refusal = l.forecast().Policy.CheckAct(act, l.allowed)
		} else if ceiling := b.attach.Policy.Ceiling; ceiling != nil {
			_, refusal = fsm.Policy{Ceiling: *ceiling}.CheckAct(act, nil)
		}
		if refusal == nil {
			return m.raw
		}
		b.logger.Warn("a request of the agent's was refused", "session", m.session(), "method", m.method, "error", refusal)
		if m.isRequest() {
			b.tracker.forget(agentSide, idKey(m.id))
			b.send(agentSide, errorLine(m.id.Raw, codeInvalidParams, refusal))
		}
		return ""
	}
}

// noteAllowed keeps a request for the act that may follow it.
func (l *link) noteAllowed(ask fsm.Ask) {
	if l.state.Policy.Ceiling == fsm.LevelPlan {
		ask.Content = nil
		l.allowed = append(l.allowed[max(0, len(l.allowed)+1-maxAllowed):], ask)
	}
}
