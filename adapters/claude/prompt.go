package claude

import (
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// maxPrompts bounds the prompts that the agent has not seen yet.
const maxPrompts = 256

var (
	errInterrupted    = errors.New("the prompt was interrupted before the agent had it")
	errTooManyPrompts = fmt.Errorf("%d prompts are already waiting for the agent", maxPrompts)
)

// prompt is a prompt that the agent has not seen yet. Prompts move one at a time, so that
// they keep their order. The agent is first asked what their verdict depends on, since it
// does not tell when its hooks stop or its directory changes.
type prompt struct {
	connection *connection
	message    message
	// mentions are the names that it has after an @.
	mentions []string
	// ungated says why the agent would call no hook, and judged is the session that holds the prompt.
	ungated string
	judged  *session
}

func (c *connection) prompted(m message) {
	if len(c.prompts) >= maxPrompts {
		c.conn.Send(clientSide, failedTurnLine(c.session.id, errTooManyPrompts))
		return
	}
	c.session.settings.prompted = true
	c.prompts = append(c.prompts, &prompt{connection: c, message: m, mentions: mentions(m), ungated: c.gate.absent})
	if len(c.prompts) == 1 {
		c.prompts[0].ask(controlHooks)
	}
}

func (p *prompt) ask(subtype string) {
	p.connection.controls.send(control(subtype), sent{subtype: subtype, prompt: p})
}

func (p *prompt) isFirst() bool { return len(p.connection.prompts) > 0 && p.connection.prompts[0] == p }

// learn takes the agent's response to what it was asked for the prompt.
func (p *prompt) learn(subtype string, m message) {
	if m.body.Get("bareMode").IsObject() {
		p.ungated = reasonBare
	}
	if dir := statusRow(m.body, "cwd"); dir != "" {
		p.connection.gate.cwd = toolcall.InDir(p.connection.launch.cwd, dir+"/")
	}
	switch {
	case !p.isFirst():
	case subtype == controlHooks && len(p.mentions) > 0:
		p.ask(controlStatus)
	default:
		p.judge()
	}
}

// queries is false for a prompt that only adds to the conversation.
func (p *prompt) queries() bool { return p.message.body.Get("shouldQuery").Raw != "false" }

func (p *prompt) judge() {
	var commands []fsm.Command
	if p.ungated != "" {
		commands = append(commands, fsm.CheckUngated{Reason: p.ungated})
	}
	if files := existing(p.connection.gate.cwd, p.mentions); len(files) > 0 {
		commands = append(commands, fsm.CheckCall{Call: fsm.Ask{Kind: fsm.KindRead, Tool: "Read", Paths: files}})
	}
	if p.queries() {
		commands = append(commands, fsm.StartTurn{})
	} else {
		commands = append(commands, fsm.CheckPrompt{})
	}
	p.judged = p.connection.session
	p.judged.link.Hold(clientSide, p, commands...)
}

// Pass implements [proxy.Held].
func (p *prompt) Pass() {
	s := p.connection.session
	s.inTurn = s.inTurn || p.queries()
	s.conn.Send(agentSide, p.message.raw)
	p.connection.nextPrompt()
}

// Refuse implements [proxy.Held].
func (p *prompt) Refuse(cause error) {
	c := p.connection
	switch {
	case !p.isFirst():
		return // It has had its result.
	case p.judged != c.session:
		p.judge() // The agent has gone on to another session.
		return
	case errors.Is(cause, fsm.ErrMustAsk):
		cause = fmt.Errorf("the prompt names a file with @, which the agent would read unasked: %w", cause)
	}
	c.conn.Send(clientSide, failedTurnLine(c.session.id, cause))
	c.nextPrompt()
}

func (c *connection) nextPrompt() {
	c.prompts[0] = nil
	c.prompts = c.prompts[1:]
	if len(c.prompts) > 0 {
		c.prompts[0].ask(controlHooks)
	}
}

func (c *connection) dropPrompts(cause error) {
	for range c.prompts {
		c.conn.Send(clientSide, failedTurnLine(c.session.id, cause))
	}
	c.prompts = nil
	c.session.link.DropHeld(cause, func(h proxy.Held) bool {
		_, isPrompt := h.(*prompt)
		return isPrompt
	})
}

func (c *connection) interrupt(m message) {
	c.dropPrompts(errInterrupted)
	c.conn.Send(agentSide, m.raw) // Ahead of the replies that it calls for.
	c.session.link.Record(clientSide, fsm.CancelTurn{})
}
