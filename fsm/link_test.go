package fsm_test

import (
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestAnAttachWinsAndAbandonsOlderRequests(t *testing.T) {
	s := given(t, attached("ask"), fsm.StartTurn{}, shell()).
		when(attached("ask")).then("permission_resolved p1 abandoned via detach", "agent_attached").inPhase(fsm.Idle)
	equal(t, "epoch", s.state.Link.Epoch, 2)
	s.sent(inEpoch(1)).when(shell()).fails(fsm.ErrFenced).when(fsm.Detach{Epoch: 1}).thenNothing()
}

func TestADetachAbandonsRequests(t *testing.T) {
	given(t, attached("ask"), fsm.StartTurn{}, shell()).
		when(fsm.Detach{Epoch: 1}).then("permission_resolved p1 abandoned via detach", "agent_detached").inPhase(fsm.Detached).
		prompts(fsm.ErrPhase).sent(inEpoch(1)).when(fsm.Report{Mode: "yolo"}).fails(fsm.ErrFenced)
}

func TestOnlyTheOwnerSpeaksForALiveAgent(t *testing.T) {
	s := given(t, attached("ask"))
	for _, command := range []fsm.Command{
		fsm.Report{Mode: "plan"}, fsm.SetResult{}, fsm.StartTurn{}, fsm.EndTurn{}, fsm.Open{}, fsm.Release{}, fsm.RelaySet{},
	} {
		s.sent(inEpoch(0)).when(command).fails(fsm.ErrFenced)
	}
}

func TestAPausedOwnerResumesUnlessAnotherAttached(t *testing.T) {
	resume := attached("ask")
	resume.Resume = 1
	given(t, attached("ask"), fsm.Detach{Epoch: 1}).when(resume).then("agent_attached").prompts(nil)
	given(t, attached("ask"), attached("ask"), fsm.Detach{Epoch: 2}).when(resume).fails(fsm.ErrFenced)

	first := attached("ask")
	first.ID, resume.ID = "same", "same"
	given(t, first, fsm.Detach{Epoch: 1}, resume, fsm.Detach{Epoch: 2}).when(resume).then("agent_attached")
}

func TestOnlyTheCurrentOwnerReleasesAnAllow(t *testing.T) {
	release := fsm.Release{Permission: "p1", Option: "once"}
	given(t, attached("ask"), shell()).when(release).fails(fsm.ErrNoPermission).
		and(allow("p1")).when(release).then("permission_released p1 once").when(release).thenNothing()
	given(t, attached("ask"), shell(), allow("p1"), attached("ask")).
		sent(inEpoch(1)).when(release).fails(fsm.ErrFenced).when(release).fails(fsm.ErrNoPermission)
	given(t, attached("ask"), shell(), allow("p1"), fsm.Close{}).sent(inEpoch(1)).when(release).fails(fsm.ErrPhase).
		sent(inEpoch(1)).when(fsm.Release{Permission: "p1"}).then("permission_released p1")
}

func TestANewSessionUnderAnOldIDInheritsOnlyPolicy(t *testing.T) {
	fresh := attached("edit")
	fresh.How = fsm.OpenedNew
	s := given(t, attached("ask"), ceiling(fsm.LevelBypass), shell(), remember(allow("p1")), setMode("plan"), tool(fsm.KindFetch)).
		when(fresh).
		then("permission_resolved p2 abandoned via detach", "agent_attached", "session_reset",
			"catalog_changed mode", "model_changed small", "mode_changed edit").
		due().prompts(nil)
	equal(t, "outcome", s.outcome(shell()), fsm.Pending)
	equal(t, "ceiling", s.state.Policy.Ceiling, fsm.LevelBypass)
}

func TestALoadRecordsTheFactsAndWishesTheEarlierValuesBack(t *testing.T) {
	given(t, loaded(thinking("plan", "large", "high", "dry"))).
		when(loaded(thinking("edit", "small", "low", "warm"))).
		then("agent_attached", "model_changed small", "thought_level_changed low", "option_changed tone warm", "mode_changed edit",
			"change_requested model large", "change_requested thought high", "change_requested tone dry", "change_requested mode plan").
		due("model=large").prompts(fsm.ErrHeld).agentSays("model", fsm.Report{Model: "large"}).
		due("thought=high").agentSays("thought", fsm.Report{Thought: new(fsm.NamedThought("high"))}).
		due("tone=dry").agentRefuses("tone").
		due("mode=plan").when(fsm.StartTurn{}).fails(fsm.ErrHeld).agentSays("mode", fsm.Report{Mode: "plan"}).
		due().when(fsm.StartTurn{}).then("turn_started")
}

func TestALoadInTheSameStateHoldsNothing(t *testing.T) {
	given(t, attached("ask")).when(attached("ask")).then("agent_attached").prompts(nil)
}

func TestASecondCrashLosesNothing(t *testing.T) {
	given(t, attached("plan"), attached("edit"), attached("edit")).due("mode=plan").prompts(fsm.ErrHeld)
	given(t, attached("plan"), setMode("ask"), attached("edit"), attached("yolo")).due("mode=ask")
}

func TestTheAgentsOwnChangeBecomesTheValueToRestore(t *testing.T) {
	given(t, attached("plan"), fsm.Report{Mode: "edit"}, detached(1), attached("ask")).due("mode=edit")
}

func TestAChangeDuringARestoreIsWishedBack(t *testing.T) {
	given(t, attached("plan"), fsm.Report{Model: "large"}, attached("plan")).
		agentSays("model", fsm.Report{Model: "large", Mode: "edit"}).
		then("model_changed large", "mode_changed edit", "change_requested mode plan").prompts(fsm.ErrHeld)
}

func TestAnInferredModeDoesNotHideAChangeDuringARestore(t *testing.T) {
	given(t, attached("plan"), fsm.Report{Model: "large"}, attached("plan"), inferred("edit")).
		agentSays("model", fsm.Report{Model: "large", Mode: "edit"}).due("mode=plan").prompts(fsm.ErrHeld)
}

func TestAWishDoesNotHideAChangeDuringARestore(t *testing.T) {
	given(t, attached("plan"), fsm.Report{Model: "large"}, attached("plan"), setMode("ask")).
		agentSays("model", fsm.Report{Model: "large", Mode: "edit"}).due("mode=ask").prompts(fsm.ErrHeld).
		agentRefuses("mode").prompts(fsm.ErrBlocked)
}

func TestAFailedRestoreOfAWiderModeBlocksUntilAModeIsConfirmed(t *testing.T) {
	given(t, attached("plan"), attached("edit")).
		agentRefuses("mode").then("change_failed mode plan", "prompts_blocked").
		when(fsm.StartTurn{}).fails(fsm.ErrBlocked, `"plan" could not be restored`).
		and(fsm.Report{Mode: "ask"}).prompts(fsm.ErrBlocked).
		and(attached("ask")).due().prompts(fsm.ErrBlocked).
		when(setMode("ask")).then("change_requested mode ask").prompts(fsm.ErrHeld).
		agentSays("mode", fsm.Report{Mode: "ask"}).then("change_confirmed mode ask").prompts(nil)
}

func TestAFailedRestoreBlocksOnlyAWiderOrUnknownMode(t *testing.T) {
	given(t, attached("edit"), detached(1), attached("ask")).agentRefuses("mode").then("change_failed mode edit").prompts(nil)
	given(t, attached("edit"), detached(1), attached("odd")).agentRefuses("mode").prompts(fsm.ErrBlocked)
	given(t, attached("edit"), attached("")).agentRefuses("mode").prompts(fsm.ErrBlocked)
}

func TestARestoreIsCheckedAgainstTheNewestCatalog(t *testing.T) {
	given(t, attached("plan")).
		when(loaded(fsm.Report{Catalogs: []fsm.Catalog{{Setting: "mode", Choices: modes[1:]}}, Mode: "edit", Model: "small"})).
		then("agent_attached", "catalog_changed mode", "mode_changed edit", "change_requested mode plan", "change_failed mode plan", "prompts_blocked")
}

func TestRestoreUsesTheNarrowerOfTheInferredAndConfirmedModes(t *testing.T) {
	given(t, attached("ask"), inferred("yolo"), attached("edit")).due("mode=ask")
	given(t, attached("edit"), inferred("plan"), attached("edit")).due("mode=plan")
}

func TestAnInferredModeIsBelievedOnlyAsTheNarrowResultOfAnAllowedSwitch(t *testing.T) {
	given(t, attached("plan")).when(inferred("unlisted")).thenNothing().when(inferred("ask")).then("mode_changed ask inferred")
	given(t, attached("plan"), exitPlan, allow("p1")).when(inferred("ask")).then("mode_changed ask")
	given(t, attached("plan"), exitPlan, deny("p1")).when(inferred("ask")).then("mode_changed ask inferred")
	given(t, attached("plan"), exitPlan, allow("p1")).
		when(inferred("edit")).then("mode_changed edit inferred").when(inferred("ask")).then("mode_changed ask inferred")
}

func TestAModeKeepsItsLevelWhenItLeavesTheCatalog(t *testing.T) {
	s := given(t, attached("code"), setMode("ask"), fsm.Report{Catalogs: []fsm.Catalog{{Setting: "mode", Choices: modes[2:]}}, Mode: "ask"})
	equal(t, "level", s.state.Level, fsm.LevelAsk)
}
