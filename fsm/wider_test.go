package fsm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func TestTheCeilingLeavesAnUnknownModeOnlyForAnEarlierOne(t *testing.T) {
	given(t, attached("odd")).when(ceiling(fsm.LevelDefault)).then("policy_set", "ceiling_exceeded").
		when(fsm.CheckPrompt{}).fails(fsm.ErrBlocked, `"odd" has an unknown level`, "--profiles")
	given(t, attached("ask"), ceiling(fsm.LevelDefault), fsm.Report{Mode: "odd"}).due("mode=ask")
}

func TestAnUnratedModeHasNoLevelWhateverItsID(t *testing.T) {
	offer := fsm.Catalog{Setting: "mode", Choices: []fsm.Choice{{ID: "plan"}, {ID: "build", Level: fsm.LevelUnrated}}}
	s := given(t, loaded(fsm.Report{Catalogs: []fsm.Catalog{offer}, Mode: "build"}))
	equal(t, "level", s.state.Level, fsm.LevelUnknown)
	s.and(ceiling(fsm.LevelYolo)).due().when(setMode("build")).fails(fsm.ErrAboveCeiling).
		when(ceiling(fsm.LevelUnrated)).fails(fsm.ErrInvalid)
}

func TestAnOptionThatLeadsNobodyKnowsWhereIsAboveAnyCeiling(t *testing.T) {
	leave := fsm.Ask{Kind: fsm.KindSwitchMode, Options: []fsm.Option{{ID: "new", Kind: fsm.AllowOnce, LeadsTo: fsm.LevelUnrated}}}
	given(t, attached("plan"), leave, leave).and(allow("p1"), ceiling(fsm.LevelYolo)).when(allow("p2")).fails(fsm.ErrAboveCeiling, "unknown level")
}

func TestUnderACeilingAnAllowThatWouldBeSavedBecomesAGrant(t *testing.T) {
	ask := fsm.Ask{Title: "make", Kind: fsm.KindExecute, Options: []fsm.Option{{ID: "always", Kind: fsm.AllowAlways, Saved: true}, {ID: "once", Kind: fsm.AllowOnce}}}
	given(t, attached("ask"), ask).when(choose("p1", "always")).then("permission_resolved p1 allowed always via answer")
	s := given(t, attached("ask"), ceiling(fsm.LevelAsk), ask).
		when(choose("p1", "always")).then("permission_resolved p1 allowed once via answer", "grant_added g1 allow")
	ask.Title = "fetch a lo..."
	s.and(ask).when(choose("p2", "always")).then("permission_resolved p2 allowed once via answer")
	ask.Options = ask.Options[:1]
	s.and(ask).when(choose("p3", "always")).fails(fsm.ErrAboveCeiling, "would save")
}

func TestWhatAnEarlierReleaseLetsThroughDoesNotReachTheAgent(t *testing.T) {
	saved := fsm.Ask{Options: []fsm.Option{{ID: "always", Kind: fsm.AllowAlways, Saved: true}}}
	s := given(t, approving("off"), saved, choose("p1", "always"), ceiling(fsm.LevelAsk)).
		when(fsm.Release{Permission: "p1", Option: "always"}).fails(fsm.ErrAboveCeiling, "would save")
	for value, due := range map[string]int{"on": 0, "off": 1} {
		wish := fsm.ChangeRequested{Setting: "all", Wish: fsm.Wish{ID: "w", Value: value}}
		equal(t, value, len(fsm.Evolve(s.state, fsm.Event{Version: s.state.Version + 1, Data: wish}).Due()), due)
	}
}

func TestNoLevelAllowsWhatAnAgentHoldsBack(t *testing.T) {
	held := tool(fsm.KindEdit, "/repo/a")
	held.HeldBack = true
	equal(t, "edit", given(t, attached("edit"), auto()).outcome(held), fsm.Pending)
	equal(t, "yolo", given(t, attached("yolo"), auto()).outcome(held), fsm.Pending)
	equal(t, "plan", given(t, attached("plan"), auto()).outcome(held), fsm.Denied)
	equal(t, "granted", given(t, attached("edit"), auto(), held, remember(allow("p1"))).outcome(held), fsm.Allowed)
}

func TestOnlyYoloAllowsWhatIsHiddenEmptiedOrLinkedElsewhere(t *testing.T) {
	diff := func(fields string) fsm.Ask {
		ask := tool(fsm.KindEdit, "/home/.work/a")
		ask.Content = []byte(`[{"type":"content"},{"type":"diff","oldText":"a"` + fields + `}]`)
		return ask
	}
	links := strings.NewReplacer("/home/.work/out", "/etc", "/home/.work/in", "/real/b", "/home/.work/secret", "/real/.env", "/home/.work", "/real")
	outcome := func(mode string, ask fsm.Ask) fsm.Outcome {
		s := given(t, fsm.Init{Cwd: "/home/.work", Modes: modes, Mode: mode}, auto())
		s.env.FollowSymlinks = links.Replace
		return s.outcome(ask)
	}
	for _, ask := range []fsm.Ask{diff(`,"newText":"b"`), tool(fsm.KindRead, "/home/.work/in/a.b"), tool(fsm.KindSearch, "/home/.work")} {
		equal(t, fmt.Sprint(ask.Paths), outcome("code", ask), fsm.Allowed)
	}
	for _, ask := range []fsm.Ask{
		tool(fsm.KindRead, "/home/.work/.env"), tool(fsm.KindEdit, "/home/.work/a", "/home/.work/b/.git/HEAD"),
		tool(fsm.KindRead, "/home/.work/out/passwd"), tool(fsm.KindRead, "/home/.work/secret"),
		diff(`,"newText":""`), diff(`,"newText":"\n"`), diff(`,"newText":null`), diff(`,"changes":[{}],"patch":{"text":"@@ -1 +0,0 @@"}`),
	} {
		equal(t, fmt.Sprint(ask.Paths, string(ask.Content)), outcome("code", ask), fsm.Pending)
		equal(t, "at yolo", outcome("yolo", ask), fsm.Allowed)
	}
}

func TestOnlyAPersonAnswersAQuestion(t *testing.T) {
	plain := fsm.Ask{Title: "which?", Input: []byte(`1`), Options: []fsm.Option{{ID: "red", Kind: fsm.AllowOnce}}}
	question := fsm.Ask{Title: "which?", Input: []byte(`1`), Options: append(plain.Options, fsm.Option{ID: "blue", Kind: fsm.AllowOnce})}
	s := given(t, attached("ask"), plain, remember(allow("p1")), auto(), fsm.Report{Mode: "yolo"})
	equal(t, "by a grant or the level", s.outcome(question), fsm.Pending)
	s.env.Rule = func(fsm.State, fsm.Ask) fsm.Verdict { return fsm.VerdictAllow }
	equal(t, "by a rule", s.outcome(question), fsm.Pending)
	s.when(allow("p2")).fails(fsm.ErrNotOffered, "question", "red", "blue").
		when(remember(choose("p2", "blue"))).fails(fsm.ErrRefused, "cannot be remembered").
		when(choose("p2", "blue")).then("permission_resolved p2 allowed blue via answer")
}

func TestAnAllowHoldsOnlyInItsDirectory(t *testing.T) {
	elsewhere, fetch := attached("ask"), tool(fsm.KindFetch)
	elsewhere.Cwd = "/other"
	s := given(t, attached("ask"), shell(), remember(allow("p1")), fetch, remember(deny("p2")), elsewhere)
	equal(t, "a deny elsewhere", s.outcome(fetch), fsm.Denied)
	equal(t, "elsewhere", s.outcome(shell()), fsm.Pending)
	equal(t, "back again", s.and(remember(allow("p4")), attached("ask")).outcome(shell()), fsm.Allowed)
}

func TestAStoredGrantHoldsWhereTheLogShowsThatItWasGiven(t *testing.T) {
	s := given(t, attached("ask"), shell())
	stored := fsm.Grant{ID: "g1", Effect: fsm.Allow, Fingerprint: s.state.Pending[0].Fingerprint}
	s.state = fsm.Evolve(s.state, fsm.Event{Session: "s", Version: s.state.Version + 1, Time: epoch0, Data: fsm.GrantAdded{Grant: stored}})
	equal(t, "outcome", s.outcome(shell()), fsm.Allowed)
	equal(t, "directory", s.state.Grants[0].Cwd, "/repo")
}

func TestATitleThatMayBeCutIsNoGroundForAGrant(t *testing.T) {
	for title, cut := range map[string]bool{`read "the page at..."`: true, "cat a…z": true, "go test ./...": false, "make": false} {
		s := given(t, attached("ask"), fsm.Ask{Title: title, Kind: fsm.KindExecute, Options: toolOptions}).when(remember(allow("p1")))
		equal(t, title, errors.Is(s.err, fsm.ErrRefused), cut)
	}
	given(t, attached("ask"), fsm.Ask{Title: "run_sql (a server's tool)", Options: toolOptions}).when(remember(allow("p1"))).fails(fsm.ErrRefused)
	given(t, attached("ask"), fsm.Ask{Title: "the page at...", Input: []byte(`{"url":"a"}`), Options: toolOptions}, remember(allow("p1")))
}

func TestAKeyNeverStandsForAnotherRequest(t *testing.T) {
	list, push := fsm.Ask{Key: "k", Title: "ls", Options: toolOptions}, fsm.Ask{Key: "k", Title: "git push", Options: toolOptions}
	given(t, attached("ask"), list).when(push).fails(fsm.ErrKeyReused, "p1").
		and(allow("p1")).when(push).fails(fsm.ErrKeyReused).when(list).thenNothing().
		and(fsm.Release{Permission: "p1", Option: "once"}).when(push).then("permission_requested p2")
}

func TestARequestThatMayBeANewSessionsIsLeftToAPerson(t *testing.T) {
	early := shell()
	early.Provisional = true
	equal(t, "outcome", given(t, attached("ask"), shell(), remember(allow("p1")), auto(), fsm.Report{Mode: "yolo"}).outcome(early), fsm.Pending)
}

func TestAFastClockHoldsUpNoDeadlineAndNoGrant(t *testing.T) {
	timed := func(id string, effect fsm.Effect) fsm.Answer {
		return fsm.Answer{Permission: id, Effect: effect, Remember: true, RememberFor: time.Minute}
	}
	slow := fsm.Ask{Title: "slow", Timeout: time.Minute}
	s := given(t, attached("ask"), shell(), timed("p1", fsm.Allow)).
		after(24*time.Hour).and(fsm.Report{Model: "large"}).after(-24*time.Hour).
		and(tool(fsm.KindFetch), timed("p2", fsm.Deny), slow)
	equal(t, "within its term", s.outcome(shell()), fsm.Allowed)
	s.after(time.Minute).when(deny("p3")).fails(fsm.ErrSettled, "expired")
	equal(t, "an allow after its term", s.outcome(shell()), fsm.Pending)
	equal(t, "a deny after its term", s.outcome(tool(fsm.KindFetch)), fsm.Pending)
}

func TestAFastClockForgetsNoDeny(t *testing.T) {
	s := given(t, attached("ask"), shell(), fsm.Answer{Permission: "p1", Effect: fsm.Deny, Remember: true, RememberFor: time.Hour}, tool(fsm.KindRead, "/a")).
		after(24 * time.Hour).and(remember(allow("p2"))).after(-24 * time.Hour)
	equal(t, "outcome", s.outcome(shell()), fsm.Denied)
}

func TestARefusedPromptCancelsOnlyItsOwnRequests(t *testing.T) {
	given(t, attached("ask"), shell(), fsm.StartTurn{}, shell()).
		when(fsm.EndTurn{Refused: true}).then("permission_resolved p2 cancelled via cancel", "turn_ended").inPhase(fsm.RequiresAction).
		and(allow("p1")).inPhase(fsm.Idle)
}

func TestEachChangeOfPolicyHasItsOwnDigest(t *testing.T) {
	changes := []fsm.SetPolicy{{Expire: new(time.Duration(0))}, {Auto: new(false)}, ceiling(fsm.LevelUnknown)}
	for i, first := range changes {
		start := fsm.Init{Mode: "plan", Policy: fsm.Policy{Ceiling: fsm.LevelAsk, Auto: true, Expire: time.Hour}}
		given(t, start).sent(withKey("k")).and(first).sent(withKey("k")).when(changes[(i+1)%len(changes)]).fails(fsm.ErrKeyReused)
	}
}
