package acp

import (
	"errors"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// maxAllowed bounds the allowed requests that a session's agent has yet to act on.
const maxAllowed = 64

var errUnjudged = errors.New("the proxy is ending, and has not judged it")

// readAct reads a request of the agent's that has the editor do something on its machine.
func readAct(m message) (fsm.Act, bool) {
	switch m.Method {
	case methodReadFile, methodWriteFile:
		return fsm.Act{Path: m.Params.Get("path").Str, Read: m.Method == methodReadFile}, true
	case methodTerminal:
		command := []string{m.Params.Get("command").Str}
		for _, arg := range rawjson.Items(m.Params.Get("args")) {
			command = append(command, arg.String())
		}
		return fsm.Act{Command: command, Dir: m.Params.Get("cwd").Str}, true
	}
	return fsm.Act{}, false
}

// editorAct is the gate of such a request. It reaches the editor unless the
// namespace's rules or the ceiling forbid it.
type editorAct struct {
	broker *broker
	// session is nil if the request names none that is open.
	session *session
	message message
	act     fsm.Act
	// check is nil if the session is not open.
	check *turnstile.Fact
}

func (b *broker) acted(ln *line, s *session, m message, f fact, act fsm.Act) gate {
	e := editorAct{broker: b, session: s, message: m, act: act}
	if s != nil && len(f.commands) > 0 {
		e.check = new(s.recordLast(ln, f))
	}
	return e
}

func (e editorAct) open() bool { return e.check == nil || proxy.IsDone(*e.check) }

func (e editorAct) refusal() (err error) {
	if e.check != nil {
		if !proxy.IsDone(*e.check) {
			return errUnjudged
		}
		if err := proxy.Verdict(*e.check); err != nil {
			return err
		}
	}
	if s := e.session; s != nil {
		s.allowed, err = fsm.Policy{Ceiling: e.broker.ceilingOf(s)}.CheckAct(e.act, s.allowed)
	} else if ceiling := e.broker.terms.Policy.Ceiling; ceiling != nil {
		_, err = fsm.Policy{Ceiling: *ceiling}.CheckAct(e.act, nil)
	}
	return err
}

func (e editorAct) out(raw string) string {
	refusal := e.refusal()
	if refusal == nil {
		return raw
	}
	e.broker.logger.Warn("a request of the agent's was refused", "session", e.message.session(), "method", e.message.Method, "error", refusal)
	if e.message.IsRequest() {
		e.broker.tracker.forget(agentSide, rawjson.IDKey(e.message.ID))
		e.broker.courier.send(agentSide, errorLine(e.message.ID.Raw, codeInvalidParams, refusal))
	}
	return ""
}

// ceilingOf returns a session's ceiling, or its parent's if that has come down to plan
// since the sub-agent last asked.
func (b *broker) ceilingOf(s *session) fsm.Level {
	if parent := b.sessions[s.tracked.parent]; s.tracked.subagent && parent != nil && parent.link.State().Ceiling() == fsm.LevelPlan {
		return fsm.LevelPlan
	}
	return s.link.State().Ceiling()
}

// noteAllowed keeps a request for the act that may follow it.
func (s *session) noteAllowed(ask fsm.Ask) {
	if s.link.State().Ceiling() == fsm.LevelPlan {
		ask.Content = nil
		s.allowed = append(s.allowed[max(0, len(s.allowed)+1-maxAllowed):], ask)
	}
}
