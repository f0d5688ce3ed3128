package claude

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// maxEarly bounds the client's messages that wait for the session to be known.
const maxEarly = 256

var (
	errNoSession = errors.New("the agent has not said which session this is; start it with --session-id or --resume")
	errNoParent  = errors.New("the agent does not say which session it has forked, so the fork could be wider than that; start it with --resume ID --fork-session")
	errTooEarly  = fmt.Errorf("%d messages are already waiting for the agent to start", maxEarly)
)

// sessionID tells an id from the other things that --resume takes, such as a title.
var sessionID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// opening is what the proxy learns before the first prompt. The agent says nothing until
// it is asked, so the proxy asks: initialize, and then for its settings and its id.
type opening struct {
	begun, asked bool
	report       fsm.Report
	// failure is set if the session cannot be known.
	failure error
	early   []message
}

// initialize adds the gate to the client's hooks. A later one replaces them all.
func (c *connection) initialize(m message) string {
	if c.opening != nil {
		c.opening.begun = true
		c.controls.open[m.id] = sent{subtype: controlInitialize}
	}
	return rawjson.With(m.raw, "request", c.gate.addTo(m.body.Raw))
}

func (c *connection) keepEarly(m message) {
	o := c.opening
	switch {
	case o.failure != nil:
		c.refuseEarly(m, o.failure)
	case len(o.early) >= maxEarly:
		c.refuseEarly(m, errTooEarly)
	default:
		o.early = append(o.early, m)
	}
	if !o.begun {
		o.begun = true
		c.controls.send(c.gate.addTo(control(controlInitialize)), sent{subtype: controlInitialize})
	}
}

func (c *connection) refuseEarly(m message, cause error) {
	switch m.kind {
	case typeUser:
		c.conn.Send(clientSide, failedTurnLine(c.launch.session, cause))
	case typeRequest:
		c.conn.Send(clientSide, errorLine(m.id, cause))
	}
}

// learn takes the response to one step of the opening, and takes the next.
func (c *connection) learn(subtype string, m message) {
	o := c.opening
	switch subtype {
	case controlInitialize:
		if o.asked {
			return
		}
		o.asked, o.report = true, initialized(m.body)
		o.report.Catalogs = append(o.report.Catalogs, allowRulesCatalog())
		o.report.Options = []fsm.OptionValue{{Setting: allowRules, Value: rulesOff}}
		c.gate.initialized(m)
		c.controls.send(rawjson.With(control(controlSettings), "settings", strict(`{}`)), sent{subtype: controlSettings})
	case controlSettings:
		c.controls.send(control(controlRead), sent{subtype: controlRead})
	case controlRead:
		o.report = o.report.Then(new(models).applied(m.body))
		c.controls.send(control(controlStatus), sent{subtype: controlStatus})
	case controlStatus:
		c.open(cmp.Or(statusRow(m.body, "Session ID"), c.launch.session))
	}
}

// statusRow finds a value in the result of get_status, which is made for display.
func statusRow(status gjson.Result, label string) (value string) {
	if status.Get("label").Str == label {
		return rawjson.Text(status.Get("value"))
	}
	if status.Type == gjson.JSON {
		status.ForEach(func(_, part gjson.Result) bool {
			value = statusRow(part, label)
			return value == ""
		})
	}
	return value
}

func (c *connection) open(id string) {
	o := c.opening
	early := o.early
	o.early = nil
	switch {
	case id == "":
		o.failure = errNoSession
	case c.launch.forks && !sessionID.MatchString(c.launch.parent):
		o.failure = errNoParent
	case c.launch.forks:
		c.attach(id, fsm.Attach{How: fsm.OpenedNew, Parent: c.launch.parent, Report: o.report})
	default:
		// The command line cannot tell a new session from an old one, and a new one has nothing to restore.
		c.attach(id, fsm.Attach{How: fsm.OpenedAgain, Report: o.report})
	}
	for _, m := range early {
		c.conn.Send(agentSide, c.fromClient(m))
	}
}

func (c *connection) attach(id string, attach fsm.Attach) {
	s := &session{id: id, conn: c.conn, launch: c.launch, controls: c.controls, gate: c.gate, dialogs: c.dialogs, requests: map[string]*request{}}
	s.link = c.conn.Open(id, s)
	s.settings = &settings{conn: c.conn, link: s.link, controls: c.controls, reported: attach.Report, flags: `{}`}
	attach.Agent, attach.Cwd = agentName, c.launch.cwd
	s.link.Attach(attach)
	c.opening, c.session = nil, s
}
