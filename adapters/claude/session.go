package claude

import (
	"cmp"
	"errors"
	"os"
	"regexp"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/toolcall"
)

var errInterrupted = errors.New("the prompt was interrupted before the agent had it")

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
	case m.subtype == "session_state_changed":
		s.working = m.body.Get("state").Str != "idle"
	}
}

func endOfTurn(result message) fsm.EndTurn {
	if result.body.Get("is_error").Bool() {
		return fsm.EndTurn{Reason: cmp.Or(text(result.body.Get("terminal_reason")), "error")}
	}
	return fsm.EndTurn{Reason: text(result.body.Get("stop_reason"))}
}

func (s *session) interrupt(m message) {
	s.link.DropHeld(errInterrupted, func(h proxy.Held) bool {
		_, isPrompt := h.(prompt)
		return isPrompt
	})
	s.conn.Send(agentSide, m.raw) // Ahead of the replies that it calls for.
	s.link.Record(clientSide, fsm.CancelTurn{})
}

// prompt is a prompt that the agent has not seen yet.
type prompt struct {
	session *session
	raw     string
}

func (s *session) prompt(m message) {
	var commands []fsm.Command
	if s.gate.absent != "" {
		commands = append(commands, fsm.CheckUngated{Reason: s.gate.absent})
	}
	if files := mentionedFiles(m, s.launch.cwd); len(files) > 0 {
		commands = append(commands, fsm.CheckCall{Call: fsm.Ask{Kind: fsm.KindRead, Tool: "Read", Paths: files}})
	}
	if m.body.Get("shouldQuery").Raw == "false" {
		commands = append(commands, fsm.CheckPrompt{}) // It only adds to the conversation.
	} else {
		commands = append(commands, fsm.StartTurn{})
	}
	s.settings.prompted = true
	s.link.Hold(clientSide, prompt{s, m.raw}, commands...)
}

func (p prompt) Pass() {
	p.session.inTurn = p.session.inTurn || parse(p.raw).body.Get("shouldQuery").Raw != "false"
	p.session.conn.Send(agentSide, p.raw)
}

func (p prompt) Refuse(cause error) {
	if errors.Is(cause, fsm.ErrMustAsk) {
		cause = errors.New("the prompt names a file with @, which the agent would read unasked, and " + cause.Error())
	}
	p.session.conn.Send(clientSide, failedTurnLine(p.session.id, cause))
}

// mention matches @path and @"a path", without a range of lines.
var mention = regexp.MustCompile(`(?:^|\s)@(?:"([^"#]+)|([^\s#]*[\pL\pN_]))`)

// mentionedFiles returns the files that the agent reads for a prompt, with no tool call.
func mentionedFiles(m message, cwd string) (files []string) {
	for _, part := range m.body.Get("message.content").Array() {
		for _, match := range mention.FindAllStringSubmatch(cmp.Or(part.Str, part.Get("text").Str), -1) {
			file := toolcall.InDir(cwd, match[1]+match[2])
			if _, err := os.Stat(file); err == nil {
				files = append(files, file)
			}
		}
	}
	return files
}
