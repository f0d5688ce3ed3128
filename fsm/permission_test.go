package fsm_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func offering(kinds ...fsm.OptionKind) fsm.Ask {
	ask := fsm.Ask{ToolCall: "call_1"}
	for _, kind := range kinds {
		ask.Options = append(ask.Options, fsm.Option{ID: string(kind), Kind: kind})
	}
	return ask
}

func TestTheFirstAnswerWinsAndTheLoserIsToldWhat(t *testing.T) {
	s := given(t, unlinked("ask"), shell()).when(allow("p1")).then("permission_resolved p1 allowed once via answer").
		when(deny("p1")).fails(fsm.ErrSettled, "already allowed by user:operator")
	settled, _ := errors.AsType[*fsm.SettledError](s.err)
	equal(t, "in force", settled.Resolution.InForce, fsm.InForce{Mode: "ask", Level: fsm.LevelAsk, Model: "small"})
	s.when(allow("p2")).fails(fsm.ErrNoPermission).when(allow("p01")).fails(fsm.ErrNoPermission)
}

func TestTheSameKeyWhilePendingIsTheSameRequest(t *testing.T) {
	keyed := fsm.Ask{Key: "r1"}
	s := given(t, unlinked("ask"), keyed).when(keyed).thenNothing()
	equal(t, "request", s.decision.Permission, "p1")
	s.and(fsm.Answer{Key: "r1", Effect: fsm.Allow}).when(keyed).then("permission_requested p2")
}

func TestAModeChangeSettlesNoRequest(t *testing.T) {
	given(t, unlinked("ask"), auto(), shell(), shell()).when(setMode("yolo")).then("mode_changed yolo").inPhase(fsm.RequiresAction)
}

func TestAnAnswerNamesAnOfferedOption(t *testing.T) {
	given(t, unlinked("ask"), shell(), offering("surprise")).
		when(choose("p1", "yes")).fails(fsm.ErrNotOffered, "once (allow_once)").
		when(fsm.Answer{Permission: "p1", Effect: fsm.Deny, Option: "once"}).fails(fsm.ErrNotOffered).
		when(choose("p2", "surprise")).fails(fsm.ErrNotOffered).
		when(choose("p1", "always")).then("permission_resolved p1 allowed always via answer")
}

func TestABareAllowNeverPicksAllowAlways(t *testing.T) {
	given(t, unlinked("ask"), offering(fsm.AllowAlways, fsm.RejectOnce)).when(allow("p1")).fails(fsm.ErrNotOffered)
}

func TestABareDenyPicksRejectOnceThenRejectAlwaysThenNothing(t *testing.T) {
	given(t, unlinked("ask"), shell(), offering(fsm.RejectAlways), offering(fsm.AllowOnce)).
		when(deny("p1")).then("permission_resolved p1 denied no via answer", "tool_call_failed call_1").
		when(deny("p2")).then("permission_resolved p2 denied reject_always via answer", "tool_call_failed call_1").
		when(deny("p3")).then("permission_resolved p3 denied via answer", "tool_call_failed call_1")
}

func TestAnEditorsUnclearAnswerIsADenyAndItsLateOneIsDropped(t *testing.T) {
	unclear := fsm.Answer{Permission: "p1", Option: "what", Relayed: true}
	given(t, attached("ask"), shell()).
		when(unclear).then("permission_resolved p1 denied no via answer", "tool_call_failed call_1").
		when(unclear).thenNothing()
}

func TestCancelEndAndCloseCancelWhatIsPending(t *testing.T) {
	const p1, p2 = "permission_resolved p1 cancelled via cancel", "permission_resolved p2 cancelled via cancel"
	busy := []fsm.Command{attached("ask"), fsm.StartTurn{}, shell(), shell()}
	given(t, busy...).when(fsm.CancelTurn{}).then("turn_cancelled", p1, p2).inPhase(fsm.Running)
	given(t, busy...).when(fsm.EndTurn{}).then(p1, p2, "turn_ended")
	given(t, busy...).when(fsm.Cancel{Permission: "p2"}).then(p2).when(fsm.Cancel{Permission: "p2"}).thenNothing()
	s := given(t, busy...).when(fsm.Close{}).then(p1, p2, "session_closed")
	equal(t, "replies that the agent is owed", len(s.state.Undelivered), 2)
}

func TestARequestBetweenACancelAndTheTurnsEndIsCancelled(t *testing.T) {
	given(t, attached("yolo"), auto(), fsm.StartTurn{}, fsm.CancelTurn{}).
		when(shell()).then("permission_requested p1", "permission_resolved p1 cancelled via cancel").
		and(fsm.EndTurn{}).when(shell()).then("permission_requested p2", "permission_resolved p2 allowed once via level")
}

func TestLeavingPlanModeChangesTheModeOnlyWithoutALink(t *testing.T) {
	given(t, unlinked("plan"), exitPlan).when(choose("p1", "code")).
		then("permission_resolved p1 allowed code via answer", "mode_changed code", "full_access_entered")
	given(t, unlinked("plan"), exitPlan).when(deny("p1")).then("permission_resolved p1 denied stay via answer", "tool_call_failed")
	given(t, attached("plan"), exitPlan).when(allow("p1")).then("permission_resolved p1 allowed ask via answer")

	disguised := exitPlan
	disguised.Kind = fsm.KindExecute
	given(t, unlinked("plan"), disguised).when(allow("p1")).then("permission_resolved p1 allowed ask via answer")
}

func TestADeadlineExpiresARequestOnceAndBeatsALateAnswer(t *testing.T) {
	given(t, attached("ask"), fsm.SetPolicy{Expire: new(time.Minute)}, shell()).
		after(time.Minute-1).when(fsm.Expire{}).thenNothing().
		after(1).when(allow("p1")).fails(fsm.ErrSettled, "expired").
		when(fsm.Expire{}).then("permission_resolved p1 expired no via deadline", "tool_call_failed call_1").
		when(fsm.Expire{}).thenNothing()
}

func TestTheSoonerDeadlineAppliesAndOnlyALinkMayHaveNone(t *testing.T) {
	s := given(t, unlinked("ask"), shell(), fsm.SetPolicy{Expire: new(time.Minute)}, fsm.Ask{Timeout: time.Second}, fsm.Ask{Timeout: time.Hour})
	for i, want := range []time.Duration{fsm.DefaultTimeout, time.Second, time.Minute} {
		equal(t, "deadline", s.state.Pending[i].Deadline, epoch0.Add(want))
	}
	equal(t, "deadline", given(t, attached("ask"), shell()).state.Pending[0].Deadline, time.Time{})
}

func TestStateKeepsOnlyTheLastResolutions(t *testing.T) {
	s := given(t, unlinked("ask"))
	for i := range fsm.MaxRemembered + 1 {
		s.and(shell(), allow("p"+strconv.Itoa(i+1)))
	}
	_, first := s.state.Resolution("p1")
	_, second := s.state.Resolution("p2")
	equal(t, "kept", [2]bool{first, second}, [2]bool{false, true})
	s.when(deny("p1")).fails(fsm.ErrSettled)
}

func TestLargeTextIsStoredAsAMarkedPreview(t *testing.T) {
	long := strings.Repeat("é", fsm.MaxTextBytes)
	input := json.RawMessage(`"` + long + `"`)
	s := given(t, unlinked("ask"), fsm.Ask{Input: input})
	var preview struct {
		Truncated bool
		SHA256    string
	}
	equal(t, "error", json.Unmarshal(s.state.Pending[0].Input, &preview), nil)
	equal(t, "marked", preview.Truncated, true)
	equal(t, "hash", preview.SHA256, fmt.Sprintf("%x", sha256.Sum256(input)))

	content := s.and(fsm.ReportActivity{Content: long}).decision.Events[0].Data.(fsm.ActivityReported).Content
	equal(t, "within the limit", len(content) <= fsm.MaxTextBytes, true)
	equal(t, "hashed", strings.Contains(content, fmt.Sprintf("%x", sha256.Sum256([]byte(long)))), true)
}

func TestARequestKeepsADirectoryThatIsNotTheSessions(t *testing.T) {
	s := given(t, unlinked("ask"))
	s.env.Redact = func(field, text string) string { return strings.ReplaceAll(text, "hunter2", field) }
	s.and(fsm.Ask{Dir: "/repo"}, fsm.Ask{Dir: "/repo/hunter2"}, fsm.Ask{Dir: strings.Repeat("a", 2*fsm.MaxPathBytes)})
	equal(t, "the session's", s.state.Pending[0].Dir, "")
	equal(t, "another", s.state.Pending[1].Dir, "/repo/path")
	equal(t, "the size of a long one", len(s.state.Pending[2].Dir), fsm.MaxPathBytes)
}

func TestADirectoryThatRepeatsTheInputsKeepsEarlierGrantsInForce(t *testing.T) {
	in := func(dir string) fsm.Ask { return fsm.Ask{Input: []byte(`{"command":"make","cwd":"/etc"}`), Dir: dir} }
	equal(t, "the input's", in("/etc").Same(in("")), true)
	equal(t, "another", in("/srv").Same(in("")), false)
}

func TestRedactionReachesEveryText(t *testing.T) {
	s := given(t, unlinked("ask"))
	s.env.Redact = func(_, text string) string { return strings.ReplaceAll(text, "hunter2", "***") }
	for _, command := range []fsm.Command{
		fsm.Ask{
			Title: "hunter2", Description: "hunter2", Paths: []string{"/hunter2"}, Options: []fsm.Option{{ID: "a", Name: "hunter2", Kind: fsm.AllowOnce}},
			Input: []byte(`{"env":{"A":["\u0068unter2"]}}`), Content: []byte(`"hunter2"`),
		},
		fsm.Answer{Permission: "p1", Effect: fsm.Allow, Reason: "hunter2", Remember: true},
		fsm.ReportActivity{Content: "hunter2", Thought: "hunter2"},
	} {
		if stored, err := json.Marshal(s.and(command).decision.Events); err != nil || strings.Contains(string(stored), "unter2") {
			t.Fatalf("stored %s (%v)", stored, err)
		}
	}
}

func TestTheMostPendingRequestsCanEnd(t *testing.T) {
	long := strings.Repeat("\x01", 1000)
	for name, ask := range map[string]fsm.Ask{
		"short ids": {ToolCall: strings.Repeat("c", 40), Options: toolOptions},
		"long ids":  {ToolCall: strings.Repeat("c", 180), Options: toolOptions},
		"escapes":   {ToolCall: long, Kind: fsm.ToolKind(long)},
	} {
		t.Run(name, func(t *testing.T) {
			full := given(t, fsm.Init{Mode: long, Model: long})
			for range fsm.MaxPending + 1 {
				full.when(ask)
			}
			full.fails(fsm.ErrTooLarge).after(fsm.DefaultTimeout).env.Actor.ID = long[:900]
			last := full.state.Pending[len(full.state.Pending)-1].ID
			full.when(deny(last)).fails(fsm.ErrSettled, "expired")
			for _, commands := range [][]fsm.Command{{fsm.Expire{}, fsm.Expire{}}, {fsm.Close{}}} {
				s := *full
				for _, command := range commands {
					storedBy(t, s.env.Actor, s.and(command).decision.Events)
				}
				equal(t, "pending", len(s.state.Pending), 0)
			}
		})
	}
}

func TestAPromptReplacesACancelledTurn(t *testing.T) {
	given(t, attached("ask"), fsm.StartTurn{}, fsm.CancelTurn{}, fsm.StartTurn{}).when(shell()).then("permission_requested p1")
}
