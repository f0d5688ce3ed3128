package fsm_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// step is a hook of an agent in a mode.
func step(step fsm.HookStep, mode string) fsm.Hook {
	return fsm.Hook{Step: step, Cwd: "/repo", Report: fsm.Report{Catalogs: []fsm.Catalog{modeCatalog}, Mode: mode}}
}

// about is a step about a command. Each run of a hook gets its key from [story.hook].
func about(name fsm.HookStep, mode, command string) fsm.Hook {
	c := step(name, mode)
	c.Call = fsm.Ask{Title: command, Kind: fsm.KindExecute, Tool: "Bash", Input: fmt.Appendf(nil, `{"command":%q}`, command)}
	if name != fsm.HookRequest {
		c.Call.ToolCall = "call of " + command
	}
	return c
}

func gate(mode string) fsm.Hook { return about(fsm.HookGate, mode, "make") }
func request() fsm.Hook         { return about(fsm.HookRequest, "ask", "make") }
func result() fsm.Hook          { return about(fsm.HookResult, "ask", "make") }
func collect(id string) fsm.Hook {
	return fsm.Hook{Step: fsm.HookCollect, Permission: id}
}
func leave(key string) fsm.Hook { return fsm.Hook{Step: fsm.HookLeave, Call: fsm.Ask{Key: key}} }

func raced(c fsm.Hook) fsm.Hook {
	c.Raced = true
	return c
}

func keyed(key string, c fsm.Hook) fsm.Hook {
	c.Call.Key = key
	return c
}

func hooked(t *testing.T, mode string) *story { return given(t, step(fsm.HookPrompt, mode)) }

// hook sends a step from outside any link, and checks that the state survives a snapshot.
func (s *story) hook(c fsm.Hook, action fsm.HookAction, reason ...string) *story {
	s.t.Helper()
	if c.Call.Key == "" {
		c.Call.Key = fmt.Sprint("run", s.state.Version)
	}
	change := s.once
	s.sent(func(env *fsm.Env) {
		env.Epoch = 0
		if change != nil {
			change(env)
		}
	}).and(c)
	if got := s.decision.Reply; got.Action != action || !strings.Contains(got.Reason, strings.Join(reason, "")) {
		s.t.Fatalf("the reply to %s is %+v, want %s %q", c.Step, got, action, reason)
	}
	snapshot, _ := s.state.Snapshot()
	if state, err := codec.State(snapshot); err != nil || !reflect.DeepEqual(state, s.state) {
		s.t.Fatalf("the snapshot gives %+v (%v), want %+v", state, err, s.state)
	}
	return s
}

func confinedAs(name string) func(*fsm.Env) {
	return func(env *fsm.Env) { env.Actor, env.Confined = fsm.Actor{Kind: fsm.ActorAgent, ID: name}, true }
}

func TestAnyStepOpensTheSessionAndACallThatNoRuleMatchesAddsNothing(t *testing.T) {
	given(t).hook(gate("yolo"), fsm.HookPass).then("session_initialized", "hooks_attached", "catalog_changed mode", "mode_changed yolo").
		hook(gate("yolo"), fsm.HookPass).thenNothing()
	given(t).hook(step(fsm.HookEnd, ""), fsm.HookPass).inPhase(fsm.Closed).
		hook(result(), fsm.HookPass).thenNothing().
		hook(step(fsm.HookPrompt, "ask"), fsm.HookPass).inPhase(fsm.Running)
}

func TestAPromptEndsATurnThatWasInterruptedUnseen(t *testing.T) {
	hooked(t, "ask").hook(request(), fsm.HookWait).
		hook(step(fsm.HookPrompt, "ask"), fsm.HookPass).then("permission_resolved p1 cancelled via cancel", "turn_ended", "turn_started").
		hook(collect("p1"), fsm.HookDeny, "the turn ended")
}

func TestADenyRuleDeniesAtTheGateWithItsReason(t *testing.T) {
	hooked(t, "yolo").under(ruled(fsm.VerdictDeny)).hook(gate("yolo"), fsm.HookDeny, "Because.").
		then("permission_requested p1", "permission_resolved p1 denied deny via rule", "tool_call_failed call of make", "permission_released p1 deny")
}

func TestAnAllowAtTheGateAnswersTheAgentsRequestOnce(t *testing.T) {
	s := hooked(t, "ask").under(ruled(fsm.VerdictAsk)).hook(gate("ask"), fsm.HookWait).and(allow("p1"))
	s.hook(collect("p1"), fsm.HookAllow).then("permission_released p1 allow").hook(collect("p1"), fsm.HookAllow).thenNothing()
	s.hook(about(fsm.HookRequest, "ask", "make clean"), fsm.HookWait)
	s.hook(request(), fsm.HookAllow).then("allow_reused")
	s.hook(request(), fsm.HookWait).hook(gate("ask"), fsm.HookWait)
}

func TestOnlyAnAllowOfApproversAnswersARequestThatNeedsThem(t *testing.T) {
	strict := ruled(fsm.VerdictAsk, fsm.Demand{Rule: "named", Approvers: []string{"user:*"}})
	allowedUnder := func(m fsm.Mandate) *story {
		return hooked(t, "ask").under(m).hook(gate("ask"), fsm.HookWait).and(allow("p1")).hook(collect("p1"), fsm.HookAllow).under(strict)
	}
	allowedUnder(strict).hook(request(), fsm.HookAllow)
	allowedUnder(ruled(fsm.VerdictAsk)).hook(request(), fsm.HookWait)
}

func TestAnAllowAtTheGateEndsWithItsCallOrTurn(t *testing.T) {
	for _, end := range []fsm.Hook{result(), step(fsm.HookStop, "ask"), step(fsm.HookPrompt, "ask"), step(fsm.HookStart, ""), step(fsm.HookEnd, "")} {
		hooked(t, "ask").under(ruled(fsm.VerdictAsk)).hook(gate("ask"), fsm.HookWait).and(allow("p1")).hook(collect("p1"), fsm.HookAllow).
			hook(end, fsm.HookPass).hook(request(), fsm.HookWait)
	}
}

func TestAStepThatIsSentAgainOrByATwinRaisesOneRequest(t *testing.T) {
	hooked(t, "ask").under(ruled(fsm.VerdictAsk)).hook(keyed("a", gate("ask")), fsm.HookWait).
		hook(keyed("a", gate("ask")), fsm.HookWait).thenNothing().
		hook(keyed("b", gate("ask")), fsm.HookWait).thenNothing().
		hook(leave("b"), fsm.HookPass).thenNothing()
}

func TestAFreezeStopsCallsPromptsAndAnAllowOnItsWay(t *testing.T) {
	s := hooked(t, "yolo").hook(request(), fsm.HookWait).and(allow("p1")).under(frozen(nil))
	s.hook(collect("p1"), fsm.HookDeny, "An incident.").hook(gate("yolo"), fsm.HookDeny, "An incident.")
	equal(t, "stop", s.decision.Reply.Stop, true)
	question := gate("yolo")
	question.Question = true
	s.hook(question, fsm.HookDeny).hook(step(fsm.HookPrompt, "yolo"), fsm.HookDeny, "An incident.").inPhase(fsm.Idle)
	s.under(fsm.Mandate{Version: 2}).hook(gate("yolo"), fsm.HookPass).hook(request(), fsm.HookWait)
}

func TestACallAfterACancelOrAFreezeIsNotAskedAbout(t *testing.T) {
	hooked(t, "yolo").and(fsm.CancelTurn{}).hook(gate("yolo"), fsm.HookPass).then("turn_ended", "turn_started")
	hooked(t, "yolo").under(frozen(nil)).and(fsm.Enforce{}).under(fsm.Mandate{Version: 2}).hook(gate("yolo"), fsm.HookPass)
	given(t, attached("ask"), fsm.StartTurn{}, fsm.CancelTurn{}).hook(gate("ask"), fsm.HookDeny, "cancelled")
}

func TestNoRuleAnswersAQuestion(t *testing.T) {
	for _, c := range []fsm.Hook{gate("ask"), request()} {
		c.Question = true
		hooked(t, "ask").under(ruled(fsm.VerdictDeny)).hook(c, fsm.HookPass).thenNothing()
	}
}

func TestTheAgentsOwnPromptMayWin(t *testing.T) {
	waiting := func() *story { return hooked(t, "ask").hook(raced(request()), fsm.HookWait) }
	waiting().hook(result(), fsm.HookPass).then("permission_resolved p1 cancelled via hook").hook(collect("p1"), fsm.HookPass)
	waiting().hook(about(fsm.HookResult, "ask", "ls"), fsm.HookPass).thenNothing()

	denied := func() *story { return waiting().and(deny("p1")).hook(collect("p1"), fsm.HookDeny).thenNothing() }
	denied().hook(result(), fsm.HookPass).then("answer_unused")
	denied().hook(step(fsm.HookStop, "ask"), fsm.HookPass).then("permission_released p1 deny", "turn_ended")
	denied().hook(gate("ask"), fsm.HookPass).then("permission_released p1 deny").hook(result(), fsm.HookPass).thenNothing()
}

func TestNoSenderCanEndARequestSoThatTheGateOpens(t *testing.T) {
	const reason = "it was answered at the agent's own prompt"
	left := leave("a")
	left.Reason = reason
	for _, end := range []fsm.Command{fsm.Cancel{Permission: "p1", Reason: reason}, left, result(), step(fsm.HookStop, ""), fsm.Close{}} {
		hooked(t, "ask").under(ruled(fsm.VerdictAsk)).hook(keyed("a", raced(gate("ask"))), fsm.HookWait).and(end).hook(collect("p1"), fsm.HookDeny)
	}
}

func TestAHookThatLeavesHasUsedNoAnswer(t *testing.T) {
	waiting := func() *story { return hooked(t, "ask").hook(keyed("a", request()), fsm.HookWait) }
	waiting().hook(leave("a"), fsm.HookPass).then("permission_resolved p1 cancelled via cancel")
	waiting().and(allow("p1")).hook(leave("a"), fsm.HookPass).then("answer_unused").hook(collect("p1"), fsm.HookDeny, "too late")
	waiting().and(allow("p1")).hook(step(fsm.HookStop, "ask"), fsm.HookPass).then("answer_unused", "turn_ended")
	waiting().and(allow("p1")).hook(collect("p1"), fsm.HookAllow).hook(leave("a"), fsm.HookPass).thenNothing()
}

func TestADenyThatNoHookCollectedIsUnused(t *testing.T) {
	denied := func() *story { return hooked(t, "ask").hook(request(), fsm.HookWait).and(deny("p1")) }
	denied().hook(step(fsm.HookStop, "ask"), fsm.HookPass).then("answer_unused", "turn_ended")
	denied().hook(gate("ask"), fsm.HookPass).thenNothing().hook(collect("p1"), fsm.HookDeny).then("permission_released p1 deny")
}

func TestAHooksReasonsAreRedacted(t *testing.T) {
	hiding := fsm.Mandate{Version: 1, Redact: func(_, text string) string { return strings.ReplaceAll(text, "hunter2", "x") }}
	for _, c := range []fsm.Hook{leave("a"), step(fsm.HookStop, "ask")} {
		c.Reason = "hunter2"
		s := hooked(t, "ask").under(hiding).hook(keyed("a", request()), fsm.HookWait).hook(c, fsm.HookPass)
		equal(t, "stored", strings.Contains(fmt.Sprint(s.decision.Events), c.Reason), false)
	}
}

func TestAHooksRequestExpires(t *testing.T) {
	for expire, want := range map[time.Duration]time.Duration{0: time.Hour, time.Minute: time.Minute, 99 * time.Hour: fsm.MaxHookWait} {
		c := request()
		c.Policy.Expire = &expire
		given(t).hook(c, fsm.HookWait).after(want-1).hook(collect("p1"), fsm.HookWait).after(1).hook(collect("p1"), fsm.HookDeny, "in time")
	}
}

func TestASubagentKeepsItsOwnModeAndOutlivesTheTurn(t *testing.T) {
	c := gate("yolo")
	c.Call.Origin = "explorer"
	s := hooked(t, "ask").and(setMode("ask")).hook(c, fsm.HookWait).then("permission_requested p1")
	s.hook(step(fsm.HookStop, "ask"), fsm.HookPass).then("turn_ended").inPhase(fsm.RequiresAction)
}

func TestAModeThatWasSetIsEnforcedByAskingAboutAllButReads(t *testing.T) {
	s := hooked(t, "yolo").when(setMode("ask")).then("change_requested mode ask")
	read := gate("yolo")
	read.Call.Kind = fsm.KindRead
	s.hook(read, fsm.HookPass).hook(gate("yolo"), fsm.HookWait).and(allow("p1")).hook(collect("p1"), fsm.HookAllow)
	s.hook(gate("plan"), fsm.HookPass).hook(gate("ask"), fsm.HookPass).then("mode_changed ask").due()
	s.hook(step(fsm.HookEnd, ""), fsm.HookPass).hook(step(fsm.HookStart, ""), fsm.HookPass).hook(gate("yolo"), fsm.HookWait)
	s.when(setMode("yolo")).then("change_requested mode yolo", "change_confirmed mode yolo").when(setMode("yolo")).thenNothing()
	s.hook(about(fsm.HookGate, "yolo", "ls"), fsm.HookPass)
}

func TestARememberedAnswerHoldsInAnyModeButOnlyInItsDirectory(t *testing.T) {
	elsewhere := gate("yolo")
	elsewhere.Call.Dir = "/repo/docs"
	s := hooked(t, "ask").and(setMode("ask")).hook(request(), fsm.HookWait).and(remember(allow("p1")))
	s.hook(gate("yolo"), fsm.HookPass).hook(elsewhere, fsm.HookWait)
	equal(t, "dir", s.state.Pending[0].Dir, "/repo/docs")
	equal(t, "description", s.state.Pending[0].Description, `The agent's mode "yolo" is wider than "ask", which the session is held to.`)
	hooked(t, "yolo").and(setMode("ask")).hook(gate("yolo"), fsm.HookWait).and(remember(deny("p1"))).hook(gate("ask"), fsm.HookDeny, "denied before")
}

func TestAboveTheCeilingAPersonAllowsEachCall(t *testing.T) {
	s := hooked(t, "yolo").and(auto()).when(ceiling(fsm.LevelAsk)).then("policy_set", "ceiling_exceeded")
	s.hook(gate("yolo"), fsm.HookWait).and(allow("p1")).hook(collect("p1"), fsm.HookAllow)
	s.hook(gate("ask"), fsm.HookPass).hook(gate("odd"), fsm.HookWait).when(setMode("yolo")).fails(fsm.ErrAboveCeiling)
}

func TestACrashLeavesAHookedAgentNoWider(t *testing.T) {
	crashed := func() *story { return hooked(t, "ask").hook(step(fsm.HookStart, ""), fsm.HookPass) }
	crashed().hook(gate("yolo"), fsm.HookWait).hook(step(fsm.HookStart, ""), fsm.HookPass).hook(gate("yolo"), fsm.HookWait)
	for _, mode := range []string{"ask", "plan"} {
		crashed().hook(gate(mode), fsm.HookPass).due().hook(gate("yolo"), fsm.HookPass)
	}
	hooked(t, "ask").hook(step(fsm.HookEnd, ""), fsm.HookPass).hook(step(fsm.HookStart, ""), fsm.HookPass).hook(gate("yolo"), fsm.HookPass)
}

func TestALinkDoesNotRestoreUpwardsFromWhatHooksSaw(t *testing.T) {
	s := hooked(t, "yolo").and(attached("ask")).due()
	equal(t, "hooks", s.state.Hooks, fsm.Hooks{})
}

func TestALinkTakesOverTheModeThatWasSet(t *testing.T) {
	hooked(t, "ask").and(setMode("ask")).hook(step(fsm.HookReport, "yolo"), fsm.HookPass).then("mode_changed yolo", "change_requested mode ask").
		and(attached("yolo")).due("mode=ask").prompts(fsm.ErrHeld)
}

func TestBesideALinkAHookAddsOnlyTheGate(t *testing.T) {
	s := given(t, attached("ask"), fsm.StartTurn{})
	for _, c := range []fsm.Hook{step(fsm.HookStart, "yolo"), step(fsm.HookPrompt, "yolo"), gate("yolo"), request(), result(), step(fsm.HookStop, ""), step(fsm.HookEnd, "")} {
		s.hook(c, fsm.HookPass).thenNothing()
	}
	s.under(ruled(fsm.VerdictDeny)).hook(gate("yolo"), fsm.HookDeny, "Because.")
	s.and(fsm.Detach{Epoch: 1}).hook(step(fsm.HookEnd, ""), fsm.HookPass).thenNothing().hook(step(fsm.HookStart, ""), fsm.HookPass).thenNothing()
}

func TestALinkAndAHookAskAboutACallOnce(t *testing.T) {
	same := shell()
	same.ToolCall = gate("").Call.ToolCall
	linked := func() *story { return given(t, attached("ask"), fsm.StartTurn{}).under(ruled(fsm.VerdictAsk)) }
	allowed := func() *story {
		return linked().hook(gate("ask"), fsm.HookWait).and(allow("p1")).hook(collect("p1"), fsm.HookAllow)
	}
	allowed().when(shell()).then("permission_requested p2")
	allowed().when(same).then("permission_requested p2", "allow_reused", "permission_resolved p2 allowed once via hook").when(same).then("permission_requested p3")
	equal(t, "under a deny rule", allowed().under(ruled(fsm.VerdictDeny)).outcome(same), fsm.Denied)

	linked().hook(gate("ask"), fsm.HookWait).when(same).then("permission_requested p2", "permission_resolved p1 cancelled via hook").hook(collect("p1"), fsm.HookPass)
	linked().and(same).hook(gate("ask"), fsm.HookPass).thenNothing().and(allow("p1")).hook(gate("ask"), fsm.HookPass).thenNothing()
	linked().and(same, deny("p1")).hook(gate("ask"), fsm.HookDeny).thenNothing()
}

func TestALinkThatTheAgentHoldsTakesNothingOverFromItsHook(t *testing.T) {
	link, same := attached("ask"), shell()
	link.Remote, same.ToolCall = true, gate("").Call.ToolCall
	given(t, link).under(ruled(fsm.VerdictAsk)).and(same).hook(gate("ask"), fsm.HookWait).when(same).then("permission_requested p3")
}

func TestAConfinedHookKeepsToItsOwnSession(t *testing.T) {
	first := step(fsm.HookPrompt, "ask")
	first.Labels, first.Policy = teamRed, ceiling(fsm.LevelAsk)
	s := given(t).sent(confinedAs("laptop")).hook(first, fsm.HookPass)
	for _, c := range []fsm.Command{keyed("k", gate("ask")), step(fsm.HookEnd, ""), collect("p1"), leave("k"), fsm.Close{}, attached("ask"), shell()} {
		s.sent(confinedAs("other")).when(c).fails(fsm.ErrConfined)
	}
	first.Step, first.Labels, first.Policy = fsm.HookReport, map[string]string{"team": "blue"}, ceiling(fsm.LevelUnknown)
	s.sent(confinedAs("laptop")).hook(first, fsm.HookPass).thenNothing()
	hooked(t, "ask").sent(confinedAs("laptop")).when(step(fsm.HookEnd, "")).fails(fsm.ErrConfined)

	s = given(t, attached("ask")).sent(confinedAs("laptop")).hook(gate("ask"), fsm.HookPass)
	s.under(ruled(fsm.VerdictAsk)).sent(confinedAs("laptop")).hook(gate("ask"), fsm.HookDeny, "Because.").thenNothing()
	s.and(fsm.Detach{Epoch: 1}).sent(confinedAs("laptop")).when(keyed("k", gate("ask"))).fails(fsm.ErrConfined)
}

func TestOnlyCallsThatNobodyWasAskedAboutAreRecorded(t *testing.T) {
	s := hooked(t, "ask").under(fsm.Mandate{Version: 1, PolicyVersion: 1, RecordCalls: true}).hook(result(), fsm.HookPass).then("call_recorded")
	s.hook(request(), fsm.HookWait).and(allow("p1")).hook(collect("p1"), fsm.HookAllow).hook(result(), fsm.HookPass).then("call_ended")
}

func TestAMalformedHookIsRefused(t *testing.T) {
	given(t).when(fsm.Hook{Step: "jump"}).fails(fsm.ErrInvalid, "jump").when(gate("ask")).fails(fsm.ErrInvalid, "key").
		when(collect("p1")).fails(fsm.ErrNoSession).when(leave("a")).fails(fsm.ErrNoSession).
		sent(withKey("k")).when(step(fsm.HookStart, "")).fails(fsm.ErrInvalid)
}
