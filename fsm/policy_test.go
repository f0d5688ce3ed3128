package fsm_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func TestTheLadder(t *testing.T) {
	ladder := []fsm.Level{fsm.LevelPlan, fsm.LevelAsk, fsm.LevelAutoEdit, fsm.LevelDefault, fsm.LevelBypass, fsm.LevelYolo, fsm.LevelUnknown}
	for i, wider := range ladder[1:] {
		equal(t, string(ladder[i])+" is narrower", ladder[i].Compare(wider) < 0, true)
	}
	equal(t, "auto against default", fsm.LevelAuto.Compare(fsm.LevelDefault), 0)
}

func TestModeIDsMapToLevels(t *testing.T) {
	for want, ids := range map[fsm.Level]string{
		fsm.LevelPlan: "read-only read_only plan build", fsm.LevelAutoEdit: "auto_edit auto-edit autoEdit accept_edits",
		fsm.LevelAuto: "auto", fsm.LevelBypass: "agent-full-access agent_full_access full-access full_access",
		fsm.LevelYolo: "yolo bypassPermissions dontAsk", fsm.LevelUnknown: "agent Plan default ask",
	} {
		for id := range strings.FieldsSeq(ids) {
			equal(t, id, fsm.LevelOf(id, ""), want)
		}
	}
	equal(t, "agent on codex", fsm.LevelOf("agent", "codex"), fsm.LevelDefault)
}

func TestALevelIsParsedByEitherName(t *testing.T) {
	for name, want := range map[string]fsm.Level{
		"read-only": fsm.LevelPlan, "auto-edit": fsm.LevelAutoEdit, "agent": fsm.LevelDefault, "ask": fsm.LevelAsk,
		"full-access": fsm.LevelBypass, "bypassPermissions": fsm.LevelBypass, "": "", "high": "",
	} {
		level, err := fsm.ParseLevel(name)
		equal(t, name, level, want)
		equal(t, "invalid", errors.Is(err, fsm.ErrInvalid), want == "")
	}
}

func TestPolicyIsKeptAndMergedAcrossAttaches(t *testing.T) {
	again := attached("ask")
	again.Policy = auto()
	s := given(t, attached("ask"), ceiling(fsm.LevelAsk), attached("ask"), again)
	equal(t, "policy", s.state.Policy, fsm.Policy{Ceiling: fsm.LevelAsk, Auto: true})
}

func TestARequestAboveTheCeilingIsRefused(t *testing.T) {
	given(t, attached("ask"), ceiling(fsm.LevelAutoEdit)).
		when(setMode("code")).fails(fsm.ErrAboveCeiling, "code", "autoEdit").
		when(setMode("odd")).fails(fsm.ErrAboveCeiling, "unknown").
		when(fsm.RelaySet{Setting: "mode", Value: "yolo", Wish: "e1"}).fails(fsm.ErrAboveCeiling).
		when(setMode("edit")).then("change_requested mode edit").
		when(ceiling(fsm.LevelAsk)).then("policy_set", "change_failed mode edit")
}

func TestAnOptionThatLeadsAboveTheCeilingIsRefused(t *testing.T) {
	given(t, attached("plan"), ceiling(fsm.LevelAsk), shell(), exitPlan).
		when(choose("p1", "always")).fails(fsm.ErrAboveCeiling).
		when(choose("p2", "code")).fails(fsm.ErrAboveCeiling).
		when(fsm.Answer{Permission: "p2", Option: "code", Relayed: true}).then("permission_resolved p2 denied stay via ceiling", "tool_call_failed").
		when(allow("p1")).then("permission_resolved p1 allowed once via answer")
}

func TestAnAgentAboveTheCeilingIsBroughtBack(t *testing.T) {
	given(t, attached("plan"), ceiling(fsm.LevelAutoEdit), fsm.StartTurn{}, shell()).
		when(fsm.Report{Mode: "yolo"}).
		then("mode_changed yolo", "ceiling_exceeded", "change_requested mode plan", "turn_cancelled", "permission_resolved p1 cancelled via cancel").
		and(fsm.EndTurn{}, shell()).prompts(fsm.ErrHeld).when(allow("p2")).fails(fsm.ErrAboveCeiling).
		agentSays("mode", fsm.Report{Mode: "plan"}).prompts(nil).
		when(allow("p2")).then("permission_resolved p2 allowed once via answer")
}

func TestWithoutAnEarlierModeTheHighestPermittedIsWanted(t *testing.T) {
	given(t, attached("yolo")).when(ceiling(fsm.LevelDefault)).then("policy_set", "ceiling_exceeded", "change_requested mode edit")
}

func TestPromptsFailIfTheAgentStaysAboveTheCeiling(t *testing.T) {
	given(t, attached("yolo"), ceiling(fsm.LevelAsk)).agentRefuses("mode").then("change_failed mode ask").prompts(fsm.ErrBlocked)
	given(t, loaded(fsm.Report{Mode: "yolo"})).when(ceiling(fsm.LevelAsk)).then("policy_set", "ceiling_exceeded").prompts(fsm.ErrBlocked)
	given(t, loaded(fsm.Report{}), ceiling(fsm.LevelYolo)).when(fsm.CheckPrompt{}).fails(fsm.ErrBlocked, "no mode")
}

func TestAnAllowIsNotReleasedAboveTheCeiling(t *testing.T) {
	given(t, attached("ask"), ceiling(fsm.LevelAsk), shell(), allow("p1"), fsm.Report{Mode: "yolo"}).
		when(fsm.Release{Permission: "p1", Option: "once"}).fails(fsm.ErrAboveCeiling)
}

func TestTheCeilingSeesInferredModesButIsNotFooledByThem(t *testing.T) {
	given(t, attached("ask"), ceiling(fsm.LevelAsk)).
		when(inferred("yolo")).then("mode_changed yolo inferred", "ceiling_exceeded", "change_requested mode ask").
		agentSays("mode", fsm.Report{Mode: "ask"}).prompts(nil)
	given(t, attached("yolo"), ceiling(fsm.LevelAsk), inferred("plan"), shell()).when(allow("p1")).fails(fsm.ErrAboveCeiling)
}

func TestTheCeilingNeverChoosesAWiderModeThanTheSessionHad(t *testing.T) {
	noPlan := fsm.Report{Catalogs: []fsm.Catalog{{Setting: "mode", Choices: modes[1:]}}}
	given(t, attached("plan"), ceiling(fsm.LevelBypass), noPlan, inferred("yolo")).due()
	given(t, attached("plan"), ceiling(fsm.LevelBypass), attached("edit")).agentRefuses("mode").
		and(fsm.Report{Mode: "yolo"}).due("mode=plan")
}

func TestAutomaticAnswersFollowTheLevel(t *testing.T) {
	const in, out = "/repo/a", "/etc/a"
	create := tool(fsm.KindEdit, in)
	create.Existing = false
	asks := []fsm.Ask{
		tool(fsm.KindRead, in), tool(fsm.KindSearch, in), tool(fsm.KindRead, out), tool(fsm.KindEdit, in), tool(fsm.KindEdit, out), create,
		tool(fsm.KindDelete, in), tool(fsm.KindMove, in), shell(), tool(fsm.KindFetch), exitPlan, offering(fsm.AllowAlways),
	}
	// A letter for each request: allowed, denied or pending.
	for mode, want := range map[string]string{
		"plan": "aapddddddppp", "ask": "pppppppppppp", "odd": "pppppppppppp",
		"edit": "aapapppppppp", "code": "aapapppppppp", "yolo": "aaaaaaaaaapp",
	} {
		s, got := given(t, attached(mode), auto()), ""
		for _, ask := range asks {
			got += string(s.outcome(ask)[:1])
		}
		equal(t, mode, got, want)
	}
	equal(t, "with policy off", given(t, attached("yolo")).outcome(shell()), fsm.Pending)
}

func TestInsideMeansAllPathsUnderTheCwd(t *testing.T) {
	for _, c := range []struct {
		cwd, paths string
		inside     bool
	}{
		{"/repo", "/repo/a /repo/b/../c /repo", true}, {"/repo/", "/repo/a", true}, {`C:\repo`, `C:\repo\a C:/repo/b`, true},
		{"/repo", "", false}, {"/repo", "/repo/a /etc/a", false}, {"/repo", "/repo/../etc", false}, {"/repo", "/repository", false},
		{"/repo", "a", false}, {"", "/a", false}, {"repo", "repo/a", false}, {`C:\repo`, `C:\repo\..\x`, false},
	} {
		s := given(t, fsm.Init{Cwd: c.cwd, Mode: "plan"}, auto())
		equal(t, c.paths+" in "+c.cwd, s.outcome(tool(fsm.KindRead, strings.Fields(c.paths)...)) == fsm.Allowed, c.inside)
	}
}

func TestAutomaticAnswersUseTheNarrowestMode(t *testing.T) {
	equal(t, "inferred wider", given(t, attached("ask"), auto(), inferred("yolo")).outcome(shell()), fsm.Pending)
	equal(t, "wanted wider", given(t, attached("ask"), auto(), setMode("yolo")).outcome(shell()), fsm.Pending)
	equal(t, "inferred narrower", given(t, attached("yolo"), auto(), inferred("plan")).outcome(shell()), fsm.Denied)
	equal(t, "wanted narrower", given(t, attached("yolo"), auto(), setMode("ask")).outcome(shell()), fsm.Pending)
	equal(t, "not restored", given(t, attached("ask"), auto(), attached("yolo")).agentRefuses("mode").outcome(shell()), fsm.Pending)
	equal(t, "inferred plan", given(t, attached("ask"), auto(), inferred("plan")).outcome(tool(fsm.KindRead, "/repo/a")), fsm.Pending)
}

func TestAGrantAnswersOnceSurvivesARestartAndCanBeRevoked(t *testing.T) {
	given(t, attached("ask"), shell()).
		when(remember(choose("p1", "always"))).then("permission_resolved p1 allowed once via answer", "grant_added g1 allow").
		and(attached("ask")).when(shell()).then("permission_requested p2", "permission_resolved p2 allowed once via grant").
		when(fsm.Revoke{Grant: "g1"}).then("grant_revoked").when(fsm.Revoke{Grant: "g1"}).fails(fsm.ErrNoGrant).
		when(shell()).then("permission_requested p3")
}

func TestAGrantExpires(t *testing.T) {
	s := given(t, attached("ask"), shell(), fsm.Answer{Permission: "p1", Effect: fsm.Allow, Remember: true, RememberFor: time.Minute})
	equal(t, "before", s.after(time.Minute-1).outcome(shell()), fsm.Allowed)
	equal(t, "after", s.after(1).outcome(shell()), fsm.Pending)
}

func TestAGrantIgnoresVolatileKeysAndLayoutButNotWhatIsCutOrRedacted(t *testing.T) {
	run := func(input string) fsm.Ask {
		return fsm.Ask{Input: []byte(input), Volatile: []string{"call_id"}, Options: toolOptions}
	}
	long := strings.Repeat("x", 2*fsm.MaxTextBytes)
	s := given(t, attached("ask"))
	s.env.Redact = func(_, _ string) string { return "***" }
	s.and(run(`{"call_id":1,"a":"`+long+`1","b":{"call_id":1}}`), remember(allow("p1")))
	equal(t, "the same", s.outcome(run(`{ "b":{"call_id":1}, "a":"`+long+`1", "call_id":2 }`)), fsm.Allowed)
	equal(t, "another end", s.outcome(run(`{"a":"`+long+`2","b":{"call_id":1}}`)), fsm.Pending)
	equal(t, "a nested key", s.outcome(run(`{"a":"`+long+`1","b":{"call_id":2}}`)), fsm.Pending)
}

func TestDeniesBeatAllows(t *testing.T) {
	given(t, unlinked("ask"), auto(), shell(), shell(), remember(deny("p1")), remember(allow("p2")), setMode("yolo")).
		when(shell()).then("permission_requested p3", "permission_resolved p3 denied no via grant", "tool_call_failed call_1")
	given(t, unlinked("ask"), auto(), shell(), remember(allow("p1")), setMode("plan")).
		when(shell()).then("permission_requested p2", "permission_resolved p2 denied no via level", "tool_call_failed call_1")
}

func TestASwitchOfModeCannotBeRemembered(t *testing.T) {
	given(t, unlinked("plan"), exitPlan).when(remember(allow("p1"))).fails(fsm.ErrRefused, "cannot be remembered")
}

func TestARuleComesFirstButIsBoundByTheCeilingAndRememberedDenies(t *testing.T) {
	ruled := func(verdict fsm.Verdict, history ...fsm.Command) fsm.Outcome {
		s := given(t, history...)
		s.env.Rule = func(fsm.State, fsm.Ask) fsm.Verdict { return verdict }
		return s.outcome(shell())
	}
	equal(t, "allow", ruled(fsm.VerdictAllow, attached("plan"), auto()), fsm.Allowed)
	equal(t, "deny", ruled(fsm.VerdictDeny, attached("yolo"), auto()), fsm.Denied)
	equal(t, "ask", ruled(fsm.VerdictAsk, attached("yolo"), auto()), fsm.Pending)
	equal(t, "nonsense", ruled("sure", attached("yolo"), auto()), fsm.Pending)
	equal(t, "none", ruled(fsm.VerdictNone, attached("yolo"), auto()), fsm.Allowed)
	equal(t, "above the ceiling", ruled(fsm.VerdictAllow, attached("yolo"), ceiling(fsm.LevelAsk)), fsm.Pending)
	equal(t, "remembered deny", ruled(fsm.VerdictAllow, attached("ask"), shell(), remember(deny("p1"))), fsm.Denied)
}
