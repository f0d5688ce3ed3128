package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

const (
	reasonSwitchedOff = "Codex's hooks are switched off (features.hooks); open the thread with them on"
	reasonSkipped     = "Codex has not run the proxy's hook; it must be on the same machine, and able to run the gate's command"
)

// gateState is what is known of a thread's gate.
type gateState struct {
	// absent says why the thread has none, and checks counts the questions to Codex about that.
	absent string
	checks int
	// due is the turn of the last prompt, and heard the last one whose hook has called.
	due, heard string
}

func (c *connection) openGate(command []string) {
	if len(command) == 0 {
		c.ungated = "the proxy has no gate command"
		return
	}
	socket, err := listenForHooks()
	if err != nil {
		c.ungated = err.Error()
		return
	}
	c.socket, c.hooks.command = socket, shellCommand(append(slices.Clone(command), socket.path))
	socket.serve(c.judgeEvent)
}

func (t *thread) whyUngated() string { return cmp.Or(t.connection.ungated, t.gate.absent) }

// checkHooks asks whether a thread that was just opened runs hooks at all.
func (t *thread) checkHooks() {
	if t.connection.ungated != "" {
		return
	}
	t.gate.absent = ""
	t.gate.checks++
	t.connection.call(methodListFeatures, t.params(), probePatience, func(reply message) {
		if reply.Result.Get(`data.#(name=="hooks").enabled`).Type == gjson.False {
			t.gate.absent = reasonSwitchedOff
		}
		t.gate.checks--
		t.movePrompts()
	})
}

// expectGate takes the echo of a prompt, which follows its hooks. Codex says nothing when
// it skips a hook, so this is what shows that the gate is not in place.
func (t *thread) expectGate(turn string) {
	if turn == t.gate.due && turn != t.gate.heard && t.whyUngated() == "" {
		t.gate.absent = reasonSkipped
		t.stopIfUngated()
	}
}

func (t *thread) stopIfUngated() {
	if reason := t.whyUngated(); reason != "" {
		t.session.Hold(agentSide, ungatedTurn{t}, fsm.CheckUngated{Reason: reason})
	}
}

// ungatedTurn is a turn that began without a gate.
type ungatedTurn struct {
	thread *thread
}

// Pass implements [proxy.Held].
func (ungatedTurn) Pass() {}

// Refuse implements [proxy.Held].
func (u ungatedTurn) Refuse(cause error) {
	u.thread.warn(cause.Error())
	u.thread.record(fsm.CancelTurn{Reason: cause.Error()})
	u.thread.Cancel()
}

// judgeEvent runs on a hook's own goroutine, and waits for its verdict.
func (c *connection) judgeEvent(hook context.Context, event string) gateVerdict {
	call := &gateCall{verdict: make(chan gateVerdict, 1)}
	ended := gateVerdict{Reason: "Turnstile could not judge this call: " + proxy.ErrEnded.Error()}
	if !c.conn.Do(func() { c.screen(call, gjson.Parse(event)) }) {
		return ended
	}
	select {
	case verdict := <-call.verdict:
		return verdict
	case <-hook.Done():
		c.conn.Do(call.abandon)
		return ended
	}
}

func (c *connection) screen(call *gateCall, event gjson.Result) {
	id, tool := cmp.Or(rawjson.Text(event.Get("agent_id")), rawjson.Text(event.Get("session_id"))), rawjson.Text(event.Get("tool_name"))
	switch name := event.Get("hook_event_name").Str; {
	case name == eventPrompt:
		if t := c.threads[id]; t != nil {
			t.gate.heard, t.gate.absent = rawjson.Text(event.Get("turn_id")), ""
		}
		call.Pass()
	case name != eventCall || id == "" || tool == "":
		call.end(gateVerdict{Reason: "Turnstile could not judge this call: the hook's input names no thread or no tool"})
	case tool == toolcall.CodexQuestion:
		call.Pass()
	default:
		call.thread, call.turn, call.cwd = c.meet(id), rawjson.Text(event.Get("turn_id")), rawjson.Text(event.Get("cwd"))
		call.approval = readGateCall(tool, event.Get("tool_input"), call.cwd)
		call.approval.ask.Key, call.approval.ask.ToolCall = c.conn.NewID(), rawjson.Text(event.Get("tool_use_id"))
		call.thread.whenAttached(call.screen)
	}
}

func readGateCall(tool string, input gjson.Result, cwd string) approval {
	raw := input.Raw
	if tool == toolShell && input.IsObject() && cwd != "" {
		raw = rawjson.With(raw, "cwd", rawjson.Encode(cwd))
	}
	a := approval{method: methodCommandApproval, ask: toolcall.Codex(tool, json.RawMessage(raw), cwd), results: map[string]string{}}
	a.offerDecisions(acceptOnce, decline, cancelTurn)
	return a
}

// gateCall is a tool call whose hook waits.
type gateCall struct {
	thread    *thread
	turn, cwd string
	approval  approval
	verdict   chan gateVerdict
	ended     bool
}

func (g *gateCall) screen(failure error) {
	switch {
	case g.ended:
	case failure != nil:
		g.end(gateVerdict{Reason: "Turnstile could not judge this call: " + failure.Error()})
	default:
		g.thread.session.Screen(g.approval.ask, g)
	}
}

func (g *gateCall) end(verdict gateVerdict) {
	if !g.ended {
		g.ended = true
		g.verdict <- verdict
	}
}

// abandon takes the end of the hook, which Codex kills at an interrupt.
func (g *gateCall) abandon() {
	if !g.ended && g.thread.session != nil {
		g.thread.session.Cancel(agentSide, g.approval.ask.Key, "the agent has stopped waiting for it")
	}
	g.ended = true
}

// Pass implements [proxy.Call].
func (g *gateCall) Pass() { g.end(gateVerdict{Pass: true}) }

// Show implements [proxy.Request]. Only a command's dialog can say all of a call, since
// the others refer to an item that Codex has yet to announce.
func (g *gateCall) Show() bool {
	c, ask := g.thread.connection, g.approval.ask
	command := ask.CommandLine()
	switch ask.Tool {
	case toolShell:
	case toolPatch:
		command = toolPatch + "\n" + command
	default:
		command = ask.Tool + " " + string(ask.Input)
	}
	c.dialogs[`"`+ask.Key] = g
	c.conn.Send(clientSide, requestLine(rawjson.Encode(ask.Key), methodCommandApproval, rawjson.Encode(dialogParams{
		Kind: "command", Thread: g.thread.id, Turn: g.turn, Item: ask.ToolCall, StartedAt: time.Now().UnixMilli(),
		Reason:  "A rule of Turnstile's policy asks first. An allow also answers Codex's own request to run this outside its sandbox.",
		Command: command, Cwd: g.cwd, Decisions: []string{optionAccept, optionDecline, optionCancel},
	})))
	return true
}

// WaitsForOthers implements [proxy.Notifier].
func (g *gateCall) WaitsForOthers(pending fsm.Request) { g.thread.warnOfWait(pending) }

func (g *gateCall) answered(reply message) {
	g.Withdraw()
	g.thread.session.Answer(g.approval.readAnswer(reply))
}

// Withdraw implements [proxy.Request]. Codex also tells of the end of a request that the client answered.
func (g *gateCall) Withdraw() {
	c, key := g.thread.connection, g.approval.ask.Key
	delete(c.dialogs, `"`+key)
	if !c.hidden[methodResolved] {
		c.conn.Send(clientSide, notificationLine(methodResolved, rawjson.Encode(threadParams{Thread: g.thread.id, Request: key})))
	}
}

// Reply implements [proxy.Request].
func (g *gateCall) Reply(resolution fsm.Resolution) {
	t := g.thread
	if resolution.Allowed() {
		t.connection.calls.markAsked(t.id, g.approval.ask.ToolCall)
		g.Pass()
		return
	}
	if resolution.Option == optionCancel {
		t.session.Record(clientSide, fsm.CancelTurn{})
		t.Cancel()
	}
	g.end(gateVerdict{Reason: proxy.Refusal(resolution)})
}
