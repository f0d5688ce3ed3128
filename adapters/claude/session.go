package claude

import (
	"cmp"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// session translates between one session's messages and its link.
type session struct {
	id       string
	conn     *proxy.Conn
	link     *proxy.Session
	launch   launch
	controls *controls
	settings *settings
	gate     *gate
	dialogs  dialogs
	// requests holds what the agent awaits a response to, by its id.
	requests map[string]*request

	// inTurn is set from a prompt to its result, and working while the agent says that it
	// is at work, which also covers prompts that it has queued.
	inTurn, working bool
}

func (s *session) busy() bool { return s.inTurn || s.working || s.link.Holds() }

// Cancel implements [proxy.Agent].
func (s *session) Cancel() {
	if s.inTurn {
		s.controls.send(control(controlInterrupt), sent{})
	}
}

// Set implements [proxy.Agent].
func (s *session) Set(setting fsm.Setting) { s.settings.send(setting) }

// observe records what the agent says of its turn and its settings.
func (s *session) observe(m message) {
	switch {
	case m.kind == typeResult:
		s.inTurn = false
		s.link.Record(agentSide, endOfTurn(m))
		s.settings.read(nil) // A prompt may have changed the model or the effort, which nothing reports.
	case m.kind == typeUser:
		s.finishCalls(m)
	case m.subtype == "init":
		s.settings.observe(m)
		if !s.inTurn {
			s.inTurn = true
			s.link.Record(agentSide, fsm.StartTurn{Observed: true})
		}
	case m.subtype == "status":
		s.settings.observe(m)
	case m.subtype == systemState:
		s.working = m.body.Get("state").Str != "idle"
	}
}

func endOfTurn(result message) fsm.EndTurn {
	if result.body.Get("is_error").Bool() {
		return fsm.EndTurn{Reason: cmp.Or(rawjson.Text(result.body.Get("terminal_reason")), "error")}
	}
	return fsm.EndTurn{Reason: rawjson.Text(result.body.Get("stop_reason"))}
}
