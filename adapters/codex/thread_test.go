package codex_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestOtherLinesPassAsTheyAre(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking)
		for _, line := range []string{`not JSON`, `{ "id" : 1.0, "method" : "new/thing", "params" : {"threadId":"t9"} }`, `[]`, `{"method":"initialized"}`, `7`} {
			r.client.say(line)
			r.agent.hears(line)
			r.relay(line)
		}
		r.relay(`{"method":"item/agentMessage/delta","params":{"delta":"\u003c"}}`)
		r.relay(result("99", "{}"))
	})
}

func TestNotificationsThatTheClientDoesNotWantAreStillRead(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{capabilities: `{"experimentalApi":true,"optOutNotificationMethods":["turn/started","account/updated"]}`}).started(asking)
		testkit.Same(w, r.program.initialize.Get("capabilities.optOutNotificationMethods").Raw, `["account/updated"]`)
		r.agent.say(notice("turn/started", "t1", `"turn":{"id":"turn1"}`))
		r.client.hearsNothing()
		testkit.Same(w, w.state("t1").InTurn, true)
	})
}

func TestEachThreadIsASession(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).started(open).inTurn()
		w.do("t2", fsm.Set{Setting: "mode", Value: strict})
		r.agent.hearsNothing()
		testkit.Same(w, []string{w.state("t1").Mode, w.state("t2").Mode}, []string{asking, strict})
		r.relay(notice("thread/archived", "t1", `"x":1`))
		r.relay(notice("thread/closed", "t2", `"x":1`))
		testkit.Same(w, []fsm.Phase{w.state("t1").Phase, w.state("t2").Phase}, []fsm.Phase{fsm.Closed, fsm.Detached})
	})
}

func TestAPromptThatCodexRefusesEndsItsTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking)
		r.client.say(prompt())
		r.relay(failure(`"go"`, "too long"))
		testkit.Same(w, w.state("t1").InTurn, false)
	})
}

func TestAThreadThatCodexDoesNotHaveGetsNoSession(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		r.client.say(request("1", "thread/resume", "gone"), request("2", "turn/start", "gone"))
		r.client.hears(`"id":1`, "no such thread")
		r.client.hears(`"id":2`, "not loaded")
		_, err := w.host.Session("gone").State(w.Context())
		testkit.Same(w, err != nil, true)
	})
}

func TestAForkIsBroughtToItsParentsMode(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		w.set("mode", strict)
		r.opens("thread/fork", `"threadId":"t1"`, launched(open))
		r.client.say(request("2", "turn/start", "t2", carried(open)))
		r.runsIn(strict)
	})
}

func TestASubagentIsASessionThatFollowsItsParent(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(working).inTurn()
		w.do("t1", fsm.Label{Labels: map[string]string{"team": "a"}})
		r.relay(notice("turn/started", "t1-child", `"turn":{"id":"turn2"}`))
		r.relay(strings.Replace(asks("0", "make test"), "t1", "t1-child", 1))
		child := w.state("t1-child")
		testkit.Same(w, []string{child.Mode, child.Labels["team"], child.Pending[0].Command}, []string{working, "a", "make test"})
		w.set("mode", strict)
		r.agent.hears("turn/interrupt", "turn1")
		r.agent.hears("turn/interrupt", "turn2")
		r.agent.hears(decide("0", "decline"))

		// Codex takes no settings for it, so it stays as it started, and is stopped each time.
		r.relay(notice("turn/completed", "t1-child", `"turn":{"id":"turn2","status":"interrupted"}`))
		r.relay(notice("turn/started", "t1-child", `"turn":{"id":"turn3"}`))
		r.agent.hears("turn/interrupt", "turn3")
	})
}

func TestAFreezeStopsTheTurnAndRefusesPrompts(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open).inTurn()
		w.do(fsm.NamespaceID, fsm.Freeze{Reason: "an incident"})
		r.agent.hears("turn/interrupt")
		r.endTurn()
		for _, line := range []string{prompt(), request("7", "thread/shellCommand", "t1", `"command":"ls"`)} {
			r.client.say(line)
			r.client.hears(refused, "an incident")
		}
		r.relay(notice("turn/started", "t1", `"turn":{"id":"of a goal"}`))
		r.agent.hears("turn/interrupt", "of a goal")
	})
}

func TestACancelBeforeTheTurnHasAnIDIsSentOnceItHas(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		r.client.say(prompt())
		r.agent.hears("turn/start")
		w.do("t1", fsm.CancelTurn{})
		r.agent.hearsNothing()
		r.relay(notice("turn/started", "t1", `"turn":{"id":"turn1"}`))
		r.agent.hears("turn/interrupt", "turn1")
	})
}

func TestATurnThatCodexKnowsByAnotherIDIsStillStopped(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open).inTurn()
		w.do("t1", fsm.CancelTurn{})
		r.agent.say(failure(r.agent.hears("turn/interrupt", "turn1").Get("id").Raw, "another turn is active"))
		r.agent.hears("turn/interrupt", `"turnId":""`)
	})
}

func TestAReplacedProxyRefusesPromptsUntilItResumes(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		w.proxy(setup{}).resumed(asking)
		r.agent.hears("turn/interrupt")
		r.endTurn()
		r.client.say(prompt())
		r.client.hears(refused, "another host")
		r.resumed(asking).inTurn()
	})
}

func TestCallsThatNobodyWasAskedAboutAreRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply("recordCalls: true")
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test"))
		r.client.say(decide("0", "accept"))
		for _, id := range []string{"call0", "other"} {
			r.relay(notice("item/completed", "t1", `"item":{"type":"commandExecution","id":"`+id+`","command":"ls","status":"completed"}`))
		}
		var recorded []string
		for event, err := range w.host.Session("t1").Events(w.Context(), 0) {
			testkit.OK(w, err)
			if call, ok := event.Data.(fsm.CallRecorded); ok {
				recorded = append(recorded, call.ToolCall+" "+call.Command)
			}
		}
		testkit.Same(w, recorded, []string{"other ls"})
	})
}

func TestTheClientsOwnActsMeetDenyRules(t *testing.T) {
	denied := []string{
		`"command/exec","params":{"command":["git","push"]}`,
		`"process/spawn","params":{"command":["cat",".env"],"cwd":"/work"}`,
		`"fs/readFile","params":{"path":"/work/.env"}`,
		`"fs/copy","params":{"sourcePath":"/work/.env","destinationPath":"/work/a"}`,
		`"fs/writeFile","params":{"path":"/work/.env"}`,
	}
	inWorld(t, func(w *world) {
		w.apply(`rules: [{name: ship, effect: deny, commands: ["git push *"]}, {name: secrets, effect: deny, paths: ["**/.env"]}, {name: db, effect: deny, tools: ["mcp__db__*"]}]`)
		r := w.proxy(setup{})
		try := func() {
			for _, act := range denied {
				r.client.say(`{"id":3,"method":` + act + `}`)
				r.client.hears(refused, "rule")
			}
			r.client.say(`{"id":4,"method":"command/exec","params":{"command":["cat"]}}` + "\n" + `{"id":5,"method":"command/exec/write"}`)
			r.agent.hears(`"id":4`)
			r.agent.hears(`"id":5`)
		}
		try()
		r.started(open)
		denied = append(denied, `"thread/shellCommand","params":{"threadId":"t1","command":"ls; git push"}`, `"mcpServer/tool/call","params":{"threadId":"t1","server":"db","tool":"drop"}`)
		try()
	})
}

func TestTheCeilingPlanLeavesTheClientOnlyReads(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelPlan})
		for range 2 {
			r.client.say(`{"id":3,"method":"command/exec","params":{"command":["ls"]}}`, `{"id":4,"method":"fs/readFile","params":{"path":"/work/a"}}`)
			r.client.hears(refused, "ceiling plan")
			r.agent.hears("fs/readFile")
			r.started("never/read-only")
		}
	})
}
