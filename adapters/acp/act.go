package acp

import (
	"errors"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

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
	s := e.session
	if s == nil {
		return proxy.CheckCeiling(e.broker.unopened, []fsm.Act{e.act})
	}
	s.allowed, err = s.allowed.UseForAct(e.act, e.broker.lineage(s)...)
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

// lineage returns a session's state, and that of its parent if it is a sub-agent's.
func (b *broker) lineage(s *session) []fsm.State {
	states := []fsm.State{s.link.State()}
	if parent := b.sessions[s.tracked.parent]; s.tracked.subagent && parent != nil {
		states = append(states, parent.link.State())
	}
	return states
}
