package codex

import (
	"errors"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/levels"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// maxPrompts bounds the prompts that wait in one thread.
const maxPrompts = 64

var (
	errInterrupted    = errors.New("the prompt was interrupted before Codex had it")
	errTooManyPrompts = fmt.Errorf("%d prompts are already waiting for the thread", maxPrompts)
)

// prompts reports whether a request may set the model to work.
func prompts(m message) bool {
	switch m.Method {
	case methodTurn, methodSteer, "review/start", "thread/compact/start", "thread/queue/add", "thread/queue/start",
		"thread/realtime/start", "thread/realtime/appendText", "thread/approveGuardianDeniedAction":
		return true
	case "thread/goal/set":
		status := m.Params.Get("status").Str
		return status == "" || status == "active"
	}
	return false
}

// The stages of a prompt.
type stage int

const (
	queued   stage = iota
	changing       // the settings that it carries
	changed
	judging
	admitted
)

// prompt is such a request until Codex has it. A thread's prompts move one at a time.
type prompt struct {
	thread  *thread
	request message
	stage   stage
	// habits are those from before it.
	habits habits
}

func (c *connection) prompted(m message) string {
	t := c.meet(m.thread())
	t.whenAttached(func(failure error) {
		switch {
		case failure != nil:
			c.refuse(m, failure)
		case len(t.prompts) >= maxPrompts:
			c.refuse(m, errTooManyPrompts)
		default:
			c.latest, t.prompts = t, append(t.prompts, &prompt{thread: t, request: m})
			t.movePrompts()
		}
	})
	return ""
}

// movePrompts moves the first prompt on, unless a change of settings is ahead of it.
func (t *thread) movePrompts() {
	if len(t.prompts) == 0 || t.relays > 0 || len(t.updates) > 0 || t.gate.checks > 0 {
		return
	}
	switch p := t.prompts[0]; p.stage {
	case queued:
		p.change()
	case changed:
		p.judge()
	case admitted:
		p.send()
	case changing, judging:
	}
}

// change makes the picks that a turn/start carries into an update of their own, so that
// they are judged and confirmed like any other before the turn begins.
func (p *prompt) change() {
	t := p.thread
	var asked settings
	if p.request.Method == methodTurn {
		asked = readRequested(p.request.Params)
	}
	p.habits = t.habits
	picks, doubted := t.habits.carry(asked, t.inForce)
	if len(picks) == 0 {
		p.judge()
		return
	}
	params := t.params()
	for _, field := range append([]string{"model", "effort", "collaborationMode"}, modeFields...) {
		if value := p.request.Params.Get(field); value.Exists() {
			params = rawjson.With(params, field, value.Raw)
		}
	}
	repeats := slices.DeleteFunc(slices.Clone(settingNames), func(name string) bool { return slices.Contains(picks, name) })
	u := &update{thread: t, params: t.inForce.keeping(params, repeats...), done: p.changed}
	p.stage = changing
	(&relay{update: u, asked: asked, names: picks, doubted: doubted, refused: func(cause error) bool {
		return levels.GivesWay(asked.mode.over(t.inForce.mode).level()) && (t.declined(cause) || t.aboveCeiling(cause))
	}}).start()
}

// aboveCeiling lets a turn go on in the session's mode, which is narrower than its own.
func (t *thread) aboveCeiling(cause error) bool {
	if !errors.Is(cause, fsm.ErrAboveCeiling) {
		return false
	}
	t.warn(cause.Error())
	return true
}

func (p *prompt) changed(failure error) {
	p.stage = changed
	if failure != nil {
		p.thread.habits = p.habits // Its picks are still picks if they come again.
		p.Refuse(failure)
	}
}

func (p *prompt) judge() {
	t := p.thread
	commands := []fsm.Command{fsm.CheckPrompt{}}
	if p.request.Method == methodTurn {
		commands[0] = fsm.StartTurn{}
	}
	if reason := t.whyUngated(); reason != "" {
		commands = slices.Insert(commands, 0, fsm.Command(fsm.CheckUngated{Reason: reason}))
	}
	p.stage = judging
	t.session.Hold(clientSide, p, commands...)
}

// Pass implements [proxy.Held].
func (p *prompt) Pass() {
	p.stage = admitted
	if turn := &p.thread.turn; p.request.Method == methodTurn {
		turn.running, turn.interrupted = true, turn.interrupted && turn.id != ""
	}
	p.thread.movePrompts()
}

// Refuse implements [proxy.Held].
func (p *prompt) Refuse(cause error) {
	if t := p.thread; p.leave() {
		t.connection.refuse(p.request, cause)
		if p.stage == admitted {
			t.turnRefused()
		}
		t.movePrompts()
	}
}

func (p *prompt) leave() (wasWaiting bool) {
	t, before := p.thread, len(p.thread.prompts)
	t.prompts = slices.DeleteFunc(t.prompts, func(other *prompt) bool { return other == p })
	return len(t.prompts) < before
}

// send takes out of a turn/start whatever would change the settings that are in force.
func (p *prompt) send() {
	t, line := p.thread, p.request.Raw
	p.leave()
	if p.request.Method == methodTurn {
		if asked := readRequested(p.request.Params); !asked.agrees(fsm.SettingMode, t.inForce) {
			t.warn(fmt.Sprintf("the session's mode is %s, and turns run in that.", t.inForce.mode))
		}
		line = p.request.withParams(t.inForce.keeping(p.request.Params.Raw, settingCollaboration, fsm.SettingMode, fsm.SettingModel, fsm.SettingThought))
		t.unanswered = append(t.unanswered, p)
		t.connection.await(p.request, p.answered)
	}
	t.connection.conn.Send(agentSide, line)
	t.movePrompts()
}

func (p *prompt) answered(reply message) string {
	t := p.thread
	t.unanswered = slices.DeleteFunc(t.unanswered, func(other *prompt) bool { return other == p })
	if reply.IsError() {
		t.turnRefused()
	}
	if id := rawjson.Text(reply.Result.Get("turn.id")); t.turn.id == "" || t.turn.id == id {
		t.gate.due = id
		if t.turn.running {
			t.turn.accepted = id
		}
	}
	return reply.Raw
}

// turnRefused ends the turn of a prompt that Codex never ran, unless another one has begun.
func (t *thread) turnRefused() {
	if t.turn.running && t.turn.id == "" {
		t.turnEnded(fsm.EndTurn{Reason: "error", Refused: true})
	}
}

func (t *thread) dropPrompts(cause error) {
	for _, p := range slices.Backward(slices.Clone(t.prompts)) {
		t.session.DropHeld(cause, func(held proxy.Held) bool { return held == proxy.Held(p) })
		p.Refuse(cause)
	}
}
