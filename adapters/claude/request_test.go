package claude_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

const (
	allowRule = `[{"type":"addRules","behavior":"allow","destination":"localSettings","rules":[{"toolName":"Bash"}]}]`
	suggests  = `"permission_suggestions":` + allowRule
)

func allowWith(updates string) string {
	return `{"behavior":"allow","updatedPermissions":` + updates + `}`
}
func toMode(mode string) string {
	return fmt.Sprintf(`[{"type":"setMode","destination":"session","mode":%q}]`, mode)
}

func TestWhatIsNotTheProxysPassesUnchanged(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		fromAgent := []string{
			`{"type":"stream_event","event":{}}`, `not JSON`, `{ "type" : "novel", "n": 12345678901234567890 }`,
			control("h", `"subtype":"hook_callback","callback_id":"theirs"`), asks("q", "AskUserQuestion", `{}`),
		}
		r.agent.say(fromAgent...)
		r.client.hears(fromAgent...)
		fromClient := []string{response("h", `{}`), response("q", allow), control("m", `"subtype":"mcp_status"`), `{"type":"keep_alive"}`}
		r.client.say(fromClient...)
		r.agent.hears(fromClient...)
		w.audits()
	})
}

func TestTheClientsAnswerReachesTheAgentAsItIs(t *testing.T) {
	for answer, outcome := range map[string]string{
		`{"behavior":"allow","updatedInput":{"command":"make"},"toolUseID":"use-1"}`: "allowed/answer",
		allowWith(allowRule): "allowed/answer",
		`{"behavior":"deny","message":"Later.","interrupt":true}`: "denied/answer",
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).inTurn()
			r.agent.say(asks("1", "Bash", command("make"), suggests))
			r.client.hears(asks("1", "Bash", command("make"), suggests))
			r.client.say(response("1", answer), response("1", allow))
			r.agent.hears(response("1", answer))
			w.audits(outcome)
		})
	}
}

func TestAnAnswerFromElsewhereClosesTheDialog(t *testing.T) {
	for want, answer := range map[string]fsm.Answer{
		allow:                {Effect: fsm.Allow},
		allowWith(allowRule): {Option: "always"},
		`{"behavior":"deny","message":"Not today."}`: {Effect: fsm.Deny, Reason: "Not today."},
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).inTurn()
			r.agent.say(asks("1", "Bash", command("make"), suggests))
			answer.Permission = "p1"
			_, err := w.remote.Do(w.Context(), answer)
			w.must(err)
			r.client.hears("can_use_tool", `{"type":"control_cancel_request","request_id":"1"}`)
			r.client.say(response("1", allow))
			r.agent.hears(response("1", want))
		})
	}
}

func TestAnUnclearAnswerIsADeny(t *testing.T) {
	for _, answer := range []string{
		`{"type":"control_response","response":{"subtype":"error","request_id":"1","error":"broke","response":{"behavior":"allow"}}}`,
		response("1", `{"behavior":"yes"}`), response("1", `null`),
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).inTurn()
			r.agent.say(asks("1", "Bash", command("make")))
			r.client.say(answer)
			r.agent.hears(deny)
		})
	}
}

func TestAnInterruptEndsTheRequestAndALateAllowDoesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.agent.say(asks("1", "Bash", command("make")))
		r.client.say(control("x", `"subtype":"interrupt"`))
		r.agent.say(`{"type":"control_cancel_request","request_id":"1"}`)
		r.client.hears("can_use_tool", "control_cancel_request")
		r.client.say(response("1", allow))
		r.agent.hears("interrupt", deny)
		w.audits("cancelled/cancel")
	})
}

func TestARequestThatTheAgentWithdrawsGetsNoReply(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.agent.say(asks("1", "Bash", command("make")), `{"type":"control_cancel_request","request_id":"1"}`)
		r.client.hears("can_use_tool", "control_cancel_request")
		r.agent.hears()
		w.audits("cancelled/cancel")
	})
}

func TestACancelFromElsewhereInterruptsTheAgent(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		_, err := w.remote.Do(w.Context(), fsm.CancelTurn{})
		w.must(err)
		r.agent.say(response(r.agent.hears("interrupt")[0].Get("request_id").Str, `{}`))
		r.client.hears()
	})
}

func TestAnAllowCannotTakeTheAgentAboveTheCeiling(t *testing.T) {
	for _, row := range []struct{ suggested, updates, want string }{
		{`[]`, toMode("bypassPermissions"), deny},
		{toMode("acceptEdits"), toMode("bypassPermissions"), deny},
		{toMode("acceptEdits"), toMode("acceptEdits"), allowWith(toMode("acceptEdits"))},
		{`[]`, allowRule, deny},
		{allowRule, allowRule, allow},
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{ceiling: fsm.LevelAutoEdit}).inTurn()
			r.agent.say(asks("1", "Bash", command("make"), `"permission_suggestions":`+row.suggested))
			r.client.say(response("1", allowWith(row.updates)))
			r.agent.hears(row.want)
		})
	}
}

func TestUnderACeilingAlwaysBecomesAGrant(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAsk}).inTurn()
		r.agent.say(asks("1", "Bash", `{"command":"make","description":"Build"}`, suggests))
		r.client.say(response("1", allowWith(allowRule)))
		r.agent.say(asks("2", "Bash", `{"command":"make","description":"Build it again"}`, suggests))
		r.agent.hears(allow, allow)
		w.audits("allowed/answer", "allowed/grant")
	})
}

func TestALosingAnswerAddsNothingToTheWinner(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAsk}).inTurn()
		r.agent.say(asks("1", "Bash", command("make")))
		r.cable.Cut.Store(true)
		w.wait(time.Second)
		w.must(w.remote.Allow(w.Context(), "p1", turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "client"})))
		r.client.say(response("1", allowWith(toMode("default"))))
		r.agent.hears()
		r.cable.Cut.Store(false)
		w.wait(5 * time.Second)
		r.agent.hears(allow)
	})
}

func TestLeavingPlanModeNamesTheModeToGoOnIn(t *testing.T) {
	byClient := func(r *rig) { r.client.say(setMode("m", "plan")) }
	byOperator := func(r *rig) { r.must(r.remote.SetMode(r.Context(), "plan")) }
	thenACeiling := func(r *rig) {
		byClient(r)
		_, err := r.remote.Do(r.Context(), fsm.SetPolicy{Ceiling: new(fsm.LevelAuto)})
		r.must(err)
	}
	clicks := func(r *rig) { r.client.say(response("1", allow)) }
	for _, row := range []struct {
		enter, leave func(*rig)
		want         string
	}{
		{byClient, clicks, "bypassPermissions"},
		{byOperator, clicks, "default"},
		{thenACeiling, clicks, "default"},
		{byClient, func(r *rig) { r.must(r.remote.Allow(r.Context(), "p1")) }, "default"},
		{byOperator, func(r *rig) { r.client.say(response("1", allowWith(toMode("acceptEdits")))) }, "acceptEdits"},
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{mode: "bypassPermissions"})
			row.enter(r)
			r.inTurn().agent.say(asks("1", "ExitPlanMode", `{"plan":"Tidy up."}`))
			row.leave(r)
			r.agent.hears(allowWith(toMode(row.want)))
		})
	}
}

func TestAnAllowWaitsOutAnOutageAndADenyDoesNot(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.cable.Cut.Store(true)
		r.agent.say(asks("1", "Bash", command("make")), asks("2", "Bash", command("ls")))
		w.wait(3 * time.Second)
		r.client.hears(`"request_id":"1"`, `"request_id":"2"`)
		r.client.say(response("1", allow), response("2", `{"behavior":"deny","message":"No."}`))
		r.agent.hears(deny)
		r.cable.Cut.Store(false)
		w.wait(10 * time.Second)
		r.agent.hears(response("1", allow))
		w.audits("allowed/answer", "denied/answer")
	})
}

func TestPromptsStillRunWhenTheClientsInputEnds(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{silent: true})
		r.client.say(prompt("go"))
		w.must(r.client.out.Close())
		w.wait(time.Minute)
		r.agent.hears(prompt("go"))
		r.atGate("1", "Bash", command("make"))
		r.agent.say(asks("1b", "Bash", command("make")))
		r.agent.hears(response("1", `{}`), deny)
		testkit.Same(t, r.agent.ended, false)
		r.agent.say(turnEnds)
		r.client.hears("can_use_tool", "control_cancel_request", turnEnds)
		testkit.Same(t, r.agent.ended, true)
	})
}

func TestTheAgentsEndAbandonsItsRequests(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.agent.say(asks("1", "Bash", command("make")))
		r.crash()
		w.audits("abandoned/detach")
		testkit.Same(t, w.state().Phase, fsm.Detached)
	})
}

func TestAHeadlessClientIsNeverAsked(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{remoteOnly: true}).inTurn()
		r.agent.say(asks("1", "Bash", command("make")))
		w.must(w.remote.Allow(w.Context(), "p1"))
		r.agent.hears(allow)
		r.client.hears()
	})
}

func TestAfterADrainTheClientHasAResultForEachPrompt(t *testing.T) {
	for last, finishes := range map[string]bool{turnEnds: true, "was shut down": false} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).inTurn()
			go func() {
				ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
				defer cancel()
				_ = r.own.Drain(ctx)
				r.shutDown()
			}()
			w.wait(time.Second)
			r.client.say(prompt("more"))
			if finishes {
				r.agent.say(turnEnds)
			}
			r.Log("the proxy ended with:", <-r.done)
			r.client.hears("shutting down", last)
		})
	}
}
