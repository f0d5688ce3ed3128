package codex_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestTheClientAnswersARequest(t *testing.T) {
	for reply, want := range map[string]string{
		decide("0", "accept"): "accept", decide("0", "acceptForSession"): "acceptForSession", decide("0", "decline"): "decline", decide("0", "cancel"): "cancel",
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).started(asking).inTurn()
			r.relay(asks("0", "make test"))
			testkit.Same(w, w.state("t1").Pending[0].Command, "make test")
			r.client.say(reply, decide("0", "accept"))
			r.agent.hears(decide("0", want))
			r.agent.hearsNothing()
			r.relay(resolved("0"))
		})
	}
}

func TestARequestNamesTheDirectoryOfItsCommand(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make"))
		r.relay(strings.Replace(asks("1", "make"), `"cwd":"/work"`, `"cwd":"/etc"`, 1))
		pending := w.state("t1").Pending
		testkit.Same(w, []string{pending[0].Dir, pending[1].Dir}, []string{"", "/etc"})
	})
}

func TestAnUnclearAnswerDenies(t *testing.T) {
	for _, reply := range []string{failure("0", "broken"), decide("0", "maybe"), result("0", "null")} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).started(asking).inTurn()
			r.relay(asks("0", "make test"))
			r.client.say(reply)
			r.agent.hears("turn/steer")
			r.agent.hears(decide("0", "decline")) // Although the steer has no reply.
			w.audits("denied/answer")
		})
	}
}

func TestARemoteAnswerWins(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test"))
		w.do("t1", fsm.Answer{Permission: "p1", Effect: fsm.Deny, Reason: "Not today."})
		steer := r.agent.hears("turn/steer", "Not today.", `"expectedTurnId":"turn1"`)
		r.client.say(decide("0", "accept"))
		r.agent.hearsNothing()
		r.agent.say(result(steer.Get("id").Raw, "{}"))
		r.agent.hears(decide("0", "decline"))
		r.relay(resolved("0"))
		w.audits("denied/answer")
	})
}

func TestTheClientSeesNothingOfWhatPolicySettles(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(`rules: [{name: tests, effect: allow, commands: ["make test"]}]`)
		r := w.proxy(setup{}).started(asking).inTurn()
		r.agent.say(asks("0", "make test"))
		r.agent.hears(decide("0", "accept"))
		r.agent.say(resolved("0"))
		r.client.hearsNothing()
		r.relay(strings.Replace(asks("1", "make test"), "/bin/bash", "/work/bash", 1))
		r.relay(asks("2", "make test", `"networkApprovalContext":{"host":"example.com"}`))
		r.relay(asks("3", "make test", `"kind":"writeStdin"`))
	})
}

func TestTheClientCannotAnswerWhatItWasNotShown(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		w.apply(`rules: [{name: ship, effect: ask, commands: ["git push"], approvers: ["user:lead"]}]`)
		r.client.say(decide("0", "accept"))
		r.agent.say(asks("0", "git push"))
		r.client.hears(warning, "p1 waits for", "user:lead")
		r.client.say(decide("0", "accept"))
		r.agent.hearsNothing()
	})
}

func TestAnAlwaysThatCodexWouldKeepBecomesAGrant(t *testing.T) {
	const proposal, always = `"proposedExecpolicyAmendment":["make"]`, `{"decision":{"acceptWithExecpolicyAmendment":{"execpolicy_amendment":["make"]}}}`
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAsk}).started(asking).inTurn()
		r.relay(asks("0", "make test", proposal, `"reason":"one"`))
		r.client.say(result("0", always))
		r.agent.hears(decide("0", "accept"))
		r.agent.say(asks("1", "make test", proposal, `"reason":"another"`))
		r.agent.hears(decide("1", "accept"))
		r.relay(asks("2", "make clean"))
		r.client.say(decide("2", "acceptForSession"))
		r.agent.hears(decide("2", "accept"))
		w.audits("allowed/answer", "allowed/grant", "allowed/answer")
		testkit.Same(w, len(w.state("t1").Grants), 2)
	})
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test", proposal))
		r.client.say(result("0", always))
		r.agent.hears(result("0", always))
	})
}

func TestAFileChangeHasThePathsOfItsItem(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(notice("item/started", "t1", `"item":{"type":"fileChange","id":"e","changes":[{"path":"/work/a","kind":{"type":"update","move_path":"/work/b"},"diff":"+x"}]}`))
		r.relay(request("0", "item/fileChange/requestApproval", "t1", `"itemId":"e"`))
		pending := w.state("t1").Pending[0]
		testkit.Same(w, pending.Paths, []string{"/work/a", "/work/b"})
		testkit.Same(w, pending.Kind, fsm.KindEdit)
	})
}

func TestAWiderSandboxIsHeldToTheCeiling(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAuto}).started(working).inTurn()
		r.relay(request("0", "item/permissions/requestApproval", "t1", `"cwd":"/work","permissions":{"fileSystem":{"write":["/etc"]}}`))
		_, err := w.host.Session("t1").Do(w.Context(), fsm.Answer{Permission: "p1", Effect: fsm.Allow})
		testkit.Same(w, errors.Is(err, fsm.ErrAboveCeiling), true)
		r.relay(request("1", "item/permissions/requestApproval", "t1", `"cwd":"/work","permissions":{"fileSystem":{"write":["/work/a","/work/b"]}}`))
		r.client.say(result("1", `{"permissions":{"fileSystem":{"write":["/work/a"]}},"scope":"session"}`))
		r.agent.hears(result("1", `{"permissions":{"fileSystem":{"write":["/work/a"]}},"scope":"turn"}`))
	})
}

func TestTheApprovalOfAServersToolIsARequest(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAsk}).started(asking).inTurn()
		r.relay(notice("item/started", "t1", `"item":{"type":"mcpToolCall","id":"m","server":"db","tool":"drop","arguments":{"table":"a"}}`))
		r.relay(request("0", "mcpServer/elicitation/request", "t1", `"serverName":"db","_meta":{"codex_approval_kind":"mcp_tool_call","persist":["session","always"],"tool_name":"drop","tool_params":{"table":"a"}}`))
		testkit.Same(w, w.state("t1").Pending[0].Tool, "mcp__db__drop")
		r.client.say(result("0", `{"action":"accept","_meta":{"persist":"always"}}`))
		r.agent.hears(result("0", `{"action":"accept","content":null}`))
	})
}

func TestQuestionsGoToTheClientUntouched(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		for _, method := range []string{"item/tool/requestUserInput", "mcpServer/elicitation/request", "new/question"} {
			r.relay(request("0", method, "t1"))
			r.client.say(result("0", `{ "answers": {} }`))
			r.agent.hears(result("0", `{ "answers": {} }`))
		}
		w.audits()
	})
}

func TestAnInterruptCancelsTheRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test"))
		interrupt := request("5", "turn/interrupt", "t1", `"turnId":"turn1"`)
		r.client.say(interrupt, decide("0", "accept"))
		r.agent.hears(interrupt)
		r.agent.hears(decide("0", "decline"))
		r.agent.hearsNothing()
		w.audits("cancelled/cancel")
	})
}

func TestCodexWithdrawsARequest(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test"))
		r.relay(resolved("0"))
		r.client.say(decide("0", "accept"))
		r.agent.hearsNothing()
		w.audits("cancelled/cancel")
	})
}

func TestARequestSurvivesTheResumeOfALoadedThread(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test"))
		r.resumed(asking).relay(asks("0", "make test"))
		r.client.say(decide("0", "accept"))
		r.agent.hears(decide("0", "accept"))
		w.audits("allowed/answer")
	})
}

func TestAnAllowWaitsOutAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.cable.Cut.Store(true)
		r.relay(asks("0", "make test"))
		r.relay(asks("1", "make clean"))
		r.client.say(decide("0", "accept"), decide("1", "decline"))
		r.agent.hears(decide("1", "decline"))
		r.agent.hearsNothing()
		r.cable.Cut.Store(false)
		r.agent.hears(decide("0", "accept"))
	})
}

func TestTheEndOfTheClientAnswersWhatIsOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking).inTurn()
		r.relay(asks("0", "make test"))
		testkit.OK(w, r.client.out.Close())
		r.agent.hears(decide("0", "cancel"))
		testkit.OK(w, <-r.done)
		testkit.Same(w, w.state("t1").Phase, fsm.Detached)
	})
}
