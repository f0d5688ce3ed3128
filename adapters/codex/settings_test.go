package codex_test

import (
	"errors"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestEachModeHasItsLevel(t *testing.T) {
	for fields, want := range map[string]fsm.Mode{
		launched("never/read-only"):                            {ID: "never/read-only", Level: fsm.LevelPlan},
		launched("untrusted/danger-full-access"):               {ID: "untrusted/danger-full-access", Level: fsm.LevelAsk},
		launched("never/workspace-write"):                      {ID: "never/workspace-write", Level: fsm.LevelDefault},
		launched(asking) + `,"approvalsReviewer":"some_model"`: {ID: asking + "/auto_review", Level: fsm.LevelAuto},
		`"permissions":":danger-full-access"`:                  {ID: "on-request/danger-full-access", Level: fsm.LevelBypass},
		launched(open):                                         {ID: open, Level: fsm.LevelYolo},
		`"sandboxPolicy":{"type":"externalSandbox"}`:           {ID: "on-request/externalSandbox"},
	} {
		inWorld(t, func(w *world) {
			state := w.proxy(setup{}).opens("thread/start", fields).state("t1")
			testkit.Same(w, fsm.Mode{ID: state.Mode, Level: state.Level}, want)
		})
	}
}

func TestRemoteChangesReachAClientWithoutTheExperimentalAPI(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		testkit.Same(w, r.program.initialize.Get("capabilities.experimentalApi").Bool(), true)
		w.set("mode", "ask")
		w.set("model", "small")
		w.set("thought", "high")
		w.set("collaboration_mode", "plan")
		r.client.hearsNothing()
		r.client.say(prompt())
		r.runsIn(asking, `"model":"small"`, `"effort":"high"`, `"mode":"plan"`)
		w.set("thought", "default")
		r.client.say(prompt())
		r.runsIn(asking, `"model":"small"`, `"effort":null`, `"mode":"plan"`)
	})
}

func TestAClientOfTheExperimentalAPIIsToldOfARemoteChange(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{capabilities: `{"experimentalApi":true}`}).started(open)
		w.set("mode", strict)
		r.client.hears("thread/settings/updated", carried(strict))
		r.client.hearsNothing()
	})
}

func TestAMisspeltModelIsNotSent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{}).started(open)
		_, err := w.host.Session("t1").Do(w.Context(), fsm.Set{Setting: "model", Value: "smal"})
		testkit.Same(w, errors.Is(err, fsm.ErrNotOffered), true)
	})
}

func TestAModelOfAnotherProviderLeavesTheOfferOpen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{}).opens("thread/start", `"model":"local"`)
		w.set("model", "other-local")
	})
}

func TestARefusedChangeFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{stuck: true}).started(open)
		_, err := w.host.Session("t1").Do(w.Context(), fsm.Set{Setting: "mode", Value: strict}, turnstile.Wait(patience))
		testkit.Same(w, errors.Is(err, turnstile.ErrChangeFailed), true)
	})
}

func TestNarrowingStopsTheTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open).inTurn()
		w.set("mode", strict)
		r.agent.hears("turn/interrupt", `"turnId":"turn1"`)
	})
}

func TestARepeatedPolicyUndoesNoChange(t *testing.T) {
	for _, repeat := range []string{
		carried(open) + `,"model":"big","approvalsReviewer":"user"`,
		`"approvalPolicy":"never","permissions":":danger-full-access"`,
		`"collaborationMode":{"mode":"default","settings":{"model":"big"}},` + carried(open),
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).started(open)
			w.set("mode", strict)
			w.set("model", "small")
			w.set("thought", "high")
			for range 2 {
				r.client.say(prompt(repeat))
				r.runsIn(strict, `"model":"small"`, `"effort":"high"`)
			}
			r.client.hears(warning, strict)
			r.client.hearsNothing()
		})
	}
}

func TestARepeatedPolicyDoesNotUndoTheClientsOwnNarrowing(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		r.client.say(update(carried(strict)), prompt(carried(open)))
		r.runsIn(strict)
		r.client.say(update(carried(open)), prompt(carried(open)))
		r.runsIn(open)
	})
}

func TestATurnTakesBackTheClientsOwnWidening(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(strict)
		r.client.say(update(carried(open)), prompt(carried(strict)))
		r.runsIn(strict)
	})
}

func TestATurnWithANewPolicyIsAPick(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(asking)
		r.client.say(prompt(carried(open), `"model":"small"`))
		r.runsIn(open, `"model":"small"`)
		testkit.Same(w, w.state("t1").Mode, open)
		r.endTurn()
		w.set("mode", strict)
		r.client.say(prompt(carried(working), `"model":"small"`))
		r.runsIn(working)
	})
}

func TestAFirstTurnDoesNotUndoANarrowing(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).opens("thread/start")
		w.set("mode", strict)
		r.client.say(prompt(carried(open), `"model":"small"`))
		r.runsIn(strict, `"model":"small"`)
	})
}

func TestATurnWhosePolicyCodexRefusesDoesNotRun(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		for range 2 {
			r.client.say(prompt(`"approvalPolicy":"sometimes"`))
			r.client.hears(refused, "not that")
		}
		r.agent.hearsNothing()
		testkit.Same(w, w.state("t1").InTurn, false)
	})
}

func TestARefusedTurnLeavesARepeatARepeat(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		w.set("mode", strict)
		r.client.say(prompt(carried(open), `"model":"withdrawn"`))
		r.client.hears(refused)
		r.client.say(prompt(carried(open)))
		r.runsIn(strict)
	})
}

func TestResumingALoadedThreadLeavesARepeatARepeat(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).started(open)
		w.set("mode", strict)
		w.set("model", "small")
		r.opens("thread/resume", `"threadId":"t1"`).client.say(prompt(carried(open), `"model":"big"`))
		r.runsIn(strict, `"model":"small"`)
	})
}

func TestOptionsThatComeAgainOnAResumeUndoNoChange(t *testing.T) {
	for _, launch := range []string{open, asking} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).started(launch)
			w.set("mode", strict)
			w.set("model", "small")
			w.set("thought", "high")
			r.crash()
			r = w.proxy(setup{})
			r.client.say(request("1", "thread/resume", "t1", launched(launch)) + "\n" + prompt(carried(launch)))
			r.runsIn(strict, `"model":"small"`, `"effort":"high"`)
		})
	}
}

func TestAResumeWithNarrowerOptionsStaysNarrow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{}).started(open).crash()
		r := w.proxy(setup{}).resumed(strict)
		r.client.say(prompt())
		r.runsIn(strict)
	})
}

func TestTheFirstWiderUpdateAfterAResumeIsASavedPick(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{}).started(strict).crash()
		r := w.proxy(setup{}).resumed(strict)
		r.client.say(update(carried(open), `"model":"small"`))
		r.client.hears(warning)
		r.client.hears(result(`"set"`, "{}"))
		testkit.Same(w, []string{w.state("t1").Mode, w.state("t1").Model}, []string{strict, "small"})
		r.client.say(update(carried(open)))
		testkit.Same(w, w.state("t1").Mode, open)
	})
}

func TestAFailedRestoreBlocksPrompts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{}).started(strict).crash()
		r := w.proxy(setup{stuck: true}).resumed(open)
		for _, line := range []string{prompt(), request("7", "review/start", "t1"), request("8", "thread/goal/set", "t1")} {
			r.client.say(line)
			r.client.hears(refused, "could not be restored")
		}
		r.agent.hearsNothing()
	})
}

func TestEveryWayToWidenIsHeldToTheCeiling(t *testing.T) {
	for _, opening := range []string{launched(open), `"config":{"approval_policy":"never","sandbox_mode":"danger-full-access"}`, `"approvalsReviewer":"auto_review"`} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{ceiling: fsm.LevelAsk}).opens("thread/start", opening)
			for _, wider := range []string{carried(open), `"permissions":":danger-full-access"`, `"approvalsReviewer":"auto_review"`} {
				r.client.say(prompt(wider))
				r.runsIn(asking, `"approvalsReviewer":"user"`)
				r.client.say(update(wider))
				r.client.skipTo(refused, "above the ceiling")
				testkit.Same(w, w.state("t1").Mode, asking)
			}
		})
	}
}

func TestATurnInAModeOfUnknownLevelIsRefusedUnderACeiling(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAuto}).started(working)
		r.client.say(prompt(`"permissions":"mine"`))
		r.client.hears(refused, "profile:mine")
		r.agent.hearsNothing()
	})
}

func TestSettingsChangeDuringAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAuto}).started(working)
		r.cable.Cut.Store(true)
		r.client.say(update(carried(open)))
		r.client.hears(refused, "ceiling")
		r.client.say(prompt(carried(strict)))
		r.runsIn(strict)
		r.cable.Cut.Store(false)
		w.until("t1", func(s fsm.State) bool { return s.Mode == strict && s.InTurn })
	})
}

func TestTheReviewerOfOneTurnIsHeldToTheCeiling(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{ceiling: fsm.LevelAsk}).started(asking).inTurn()
		r.client.say(request("1", "turn/settings/update", "t1", `"approvalsReviewer":"auto_review"`), request("2", "turn/settings/update", "t1", `"model":"small"`))
		r.client.hears(`"id":1`, "above the ceiling")
		r.agent.hears(`"id":2`)
	})
}
