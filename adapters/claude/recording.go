package claude

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// ErrMalformed means that a message of a recording is not one of this protocol.
var ErrMalformed = errors.New("not a stream-json message of Claude Code")

var clientActor = fsm.Actor{Kind: fsm.ActorUser, ID: "client"}

// Recording reads saved traffic, for an [fsm.Import]: both sides' messages or only the
// agent's, bare or as {"from", "message"}. The zero Recording is ready to use.
type Recording struct {
	session, cwd string
	// unsaid is what was reported before the session was named, and afresh says that the
	// agent started in the recording.
	unsaid fsm.Report
	afresh bool
	models models
	// open holds the controls without a response, by id.
	open map[string]message
}

// Read takes the next object of a recording. It returns the message in it, and the calls
// that record what the agent confirmed.
func (r *Recording) Read(object []byte) (unwrapped []byte, calls []turnstile.Call, err error) {
	raw := string(object)
	if root := gjson.Parse(raw); !root.Get("type").Exists() && root.Get("message").IsObject() {
		raw = root.Get("message").Raw
	}
	m := parse(raw)
	if m.kind == "" || !gjson.Valid(raw) {
		return nil, nil, fmt.Errorf(`%w: it has no "type"`, ErrMalformed)
	}
	add := func(actor fsm.Actor, command fsm.Command) {
		calls = append(calls, turnstile.Call{Session: r.session, Command: command, Actor: actor})
	}
	if opening, opens := r.opening(m); opens {
		add(agentActor, opening)
	}
	actor, commands := r.commands(m)
	for _, command := range commands {
		if r.session != "" {
			add(actor, command)
		} else if report, ok := command.(fsm.Report); ok {
			r.unsaid = r.unsaid.Then(report)
		}
	}
	return []byte(raw), calls, nil
}

// opening opens a session at the first message that has its id and its directory, or its mode.
func (r *Recording) opening(m message) (fsm.Open, bool) {
	id := rawjson.Text(m.body.Get("session_id"))
	if m.kind != typeSystem || m.subtype != "init" || id == "" || id == r.session && !r.afresh {
		return fsm.Open{}, false
	}
	r.session, r.cwd = id, rawjson.Text(m.body.Get("cwd"))
	opening := fsm.Open{Agent: agentName, Cwd: r.cwd, Report: fsm.Report{Catalogs: []fsm.Catalog{modes.Catalog()}}.Then(r.unsaid)}
	if r.afresh {
		opening.How = fsm.OpenedAgain
	}
	r.unsaid, r.afresh = fsm.Report{}, false
	return opening, true
}

func (r *Recording) commands(m message) (fsm.Actor, []fsm.Command) {
	switch m.kind {
	case typeRequest:
		return r.request(m)
	case typeResponse:
		request := r.open[m.id]
		delete(r.open, m.id)
		return r.response(request, m)
	case typeCancel:
		return agentActor, []fsm.Command{fsm.Cancel{Key: m.id, Reason: "the agent withdrew it"}}
	case typeResult:
		return agentActor, []fsm.Command{endOfTurn(m)}
	case typeSystem:
		report := modeReport(m.body.Get("permissionMode"))
		if m.subtype == "init" {
			report.Model = r.models.name(m.body.Get("model"))
			return agentActor, []fsm.Command{report, fsm.StartTurn{Observed: true}}
		}
		if report.Mode != "" {
			return agentActor, []fsm.Command{report}
		}
	}
	return agentActor, nil
}

func (r *Recording) request(m message) (fsm.Actor, []fsm.Command) {
	if r.open == nil {
		r.open = map[string]message{}
	}
	switch {
	case m.subtype == controlInterrupt:
		return clientActor, []fsm.Command{fsm.CancelTurn{}}
	case m.subtype != controlPermission:
		r.open[m.id] = m
	case m.body.Get("tool_name").Str != toolcall.ClaudeQuestion:
		r.open[m.id] = m
		return agentActor, []fsm.Command{readRequest(m, r.cwd)}
	}
	return agentActor, nil
}

func (r *Recording) response(request, m message) (fsm.Actor, []fsm.Command) {
	var report fsm.Report
	switch effort := rawjson.Text(request.body.Get("settings.effortLevel")); {
	case request.subtype == controlPermission:
		return clientActor, []fsm.Command{readAnswer(readRequest(request, r.cwd), m, modeDefault)}
	case m.refusal != "":
		return agentActor, nil
	case request.subtype == controlInitialize:
		r.session, r.afresh = "", true
		report = initialized(m.body)
	case request.subtype == controlMode:
		report = modeReport(request.body.Get("mode"))
	case request.subtype == controlModel:
		r.models = models{picked: rawjson.Text(request.body.Get("model")), resolved: rawjson.Text(m.body.Get("model"))}
		report.Model = r.models.picked
	case request.subtype == controlRead:
		report = r.models.applied(m.body)
	case request.subtype == controlSettings && isEffort(effort):
		report.Thought = new(fsm.NamedThought(effort))
	default:
		return agentActor, nil
	}
	return agentActor, []fsm.Command{report}
}

// isEffort tells the levels from what the agent accepts and ignores.
func isEffort(level string) bool {
	return level == "low" || level == "medium" || level == "high" || level == "xhigh" || level == "max"
}
