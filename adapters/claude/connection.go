package claude

import (
	"bytes"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/stdio"
	"github.com/turnstile/turnstile/internal/toolcall"
)

const (
	clientSide = stdio.Editor
	agentSide  = stdio.Agent
)

// connection routes the messages of one Claude Code, which has one session at a time.
type connection struct {
	conn   *proxy.Conn
	launch launch
	// opening is set until the session is known, and session from then on.
	opening  *opening
	session  *session
	controls *controls
	gate     *gate
	// prompts outlast a session, since one may wait behind a /clear.
	prompts []*prompt
	// dialogs holds the requests that the client is showing, and passed the ids of the
	// agent's controls that are the client's alone.
	dialogs dialogs
	passed  map[string]bool
}

func newConnection(conn *proxy.Conn, l launch) *connection {
	return &connection{
		conn: conn, launch: l, opening: &opening{}, controls: &controls{conn: conn, open: map[string]sent{}},
		gate: &gate{callback: conn.NewID(), absent: l.ungated, cwd: l.cwd}, dialogs: dialogs{}, passed: map[string]bool{},
	}
}

// Chatter implements [proxy.Protocol]. It knows the text of a reply as it streams by.
func (*connection) Chatter(line []byte) bool {
	return bytes.HasPrefix(line, []byte(`{"type":"stream_event",`)) || bytes.HasPrefix(line, []byte(`{"type":"assistant",`))
}

// Line implements [proxy.Protocol].
func (c *connection) Line(from stdio.Side, line string) string {
	if from == clientSide {
		return c.fromClient(parse(line))
	}
	return c.fromAgent(parse(line))
}

func (c *connection) fromClient(m message) string {
	switch {
	case m.kind == typeResponse:
		return c.clientResponse(m)
	case m.kind == typeRequest && m.subtype == controlInitialize:
		return c.initialize(m)
	case c.opening != nil:
		c.keepEarly(m)
	case m.kind == typeUser:
		c.prompted(m)
	case m.kind == typeRequest && m.subtype == controlInterrupt:
		c.interrupt(m)
	case m.kind == typeRequest && (m.subtype == controlReadFile || m.subtype == controlServerTool):
		c.session.screenClient(m)
	case m.kind == typeRequest:
		return c.session.settings.relay(m)
	default:
		return m.raw
	}
	return ""
}

// clientResponse drops a response to what the client was never asked, or is no longer:
// it would be an unrecorded answer.
func (c *connection) clientResponse(m message) string {
	if r := c.dialogs[m.id]; r != nil {
		r.answered(m)
		return ""
	}
	if !c.passed[m.id] {
		return ""
	}
	delete(c.passed, m.id)
	return m.raw
}

func (c *connection) fromAgent(m message) string {
	switch m.kind {
	case typeResponse:
		c.agentResponse(m)
		if c.conn.Owns(m.id) {
			return ""
		}
	case typeRequest:
		return c.agentRequest(m)
	case typeCancel:
		if !c.passed[m.id] && c.session != nil {
			c.session.withdrawn(m.id)
			return ""
		}
		delete(c.passed, m.id)
	case typeSystem, typeUser, typeResult:
		c.follow(m)
		if c.session != nil {
			c.session.observe(m)
		}
		if m.subtype == systemState && c.launch.ownState {
			return ""
		}
	}
	return m.raw
}

func (c *connection) agentResponse(m message) {
	switch control, known := c.controls.take(m.id); {
	case !known:
	case control.settings != nil:
		control.settings.responded(control, m)
	case control.prompt != nil:
		control.prompt.learn(control.subtype, m)
	case c.opening != nil:
		c.learn(control.subtype, m)
	}
}

func (c *connection) agentRequest(m message) string {
	asks := m.subtype == controlPermission && m.body.Get("tool_name").Str != toolcall.ClaudeQuestion
	gated := m.subtype == controlHook && m.body.Get("callback_id").Str == c.gate.callback
	switch {
	case !asks && !gated:
		c.passed[m.id] = true
		return m.raw
	case c.session == nil:
		c.conn.Send(agentSide, errorLine(m.id, errNoSession))
	case asks:
		c.session.asked(m)
	default:
		c.session.screen(m)
	}
	return ""
}

// follow notices that the agent is in another session than the proxy thought, as after
// /clear. The new one goes on from the old.
func (c *connection) follow(m message) {
	id, old := rawjson.Text(m.body.Get("session_id")), c.session
	if old == nil || m.kind != typeSystem || m.subtype != "init" || id == "" || id == old.id {
		return
	}
	c.attach(id, fsm.Attach{How: fsm.OpenedNew, Parent: old.id, Report: old.settings.reported})
	c.session.settings.takeOver(old.settings)
	c.session.working = old.working
	old.link.Record(agentSide, fsm.EndTurn{})
	old.link.End()
}

// TooLong implements [proxy.Protocol].
func (c *connection) TooLong(from stdio.Side, start string) {
	switch m := parse(start); {
	case m.kind == typeRequest:
		c.conn.Send(from, errorLine(m.id, proxy.ErrTooLong))
	case m.kind == typeResponse:
		c.conn.Send(from.Other(), c.Line(from, errorLine(m.id, proxy.ErrTooLong)))
	case m.kind == typeUser && from == clientSide:
		c.conn.Send(from, failedTurnLine(c.launch.session, proxy.ErrTooLong))
	}
}

// Drained implements [proxy.Protocol]. The gate needs the agent's input for as long as it works.
func (c *connection) Drained() bool {
	if c.opening != nil {
		return len(c.opening.early) == 0
	}
	return len(c.prompts) == 0 && !c.session.busy() || len(c.passed) > 0
}

// Stopped implements [proxy.Protocol].
func (c *connection) Stopped(cause error) {
	if c.opening != nil {
		for _, m := range c.opening.early {
			c.refuseEarly(m, cause)
		}
		return
	}
	if c.session.inTurn {
		c.conn.Send(clientSide, failedTurnLine(c.session.id, cause))
	}
	c.dropPrompts(cause)
}

// controls holds the controls that await the agent's response, the client's and the proxy's own.
type controls struct {
	conn *proxy.Conn
	open map[string]sent
}

type sent struct {
	subtype string
	// prompt waits for the response.
	prompt *prompt
	// settings takes the response, which settles the changes.
	settings *settings
	changes  []fsm.RelaySet
	// flags are the settings that it applies.
	flags string
}

// send writes a control of the proxy's own.
func (c *controls) send(body string, control sent) {
	id := c.conn.NewID()
	c.open[id] = control
	c.conn.Send(agentSide, requestLine(id, body))
}

func (c *controls) take(id string) (sent, bool) {
	control, known := c.open[id]
	delete(c.open, id)
	return control, known
}
