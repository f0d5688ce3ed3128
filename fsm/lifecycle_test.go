package fsm_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func TestInitRecordsCatalogsAndValues(t *testing.T) {
	given(t).when(unlinked("ask")).
		then("session_initialized", "catalog_changed mode", "mode_changed ask", "model_changed small").inPhase(fsm.Idle).
		when(unlinked("ask")).fails(fsm.ErrExists)
}

func TestInitChecksItsValues(t *testing.T) {
	given(t).when(unlinked("plann")).fails(fsm.ErrNotOffered, "plann", "plan, ask")
	given(t).when(fsm.Init{Mode: "yolo", Policy: fsm.Policy{Ceiling: fsm.LevelAsk}}).fails(fsm.ErrAboveCeiling)
}

func TestCommandsNeedASession(t *testing.T) {
	for _, command := range []fsm.Command{setMode("ask"), shell(), allow("p1"), fsm.Close{}, fsm.Erase{}, fsm.Report{}} {
		given(t).when(command).fails(fsm.ErrNoSession)
	}
}

func TestMalformedCommandsAreInvalid(t *testing.T) {
	type wrapped struct{ fsm.Close }
	for _, command := range []fsm.Command{
		nil, &fsm.Erase{}, wrapped{}, fsm.Set{}, fsm.Set{Setting: "model", Value: "\xff"}, fsm.Answer{}, fsm.Answer{Permission: "p1"},
		fsm.Answer{Permission: "p1", Effect: "maybe"}, fsm.Answer{Permission: "p1", Effect: fsm.Allow, RememberFor: time.Hour},
		fsm.Ask{Input: []byte("{")}, fsm.Ask{Timeout: -1}, fsm.Ask{Options: []fsm.Option{{ID: "a"}, {ID: "a"}}},
		ceiling("high"), fsm.SetPolicy{Expire: new(-time.Second)}, fsm.ReportActivity{}, fsm.Attach{},
		fsm.Open{How: "somehow"}, fsm.Report{ContextTokens: -1}, fsm.Label{Labels: map[string]string{"": "x"}},
		fsm.Import{Commands: []fsm.Command{setMode("ask")}},
	} {
		given(t, unlinked("ask"), shell()).when(command).fails(fsm.ErrInvalid)
	}
	given(t).sent(func(env *fsm.Env) { env.Actor = fsm.Actor{} }).when(unlinked("ask")).fails(fsm.ErrInvalid, "actor")
}

func TestPhasesFollowTurnsAndRequests(t *testing.T) {
	given(t, unlinked("ask")).
		and(shell()).inPhase(fsm.RequiresAction).and(allow("p1")).inPhase(fsm.Idle).
		when(fsm.StartTurn{}).then("turn_started").inPhase(fsm.Running).
		and(shell(), shell(), allow("p2")).inPhase(fsm.RequiresAction).and(allow("p3")).inPhase(fsm.Running).
		when(fsm.EndTurn{}).then("turn_ended").inPhase(fsm.Idle).
		when(fsm.EndTurn{}).thenNothing()
}

func TestAClosedSessionChangesNoSetting(t *testing.T) {
	s := given(t, unlinked("ask"), fsm.Close{}).inPhase(fsm.Closed).when(fsm.Close{}).thenNothing()
	report := fsm.Report{Mode: "yolo"}
	for _, command := range []fsm.Command{
		setMode("plan"), report, fsm.SetResult{Setting: "mode", Report: report}, shell(), fsm.StartTurn{}, fsm.ReportActivity{Content: "x"},
	} {
		s.when(command).fails(fsm.ErrPhase, "closed")
	}
}

func TestALoadReopens(t *testing.T) {
	given(t, unlinked("ask"), fsm.Close{}).when(fsm.Open{How: fsm.OpenedAgain}).then("session_reopened").inPhase(fsm.Idle)
	given(t, attached("ask"), fsm.Close{}).when(attached("ask")).then("agent_attached").inPhase(fsm.Idle)
	given(t, unlinked("ask"), shell()).when(fsm.Open{How: fsm.OpenedAgain}).then("permission_resolved p1 abandoned via detach")
}

func TestErasureIsFinalAndCanBeRepeated(t *testing.T) {
	s := given(t, unlinked("ask"), shell()).when(fsm.Erase{}).then("session_erased").when(fsm.Erase{}).thenNothing()
	for _, command := range []fsm.Command{unlinked("ask"), attached("ask"), fsm.Open{}, allow("p1")} {
		s.when(command).fails(fsm.ErrErased)
	}
	if snapshot, _ := s.state.Snapshot(); strings.Contains(string(snapshot), "tool") || strings.Contains(string(snapshot), "repo") {
		t.Fatalf("the tombstone holds text: %s", snapshot)
	}
}

func TestLabelsMerge(t *testing.T) {
	label := func(key, value string) fsm.Label { return fsm.Label{Labels: map[string]string{key: value}} }
	s := given(t, unlinked("ask"), label("a", "1"), label("b", "2")).
		when(label("b", "2")).thenNothing().when(label("a", "")).then("labels_changed")
	equal(t, "labels", len(s.state.Labels), 1)
	for i := range fsm.MaxLabels - 1 {
		s.and(label(strconv.Itoa(i), "x"))
	}
	s.when(label("more", "x")).fails(fsm.ErrTooLarge)
}

func TestTimeNeverDecreases(t *testing.T) {
	s := given(t, unlinked("ask")).after(-time.Hour).and(setMode("plan"))
	equal(t, "time", s.decision.Events[0].Time, epoch0)
}

func TestAKeyMakesACommandIdempotent(t *testing.T) {
	s := given(t, unlinked("ask")).sent(withKey("k")).and(shell()).and(allow("p1")).
		sent(withKey("k")).when(shell()).thenNothing()
	equal(t, "repeated", s.decision.Repeated, true)
	equal(t, "request", s.decision.Permission, "p1")
	s.sent(withKey("k")).when(setMode("plan")).fails(fsm.ErrKeyReused)

	for i := range fsm.MaxRemembered {
		s.sent(withKey(strconv.Itoa(i))).and(fsm.ReportActivity{Content: "x"})
	}
	s.sent(withKey("k")).when(setMode("plan")).then("mode_changed plan")
}

func TestACommandCanExpectAVersion(t *testing.T) {
	at := func(version uint64) func(*fsm.Env) { return func(env *fsm.Env) { env.Version = &version } }
	given(t, unlinked("ask")).
		sent(at(3)).when(setMode("plan")).fails(fsm.ErrVersion, "4").
		sent(at(4)).when(setMode("plan")).then("mode_changed plan")
}

func imported(count int, commands ...fsm.Command) fsm.Import {
	return fsm.Import{Mark: fsm.Mark{Source: "file", Count: count, Hash: "h"}, Commands: commands}
}

func TestAnImportEnforcesNothing(t *testing.T) {
	s := given(t, unlinked("plan"), auto(), ceiling(fsm.LevelPlan)).
		when(imported(1, shell(), exitPlan)).then("permission_requested p1", "permission_requested p2").
		when(imported(2, choose("p2", "code"))).then("permission_resolved p2 allowed code via answer").
		when(imported(3, fsm.Report{Mode: "yolo"})).then("mode_changed yolo")
	equal(t, "deadline", s.state.Pending[0].Deadline, time.Time{})
}

func TestAnImportSkipsWhatItHasSeen(t *testing.T) {
	s := given(t, imported(2, fsm.Open{}, shell())).when(imported(2, shell())).thenNothing()
	last := imported(3)
	last.Always = true
	equal(t, "count", s.when(last).then("source_read").state.Marks()[0].Count, 3)
}

func TestAnImportCannotBeatADeadlineOrSpeakForALiveAgent(t *testing.T) {
	given(t, unlinked("ask"), shell()).after(fsm.DefaultTimeout).when(imported(1, allow("p1"))).fails(fsm.ErrSettled, "expired")
	given(t, attached("ask")).sent(inEpoch(0)).when(imported(1, fsm.Report{Mode: "yolo"})).fails(fsm.ErrFenced)
}
