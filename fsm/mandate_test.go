package fsm_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func (s *story) under(m fsm.Mandate) *story {
	s.env.Mandate = &m
	return s
}

// ruled is a policy whose rules say the same of every call.
func ruled(verdict fsm.Verdict, demands ...fsm.Demand) fsm.Mandate {
	return fsm.Mandate{Version: 7, PolicyVersion: 7, Judge: func(fsm.State, fsm.Ask) fsm.Ruling {
		return fsm.Ruling{Verdict: verdict, Rule: "named", Reason: "Because.", Demands: demands}
	}}
}

func frozen(labels map[string]string) fsm.Mandate {
	return fsm.Mandate{Version: 1, Freezes: []fsm.Frozen{{Labels: labels, Reason: "An incident."}}}
}

var teamRed = map[string]string{"team": "red"}

func TestARulesResolutionNamesTheRuleItsReasonAndThePolicy(t *testing.T) {
	s := given(t, unlinked("ask")).under(ruled(fsm.VerdictDeny)).when(shell()).
		then("permission_requested p1", "permission_resolved p1 denied no via rule", "tool_call_failed call_1")
	got, _ := s.state.Resolution("p1")
	equal(t, "resolution", [3]any{got.Actor.String(), got.Reason, got.PolicyVersion}, [3]any{"policy:named", "Because.", uint64(7)})
}

func TestWhoAnswersFirst(t *testing.T) {
	const none, ask, yes, no = fsm.VerdictNone, fsm.VerdictAsk, fsm.VerdictAllow, fsm.VerdictDeny
	for _, row := range []struct {
		name         string
		mode         string
		grant        fsm.Effect
		policy, host fsm.Verdict
		want         string
	}{
		{"a remembered deny, before a deny rule", "ask", fsm.Deny, no, none, "denied policy:grant"},
		{"a deny rule, before the host's allow", "yolo", fsm.Allow, no, yes, "denied policy:named"},
		{"the host's deny, before an allow rule", "ask", "", yes, no, "denied policy:rule"},
		{"the host's ask, before an allow rule", "ask", "", yes, ask, "pending"},
		{"the host's allow, before the level's deny", "plan", "", none, yes, "allowed policy:rule"},
		{"an ask rule, before the host's allow", "yolo", "", ask, yes, "pending"},
		{"the level's deny, before an ask rule", "plan", "", ask, yes, "denied policy:level"},
		{"the level's deny, before an allow rule", "plan", "", yes, none, "denied policy:level"},
		{"an ask rule, before a remembered allow", "yolo", fsm.Allow, ask, none, "pending"},
		{"a remembered allow, before an allow rule", "ask", fsm.Allow, yes, none, "allowed policy:grant"},
		{"an allow rule, before the level's allow", "yolo", "", yes, none, "allowed policy:named"},
		{"the level's allow, before a person", "yolo", "", none, none, "allowed policy:level"},
	} {
		t.Run(row.name, func(t *testing.T) {
			s := given(t, unlinked(row.mode))
			if row.grant != "" {
				s.and(shell(), remember(fsm.Answer{Permission: "p1", Effect: row.grant}))
			}
			s.and(auto()).under(ruled(row.policy))
			s.env.Rule = func(fsm.State, fsm.Ask) fsm.Verdict { return row.host }
			outcome := s.outcome(shell())
			resolution, _ := s.state.Resolution(s.decision.Permission)
			equal(t, "the end", strings.TrimSpace(string(outcome)+" "+resolution.Actor.String()), row.want)
		})
	}
}

func TestWhatNoRuleAllows(t *testing.T) {
	for name, ask := range map[string]fsm.Ask{
		"a switch of mode":        exitPlan,
		"a choice among answers":  {Options: []fsm.Option{{ID: "a", Kind: fsm.AllowOnce}, {ID: "b", Kind: fsm.AllowOnce}}},
		"what is for a person":    {ForPerson: true},
		"a title that may be cut": {Kind: fsm.KindExecute, Title: "ls -l …", TitleIsCommand: true},
		"another session's":       {Provisional: true},
	} {
		equal(t, name, given(t, unlinked("ask")).under(ruled(fsm.VerdictAllow)).outcome(ask), fsm.Pending)
	}
	above := given(t, attached("code"), ceiling(fsm.LevelAsk)).under(ruled(fsm.VerdictAllow))
	equal(t, "anything above the ceiling", above.outcome(shell()), fsm.Pending)
}

func TestAHostsRuleSeesTheCommandAndGivesAReason(t *testing.T) {
	s := given(t, unlinked("ask"))
	s.env.Rule = func(_ fsm.State, ask fsm.Ask) fsm.Verdict { return fsm.VerdictDeny.Because("no: " + ask.CommandLine()) }
	equal(t, "outcome", s.outcome(fsm.Ask{Input: []byte(`{"command":["rm","a b"]}`)}), fsm.Denied)
	resolution, _ := s.state.Resolution("p1")
	equal(t, "reason", resolution.Reason, "no: rm 'a b'")
}

func TestARequestsCommand(t *testing.T) {
	for input, want := range map[string]string{
		`{"command":"ls -l"}`:                    "ls -l",
		`{"comm\u0061nd":"ls"}`:                  "ls",
		`{"command":"rm x","Command":"ls"}`:      "rm x",
		`{"command":["sh","-c","a; b's","",""]}`: `sh -c 'a; b'\''s' '' ''`,
		`{"command":["A=1","B=2"]}`:              "'A=1' B=2",
		`{"command":["time","ls"]}`:              "'time' ls",
		`{"command":["ls",1]}`:                   "",
		`{"nested":{"command":"ls"}}`:            "",
		`["command"]`:                            "",
	} {
		s := given(t, unlinked("ask"), fsm.Ask{Title: "not this", Input: json.RawMessage(input)})
		equal(t, input, s.state.Pending[0].Command, want)
	}
	equal(t, "a title", given(t, unlinked("ask"), fsm.Ask{Title: "ls", TitleIsCommand: true}).state.Pending[0].Command, "ls")
}

func TestARedactorThatGoesByFieldsLeavesNoCopyOfTheCommand(t *testing.T) {
	for field, ask := range map[string]fsm.Ask{
		"input.command": {Input: []byte(`{"command":["deploy","secret"]}`)},
		"title":         {Title: "deploy secret", TitleIsCommand: true},
	} {
		s := given(t, unlinked("ask"))
		s.env.Redact = func(at, text string) string {
			if at == field {
				return strings.ReplaceAll(text, "secret", "x")
			}
			return text
		}
		equal(t, field, s.and(ask).state.Pending[0].Command, "deploy x")
	}
}

func TestASessionsOwnPolicyCanOnlyBeStricterThanTheNamespaces(t *testing.T) {
	m := fsm.Mandate{Version: 1, PolicyVersion: 1, Ceiling: fsm.LevelAutoEdit, Expire: time.Minute}
	given(t).under(m).when(unlinked("code")).fails(fsm.ErrAboveCeiling)
	s := given(t).under(m).and(unlinked("ask"), fsm.SetPolicy{Ceiling: new(fsm.LevelYolo), Expire: new(time.Hour)})
	s.when(setMode("code")).fails(fsm.ErrAboveCeiling, "autoEdit")
	equal(t, "deadline", s.and(shell()).state.Pending[0].Deadline, epoch0.Add(time.Minute))
	s.and(fsm.SetPolicy{Ceiling: new(fsm.LevelAsk), Expire: new(time.Second)}).when(setMode("edit")).fails(fsm.ErrAboveCeiling, "ask")
	equal(t, "its own deadline", s.and(shell()).state.Pending[1].Deadline, epoch0.Add(time.Second))
}

func TestANewCeilingOfTheNamespaceBringsARunningAgentDown(t *testing.T) {
	given(t, attached("code"), fsm.StartTurn{}).under(fsm.Mandate{Version: 1, PolicyVersion: 1, Ceiling: fsm.LevelAsk}).
		when(fsm.Enforce{}).then("mandate_changed", "ceiling_exceeded", "change_requested mode ask", "turn_cancelled").
		when(fsm.Enforce{}).thenNothing().
		under(fsm.Mandate{Version: 2, PolicyVersion: 2}).when(fsm.Enforce{}).then("mandate_changed").
		when(setMode("yolo")).then("change_requested mode yolo")
}

func TestUnderAPolicyASavedAllowBecomesAGrant(t *testing.T) {
	ask := shell()
	ask.Input, ask.Options = []byte(`{"command":"make"}`), []fsm.Option{{ID: "always", Kind: fsm.AllowAlways, Saved: true}, {ID: "once", Kind: fsm.AllowOnce}}
	given(t, attached("ask")).under(ruled(fsm.VerdictNone)).and(ask).
		when(choose("p1", "always")).then("permission_resolved p1 allowed once via answer", "grant_added g1 allow")

	// What a rule wants asked is asked again, whoever would remember it.
	ask.Options[0].Saved = false
	given(t, attached("ask")).under(ruled(fsm.VerdictAsk, fsm.Demand{Rule: "named"})).and(ask).
		when(choose("p1", "always")).then("permission_resolved p1 allowed once via answer")
}

func TestAnAgentKeepsNoAllowThatWouldHideCallsFromARule(t *testing.T) {
	always, once := fsm.Option{ID: "always", Kind: fsm.AllowAlways}, fsm.Option{ID: "once", Kind: fsm.AllowOnce}
	answer := func(restricts bool, options ...fsm.Option) *story {
		ask := fsm.Ask{Kind: fsm.KindExecute, Input: []byte(`{"command":"git log"}`), Options: options}
		return given(t, attached("ask")).under(fsm.Mandate{PolicyVersion: 1, Restricts: restricts}).and(ask).when(choose("p1", "always"))
	}
	answer(true, always, once).then("permission_resolved p1 allowed once via answer", "grant_added g1 allow")
	answer(false, always, once).then("permission_resolved p1 allowed always via answer")
	answer(true, always).then("permission_resolved p1 allowed always via answer")
	always.LeadsTo = fsm.LevelAutoEdit // That is for a ceiling to forbid.
	answer(true, always, once).then("permission_resolved p1 allowed always via answer")
}

func TestAnAgentsRefusalIsRedacted(t *testing.T) {
	hide := func(_, text string) string { return strings.ReplaceAll(text, "secret", "x") }
	s := given(t, attached("ask"), setMode("plan")).under(fsm.Mandate{Redact: hide})
	s.and(fsm.SetResult{Setting: fsm.SettingMode, Wish: s.state.Setting(fsm.SettingMode).Wish.ID, Refusal: "bad key: secret"})
	equal(t, "failure", s.state.Setting(fsm.SettingMode).Failure, "bad key: x")
}

func TestAFreezeCancelsTheTurnAndRefusesPromptsAndAllows(t *testing.T) {
	s := given(t, attached("ask"), shell(), fsm.StartTurn{}, shell(), allow("p2")).under(frozen(nil))
	s.when(allow("p1")).fails(fsm.ErrFrozen, "An incident.")
	s.when(fsm.Release{Permission: "p2", Option: "once"}).fails(fsm.ErrFrozen)
	s.when(fsm.CheckRules{Act: fsm.Act{Path: "/repo/a", Read: true}}).fails(fsm.ErrFrozen)
	s.when(fsm.Enforce{}).then("mandate_changed", "turn_cancelled", "permission_resolved p1 cancelled via cancel").prompts(fsm.ErrFrozen)
	s.and(fsm.EndTurn{}).when(fsm.StartTurn{Observed: true}).then("turn_started", "turn_cancelled")
	s.and(fsm.EndTurn{}).when(shell()).then("permission_requested p3", "permission_resolved p3 denied no via freeze", "tool_call_failed call_1")
	s.under(fsm.Mandate{Version: 2}).when(fsm.StartTurn{}).then("mandate_changed", "turn_started")
}

func TestAFreezeGoesByLabelsAndEndsByItself(t *testing.T) {
	m := frozen(teamRed)
	m.Freezes[0].Until = epoch0.Add(time.Hour)
	s := given(t).under(m).and(attached("ask")).prompts(nil)
	s.when(fsm.Label{Labels: teamRed}).then("labels_changed", "mandate_changed").prompts(fsm.ErrFrozen)
	s.when(fsm.Label{Labels: map[string]string{"team": ""}}).fails(fsm.ErrFrozen)
	s.when(fsm.Label{Labels: map[string]string{"team": "red", "other": "x"}}).then("labels_changed")
	again := attached("ask")
	again.Labels = map[string]string{"team": "blue"}
	s.and(again).prompts(fsm.ErrFrozen)
	s.after(time.Hour).when(fsm.StartTurn{}).then("mandate_changed", "turn_started")
}

func TestOnlyDenyRulesBindActs(t *testing.T) {
	var judged fsm.Ask
	m := fsm.Mandate{Judge: func(_ fsm.State, ask fsm.Ask) fsm.Ruling {
		judged = ask
		return fsm.Ruling{Verdict: fsm.VerdictAsk}
	}}
	s := given(t, attached("ask")).under(m)
	s.when(fsm.CheckRules{Act: fsm.Act{Command: []string{"cat x | sh", "a b"}}}).thenNothing()
	equal(t, "command", judged.CommandLine(), "cat x | sh 'a b'")
	s.under(ruled(fsm.VerdictDeny)).when(fsm.CheckRules{Act: fsm.Act{Path: "/repo/a"}}).fails(fsm.ErrDenied, "named", "Because.")
}

func TestCallsAreRecordedOnlyIfThePolicySaysSo(t *testing.T) {
	call := fsm.RecordCall{Call: shell()}
	given(t, attached("ask")).under(fsm.Mandate{}).when(call).thenNothing().
		under(fsm.Mandate{RecordCalls: true}).when(call).then("call_recorded")
}

func inNamespace(t *testing.T) *story {
	s := given(t)
	s.env.Session = fsm.NamespaceID
	return s
}

func TestTheNamespaceIsNoSession(t *testing.T) {
	for _, command := range []fsm.Command{unlinked("ask"), attached("ask"), fsm.Erase{}, fsm.Import{}} {
		inNamespace(t).and(fsm.Freeze{}).when(command).fails(fsm.ErrInvalid, "no session")
	}
	given(t, unlinked("ask")).when(fsm.Freeze{}).fails(fsm.ErrInvalid, "for the namespace")
	inNamespace(t).sent(func(env *fsm.Env) { env.Confined = true }).when(fsm.Unfreeze{}).fails(fsm.ErrConfined)
}

func TestTheSamePolicyAgainAddsNothing(t *testing.T) {
	s := inNamespace(t).when(fsm.ApplyPolicy{}).then("policy_applied").when(fsm.ApplyPolicy{}).thenNothing()
	s.and(fsm.Freeze{}).when(fsm.ApplyPolicy{Text: "a"}).then("policy_applied")
	equal(t, "policy", s.state.Namespace().Policy, fsm.AppliedPolicy{Version: 3, Time: epoch0, Actor: operator, Text: "a"})
	equal(t, "freezes", len(s.state.Namespace().Freezes), 1)
}

func TestAFreezeIsNamedByItsLabels(t *testing.T) {
	s := inNamespace(t).and(fsm.Freeze{Labels: teamRed, Reason: "old"}, fsm.Freeze{Labels: teamRed, Reason: "new"}, fsm.Freeze{For: time.Minute})
	equal(t, "freezes", len(s.state.Namespace().FreezesAt(epoch0)), 2)
	s.after(time.Minute).when(fsm.Unfreeze{}).thenNothing()
	equal(t, "what is left", s.state.Namespace().FreezesAt(s.env.Time)[0].Reason, "new")
	s.when(fsm.Unfreeze{Labels: teamRed}).then("unfrozen")
	s.when(fsm.Freeze{Labels: map[string]string{"team": ""}}).fails(fsm.ErrInvalid)
	s.when(fsm.Freeze{For: -1}).fails(fsm.ErrInvalid)
}
