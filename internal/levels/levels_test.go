package levels_test

import (
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/levels"
	"github.com/turnstile/turnstile/internal/testkit"
)

var (
	plan    = fsm.Mode{ID: "plan", Level: fsm.LevelPlan}
	ask     = fsm.Mode{ID: "ask", Level: fsm.LevelAsk}
	alsoAsk = fsm.Mode{ID: "untrusted", Level: fsm.LevelAsk}
	yolo    = fsm.Mode{ID: "yolo", Level: fsm.LevelYolo}
	odd     = fsm.Mode{ID: "odd", Level: fsm.LevelUnrated}
)

func TestASubagentIsNoWiderThanAnyAncestor(t *testing.T) {
	testkit.Same(t, levels.Bound(yolo, []fsm.Mode{ask, plan, yolo}), plan)
	testkit.Same(t, levels.Bound(odd, []fsm.Mode{ask, alsoAsk}), ask)
	testkit.Same(t, levels.Bound(ask, []fsm.Mode{alsoAsk, yolo, odd}), ask)
}

func TestAnAnswerIsJudgedByTheWidestModeThatItSwitchesTo(t *testing.T) {
	testkit.Same(t, levels.Reached([]fsm.Mode{ask, yolo, plan}), yolo)
	testkit.Same(t, levels.Reached([]fsm.Mode{odd, yolo}), odd)
	testkit.Same(t, levels.Reached(nil), fsm.Mode{})
}

func TestAChangeToAnUnknownLevelMayWiden(t *testing.T) {
	testkit.Same(t, levels.MayWiden(ask.Level, yolo.Level), true)
	testkit.Same(t, levels.MayWiden(odd.Level, odd.Level), true)
	testkit.Same(t, levels.MayWiden(ask.Level, ask.Level), false)
	testkit.Same(t, levels.MayWiden(odd.Level, yolo.Level), false)
}

func TestOnlyAModeOfKnownLevelGivesWayToTheSessions(t *testing.T) {
	testkit.Same(t, levels.GivesWay(yolo.Level), true)
	testkit.Same(t, levels.GivesWay(odd.Level), false)
}
