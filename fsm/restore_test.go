package fsm_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func detached(epoch uint64) fsm.Detach { return fsm.Detach{Epoch: epoch} }

func savedPick(setting, value string) fsm.RelaySet {
	return fsm.RelaySet{Setting: setting, Value: value, Wish: "e1", Saved: true}
}

// approving is an agent in mode ask, with an option that approves everything.
func approving(value string) fsm.Attach {
	attach := attached("ask")
	attach.Report.Options = []fsm.OptionValue{{Setting: "all", Value: value}}
	attach.Report.Catalogs = append(attach.Report.Catalogs, fsm.Catalog{
		Setting: "all", OptionID: "all", Permissions: true, Choices: []fsm.Choice{{ID: "off"}, {ID: "edits", Level: fsm.LevelAutoEdit}, {ID: "on"}},
	})
	return attach
}

func option(name, value string) fsm.Report {
	return fsm.Report{Options: []fsm.OptionValue{{Setting: name, Value: value}}}
}

func TestASavedPickThatIsWiderThanTheLogIsDeclined(t *testing.T) {
	again := savedPick("mode", "code")
	again.Saved = false
	given(t, attached("ask"), attached("code")).
		when(savedPick("mode", "code")).then("change_declined mode code").due("mode=ask").
		when(savedPick("mode", "odd")).then("change_declined mode odd").
		when(again).then("change_requested mode code")
	given(t, attached("ask"), attached("ask")).when(savedPick("mode", "edit")).then("change_declined mode edit")
	given(t, attached("code"), setMode("ask"), attached("code")).when(savedPick("mode", "code")).then("change_declined mode code")
	given(t, approving("off"), approving("off")).when(savedPick("all", "on")).then("change_declined all on")
}

func TestAnyOtherSavedPickIsPassedOn(t *testing.T) {
	given(t, attached("ask"), attached("code")).when(savedPick("mode", "plan")).then("change_requested mode plan")
	given(t, attached("ask"), attached("ask")).when(savedPick("model", "large")).then("change_requested model large")
	given(t, attached("code"), attached("ask")).when(savedPick("mode", "code")).then("change_requested mode code")
	given(t, attached("ask")).when(savedPick("mode", "code")).then("change_requested mode code") // The log held nothing.
}

func TestOnlyALinkThatEndedByItsOwnDetachIsRestoredUpwards(t *testing.T) {
	follows := attached("ask")
	follows.Follows = 1
	given(t, attached("code"), detached(1), attached("ask")).due("mode=code")
	given(t, attached("code"), fsm.Close{}, attached("ask")).due("mode=code")
	given(t, attached("code"), follows).due("mode=code")
	for name, end := range map[string]func(*story) *story{
		"killed":     func(s *story) *story { return s },
		"lapsed":     func(s *story) *story { return s.sent(inEpoch(0)).and(fsm.Detach{Epoch: 1, Sender: "sweeper"}) },
		"unrecorded": func(s *story) *story { return s.and(fsm.Detach{Epoch: 1, Unrecorded: true}) },
		"closed":     func(s *story) *story { return s.sent(inEpoch(0)).and(fsm.Close{}) },
	} {
		t.Run(name, func(t *testing.T) {
			end(given(t, attached("code"))).when(attached("ask")).
				then("agent_attached", "mode_changed ask", "change_declined mode code").prompts(nil)
			end(given(t, attached("ask"))).and(attached("code")).due("mode=ask")
		})
	}
}

func TestAfterLostFactsOnlyARequestedModeIsStillWanted(t *testing.T) {
	given(t, attached("ask"), setMode("code"), attached("ask")).due("mode=code")
	given(t, attached("ask"), setMode("code"), attached("plan")).due().prompts(nil)
	given(t, attached("ask"), fsm.Detach{Epoch: 1, Unrecorded: true}, setMode("code"), attached("plan")).due("mode=code")
	given(t, attached("ask"), fsm.RelaySet{Setting: "mode", Value: "code", Wish: "n1", Unanswered: true}, attached("ask")).due()
	given(t, attached("ask"), fsm.RelaySet{Setting: "mode", Value: "code", Wish: "e1"}, attached("ask")).due().prompts(nil)
	given(t, attached("code"), detached(1), attached("ask"), attached("ask")).due().prompts(nil)
}

func TestAfterLostFactsModesThatCannotBeComparedBlock(t *testing.T) {
	given(t, attached("edit"), attached("odd")).due().when(fsm.CheckPrompt{}).fails(fsm.ErrBlocked, "narrower is unknown").
		and(detached(2), attached("odd")).due().prompts(fsm.ErrBlocked).
		and(detached(3), attached("ask")).due("mode=ask").agentSays("mode", fsm.Report{Mode: "ask"}).prompts(nil)
	given(t, attached("odd"), attached("edit")).due().prompts(fsm.ErrBlocked)
	given(t, attached("odd"), attached("yolo")).due("mode=odd")
	given(t, attached("odd"), attached("plan")).due().prompts(nil)
}

func TestAfterLostFactsAnAgentThatSaysNoModeIsMadeToAsk(t *testing.T) {
	given(t, attached("code")).when(attached("")).then("agent_attached", "change_declined mode code", "change_requested mode ask")
	given(t, attached("plan"), attached("")).due("mode=plan")
	given(t, attached("code"), detached(1), attached("")).due("mode=code")
}

func TestWithNoModeThatAsksItIsBlockedUntilItSays(t *testing.T) {
	blocked := func() *story {
		s := given(t, loaded(fsm.Report{Mode: "yolo"}), auto(), loaded(fsm.Report{})).due().prompts(fsm.ErrBlocked)
		equal(t, "outcome", s.outcome(shell()), fsm.Pending)
		return s
	}
	blocked().and(fsm.Report{Mode: "plan"}).due("mode=plan").agentSays("mode", fsm.Report{Mode: "plan"}).prompts(nil)
	blocked().and(fsm.Report{Mode: "yolo"}).due("mode=yolo")
}

func TestTheCeilingNeverReturnsToAModeThatOnlyACrashChose(t *testing.T) {
	given(t, attached("odd"), detached(1), attached("edit")).agentSays("mode", fsm.Report{Mode: "odd"}).
		and(ceiling(fsm.LevelAutoEdit)).due().prompts(fsm.ErrBlocked)
}

func TestAnOptionThatVanishesComesBackNoWider(t *testing.T) {
	without := attached("ask")
	without.Report.Complete = true
	given(t, approving("off"), without).prompts(nil).and(approving("on").Report).due("all=off").prompts(fsm.ErrHeld)
	given(t, approving("off"), without, detached(2), approving("on")).due("all=off")
	given(t, approving("on"), without, approving("off").Report).due().and(detached(2), approving("off")).due().prompts(nil)
}

func TestAModeThatTheCeilingKeepsFromBeingRestoredStillBounds(t *testing.T) {
	back := attached("edit")
	back.Policy = ceiling(fsm.LevelDefault)
	given(t, attached("odd"), detached(1), back).due().prompts(fsm.ErrBlocked)
	back.Report.Mode = "yolo"
	given(t, attached("code"), detached(1), back).due("mode=edit").agentRefuses("mode").
		and(ceiling(fsm.LevelUnknown)).prompts(fsm.ErrBlocked)
}

func TestAnOptionThatHoldsPermissionsIsRestoredOrBlocks(t *testing.T) {
	given(t, approving("off"), approving("on")).due("all=off").prompts(fsm.ErrHeld).
		agentRefuses("all").then("change_failed all off", "prompts_blocked").
		when(fsm.CheckPrompt{}).fails(fsm.ErrBlocked, `all "off" could not be restored`, "a value for all").
		and(setMode("plan")).agentSays("mode", fsm.Report{Mode: "plan"}).prompts(fsm.ErrBlocked).
		and(fsm.Set{Setting: "all", Value: "on"}).agentSays("all", option("all", "on")).prompts(nil)
	given(t, approving("on"), approving("off")).due().prompts(nil)
	given(t, approving("on"), detached(1), approving("off")).due("all=on").agentRefuses("all").prompts(nil)
}

func TestABlockEndsWithItsOption(t *testing.T) {
	given(t, approving("off"), approving("on")).agentRefuses("all").and(fsm.Report{Complete: true}).prompts(nil)
}

func TestAnOptionThatHoldsPermissionsObeysTheCeiling(t *testing.T) {
	given(t, approving("off"), ceiling(fsm.LevelAutoEdit), fsm.StartTurn{}).
		when(fsm.Set{Setting: "all", Value: "on"}).fails(fsm.ErrAboveCeiling, "profile").
		when(fsm.RelaySet{Setting: "all", Value: "on", Level: fsm.LevelPlan, Wish: "e1"}).fails(fsm.ErrAboveCeiling).
		when(option("all", "edits")).then("option_changed all edits").
		when(option("all", "on")).then("option_changed all on", "ceiling_exceeded", "change_requested all edits", "turn_cancelled").
		and(fsm.EndTurn{}, shell()).prompts(fsm.ErrHeld).when(allow("p1")).fails(fsm.ErrAboveCeiling)
}

// served is an agent whose provider decides its models.
func served(provider, model string) fsm.Report {
	report := option("provider", provider)
	report.Model, report.Catalogs = model, []fsm.Catalog{
		{Setting: "model", Choices: []fsm.Choice{{ID: provider + "-a"}, {ID: provider + "-b"}}},
		{Setting: "provider", Choices: []fsm.Choice{{ID: "near"}, {ID: "far"}}},
	}
	return report
}

func TestAModelIsRestoredAfterWhatItsCatalogDependsOn(t *testing.T) {
	given(t, loaded(served("near", "near-b")), loaded(served("far", "far-a"))).
		due("provider=near").agentSays("provider", served("near", "near-a")).
		due("model=near-b").agentSays("model", served("near", "near-b")).prompts(nil)
}

func TestTheAgentJudgesAValueThatItOnceConfirmed(t *testing.T) {
	given(t, loaded(served("near", "private")), loaded(served("near", "near-a"))).due("model=private")
	given(t, attached("hidden"), detached(1), attached("ask")).due("mode=hidden")
}

func TestAValueIsNotRestoredToAnotherOption(t *testing.T) {
	named := func(id, model string) fsm.Attach {
		return loaded(fsm.Report{Model: model, Catalogs: []fsm.Catalog{{Setting: "model", OptionID: id}}})
	}
	given(t, named("provider", "cloud"), named("model", "large")).due()
	given(t, named("provider", "cloud"), named("provider", "local"), named("model", "large")).due().prompts(nil)
}

func child(t *testing.T, parent *story, mode string, subagent bool) *story {
	attach := attached(mode)
	attach.How, attach.Parent, attach.Subagent = fsm.OpenedNew, "parent", subagent
	return given(t).sent(func(env *fsm.Env) { env.Parent = &parent.state }).and(attach)
}

func TestAForkStartsWithItsParentsPermissionsAndPolicy(t *testing.T) {
	parent := given(t, approving("off"), ceiling(fsm.LevelBypass), fsm.Label{Labels: map[string]string{"team": "red"}})
	fork := child(t, parent, "code", false).due("all=off").agentSays("all", option("all", "off")).
		due("mode=ask").prompts(fsm.ErrHeld).when(savedPick("mode", "edit")).then("change_declined mode edit").
		agentRefuses("mode").prompts(fsm.ErrBlocked)
	equal(t, "policy", fork.state.Policy, parent.state.Policy)
	equal(t, "label", fork.state.Labels["team"], "red")
	child(t, given(t, attached("code")), "ask", false).due("mode=code")
	child(t, given(t, attached("code"), fsm.Detach{Epoch: 1, Unrecorded: true}), "ask", false).due()
	child(t, given(t), "code", false).due().prompts(nil)
}

func TestASubagentIsInItsParentsModeUnlessItSaysOtherwise(t *testing.T) {
	parent := given(t, attached("edit"), ceiling(fsm.LevelAutoEdit))
	child(t, parent, "", true).due().and(fsm.StartTurn{}, shell()).when(allow("p1")).then("permission_resolved p1 allowed once via answer")
	child(t, parent, "plan", true).due()
	child(t, given(t, attached("ask")), "code", true).due("mode=ask")
	equal(t, "on its way down", child(t, parent.and(setMode("ask")), "", true).state.Mode, "ask")
}

func TestASubagentFollowsWhatIsStricterOfItsParent(t *testing.T) {
	parent := given(t, attached("yolo"), shell(), remember(deny("p1")), auto())
	for _, subagent := range []bool{false, true} {
		equal(t, "a remembered deny", child(t, parent, "yolo", subagent).outcome(shell()), fsm.Denied)
	}
	sub := child(t, parent, "", true).and(ceiling(fsm.LevelYolo))
	parent.and(fsm.SetPolicy{Auto: new(false)}, fsm.Report{Mode: "ask"})
	sub.sent(func(env *fsm.Env) { env.Parent = &parent.state }).
		when(fsm.Inherit{Parent: "parent", Permissions: true}).then("policy_set", "mode_changed ask")
	equal(t, "policy", sub.state.Policy, fsm.Policy{Ceiling: fsm.LevelYolo})
}

func TestAnOverlongNameVoidsNothingElse(t *testing.T) {
	long := strings.Repeat("x", fsm.MaxNameBytes+1)
	s := given(t, attached("code"), fsm.Report{
		Mode: "plan", Model: long, Thought: new(fsm.NamedThought(long)),
		Options: []fsm.OptionValue{{Setting: long, Value: "a"}}, Catalogs: []fsm.Catalog{{Setting: "tone", OptionID: long}},
	})
	equal(t, "mode", s.state.Mode, "plan")
	equal(t, "a long mode is above the ceiling", s.and(ceiling(fsm.LevelYolo), fsm.Report{Mode: long}).state.AboveCeiling(), true)
	s.when(fsm.RelaySet{Setting: "mode", Value: long, Wish: "e1"}).fails(fsm.ErrAboveCeiling)
}

func TestARepeatedOptionPassesOnlyIfItIsNarrower(t *testing.T) {
	repeated := func(mode string, level fsm.Level) fsm.RelaySet {
		pick := savedPick("mode", mode)
		pick.Level, pick.Repeated = level, true
		return pick
	}
	given(t, attached("ask"), attached("ask")).
		when(repeated("other", fsm.LevelAsk)).then("change_declined mode other").
		when(repeated("ask", fsm.LevelAsk)).thenNothing().
		when(repeated("plan", fsm.LevelPlan)).due()
}

func TestASetNamesALevelOnlyIfTheCatalogSaysSo(t *testing.T) {
	byLevel := fsm.Report{Catalogs: []fsm.Catalog{{Setting: fsm.SettingMode, Choices: modes, ByLevel: true}}}
	given(t, attached("ask")).
		when(setMode("auto-edit")).fails(fsm.ErrNotOffered).
		and(byLevel).
		when(setMode("auto")).fails(fsm.ErrNotOffered).
		when(setMode("auto-edit")).due("mode=edit")
}

func TestNoCallPassesTheGateInACancelledTurn(t *testing.T) {
	given(t, attached("code"), fsm.StartTurn{}).
		when(fsm.CheckCall{Call: shell()}).thenNothing().
		and(fsm.CancelTurn{}).
		when(fsm.CheckCall{Call: shell()}).fails(fsm.ErrMustAsk)
}
