package fsm_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

// thinking is an agent's whole list of options, with a thought level and a tone.
func thinking(mode, model, thought, tone string) fsm.Report {
	return fsm.Report{
		Complete: true, Mode: mode, Model: model, Thought: new(fsm.NamedThought(thought)),
		Options: []fsm.OptionValue{{Setting: "tone", Value: tone}},
		Catalogs: []fsm.Catalog{
			modeCatalog, {Setting: "tone", OptionID: "tone"},
			{Setting: fsm.SettingThought, OptionID: "effort", Choices: []fsm.Choice{{ID: "low"}, {ID: "high"}}},
		},
	}
}

func TestWithoutALinkARequestTakesEffectAtOnce(t *testing.T) {
	given(t, unlinked("ask")).
		when(setMode("plan")).then("mode_changed plan").
		when(setMode("plan")).thenNothing().
		when(fsm.Set{Setting: "model", Value: "any"}).then("model_changed any")
}

func TestARequestIsCheckedAgainstTheCatalog(t *testing.T) {
	given(t, loaded(thinking("ask", "small", "low", "dry"))).
		when(setMode("plann")).fails(fsm.ErrNotOffered, `"plann"`, "choose one of plan, ask").
		when(fsm.Set{Setting: "colour", Value: "red"}).fails(fsm.ErrNotOffered, "tone").
		when(fsm.Set{Setting: "effort", Value: "high"}).then("change_requested thought high")
}

func TestAThoughtLevelIsANameOrABudget(t *testing.T) {
	for value, want := range map[string]fsm.Thought{
		"high": {Enabled: true, Value: "high"}, "2048": {Enabled: true, BudgetTokens: 2048},
		"on": {Enabled: true}, "off": {}, "0": {}, "none": {Value: "none"},
	} {
		equal(t, value, given(t, unlinked("ask"), fsm.Set{Setting: "thought", Value: value}).state.Thought, want)
	}
}

func TestWithALinkARequestIsWantedUntilConfirmed(t *testing.T) {
	s := given(t, attached("ask")).when(setMode("plan")).then("change_requested mode plan").due("mode=plan").prompts(nil)
	equal(t, "mode", s.state.Mode, "ask")
	s.when(setMode("plan")).thenNothing().agentSays("mode", fsm.Report{Mode: "plan"}).then("mode_changed plan").due()
}

func TestARequestStaysWantedWhileDetached(t *testing.T) {
	given(t, attached("ask"), fsm.Detach{Epoch: 1}).when(setMode("plan")).then("change_requested mode plan").
		and(attached("ask")).due("mode=plan").prompts(fsm.ErrHeld)
}

func TestARefusalOrAnotherValueDropsTheWish(t *testing.T) {
	given(t, attached("ask"), setMode("plan")).agentRefuses("mode").then("change_failed mode plan").due()
	given(t, attached("ask"), setMode("plan")).agentSays("mode", fsm.Report{Mode: "ask"}).then("change_failed mode plan")
	s := given(t, attached("ask"), setMode("plan")).agentSays("mode", fsm.Report{Mode: "edit"}).
		then("mode_changed edit", "change_failed mode plan")
	equal(t, "failure", s.state.Setting("mode").Failure, `the agent settled on "edit"`)
}

func TestAResultSettlesOnlyItsOwnWish(t *testing.T) {
	s := given(t, attached("ask"), setMode("edit"))
	first := s.state.Setting("mode").Wish.ID
	s.and(setMode("ask")).
		when(fsm.SetResult{Setting: "mode", Wish: first, Refusal: "no"}).thenNothing().
		when(fsm.SetResult{Setting: "mode", Wish: first, Report: fsm.Report{Mode: "edit"}}).then("mode_changed edit").due("mode=ask")
}

func TestAnEditorsSetReplacesTheWishAndIsNotSentAgain(t *testing.T) {
	given(t, attached("ask"), setMode("plan")).
		when(fsm.RelaySet{Setting: "mode", Value: "unlisted", Wish: "e1"}).then("change_requested mode unlisted").due().
		agentRefuses("mode").then("change_failed mode unlisted")
}

func TestAReportIsNeverRefused(t *testing.T) {
	given(t, attached("ask")).when(fsm.Report{Mode: "unlisted"}).then("mode_changed unlisted")
}

func TestTwoSignalsOfOneChangeMakeOneEvent(t *testing.T) {
	s := given(t, attached("ask"), setMode("plan"))
	result := fsm.SetResult{Setting: "mode", Wish: s.state.Setting("mode").Wish.ID, Report: fsm.Report{Mode: "plan"}}
	s.when(result.Report).then("mode_changed plan").when(result).thenNothing()
}

func TestAReportOfTheCurrentValueTouchesNoWish(t *testing.T) {
	given(t, attached("ask"), setMode("plan")).when(fsm.Report{Mode: "ask"}).thenNothing().due("mode=plan").
		and(setMode("ask")).when(fsm.Report{Mode: "ask"}).thenNothing().due("mode=ask")
}

func TestAVanishedOptionLosesItsValueAndWish(t *testing.T) {
	without := thinking("ask", "large", "", "dry")
	without.Catalogs, without.Thought = without.Catalogs[:2], nil
	s := given(t, loaded(thinking("ask", "small", "low", "dry")), fsm.Set{Setting: "thought", Value: "high"}).
		when(without).then("catalog_changed thought", "thought_level_changed", "model_changed large", "change_failed thought high").
		when(fsm.Set{Setting: "thought", Value: "low"}).fails(fsm.ErrNotOffered)
	equal(t, "thought", s.state.Thought, fsm.Thought{})
	s.and(thinking("ask", "small", "low", "dry")).when(fsm.Set{Setting: "thought", Value: "high"}).then("change_requested thought high")
}

func TestEnteringFullAccessIsRecorded(t *testing.T) {
	given(t, unlinked("ask")).when(setMode("code")).then("mode_changed code", "full_access_entered").
		when(fsm.Report{FullAccess: true}).thenNothing().when(setMode("yolo")).then("mode_changed yolo").
		when(fsm.Report{FullAccess: true}).then("mode_changed code", "full_access_entered")
	given(t, fsm.Open{}).when(fsm.Report{FullAccess: true}).then("mode_changed full-access", "full_access_entered")
}

func TestNarrowingCancelsTheTurnOfAnAgentThatAppliesModesLate(t *testing.T) {
	late := attached("edit")
	late.ModeFromNextTurn = true
	given(t, late, fsm.StartTurn{}).when(setMode("plan")).then("change_requested mode plan", "turn_cancelled")
	given(t, late, fsm.StartTurn{}).when(setMode("code")).then("change_requested mode code")
}

func TestAHugeCatalogIsCutAndItsReportKept(t *testing.T) {
	catalog := func(choices int) fsm.Report {
		c := fsm.Catalog{Setting: "model"}
		for i := range choices {
			c.Choices = append(c.Choices, fsm.Choice{ID: strconv.Itoa(i), Description: strings.Repeat("d", 500)})
		}
		return fsm.Report{Catalogs: []fsm.Catalog{c}, Mode: "plan"}
	}
	s := given(t, unlinked("ask")).when(catalog(1000)).then("catalog_changed model", "mode_changed plan")
	equal(t, "last choice", s.state.Setting("model").Catalog.Choices[999], fsm.Choice{ID: "999"})
	equal(t, "choices", len(s.and(catalog(10_000)).state.Setting("model").Catalog.Choices), 0)
}
