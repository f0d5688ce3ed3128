package browser

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func TestAnApprovalThatIsNotTheLastIsShownAsACount(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	first, second := s.signedIn("operator"), s.signedIn("reviewer")
	s.apply("rules: [{name: ship, effect: ask, kinds: [execute], approvals: 2, reason: <b>Public.}]")
	options := []fsm.Option{{ID: "always", Name: "Always", Kind: fsm.AllowAlways}, {ID: "allow", Name: "Allow", Kind: fsm.AllowOnce}}
	do(t, session, fsm.Ask{Title: "Push", Kind: fsm.KindExecute, Options: options})
	first.sees(".approvals", "0 of 2")
	first.sees(".rule", "Rule ship asks: <b>Public.")
	first.lacks(`[data-option="always"], .remember`)

	first.click(`[data-option="allow"]`)
	first.sees(".approvals", "1 of 2")
	first.sees(".approvals", "Yours is counted")
	first.sees(`[data-option="allow"][aria-disabled]`, "Allow")
	first.lacks(".request[data-outcome]")
	second.sees(".approvals", "1 of 2 approvals, by user:operator")
	second.click(`[data-option="allow"]`)
	first.sees(".outcome", "Allowed by user:reviewer")
}

func TestTheStoredCommandIsShownWhereTheInputLacksIt(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, fsm.Ask{Title: "git push", TitleIsCommand: true, Input: []byte(`{"directory": "api"}`)})
	do(t, session, fsm.Ask{Title: "Run", Input: fmt.Appendf(nil, `{"a": %q, "command": "make deploy"}`, strings.Repeat("a", fsm.MaxTextBytes))})
	b := s.signedIn("operator")
	b.sees(".command", "git push")
	b.sees(".arguments", "directory")
	b.sees(".command", "make deploy")
}

func TestARequestSaysWhoMayApproveIt(t *testing.T) {
	s := newSite(t)
	s.apply(`rules: [{name: ship, effect: ask, kinds: [execute], approvers: ["user:review*"]}]`)
	do(t, s.session("build"), command("Publish"))
	b := s.signedIn("operator")
	b.sees(".approvals", "It waits for 1 approval from user:review*")
	b.sees(".refusals", "This is not yours to approve")
	b.sees(`[data-option="allow"][aria-disabled]`, "Allow")
}

func TestThePolicyIsShownWithItsHistoryAndExplainsACommand(t *testing.T) {
	s := newSite(t)
	b := s.signedIn("auditor")
	b.click("#to-policy")
	b.sees(".empty", "No policy")

	s.apply("rules:\n  - {name: ship, effect: deny, commands: [\"git push *\"], reason: Not yet}\n", as("admin"))
	b.sees(".file", "Applied by user:admin")
	b.enter(`[name="command"]`, "ls && git push origin\r")
	b.sees(".verdict > p", "Denied by rule ship: Not yet.")
	b.sees(".verdict li", "lsNo rule")

	s.apply("rules:\n  - {name: ship, effect: ask, commands: [\"git push *\"], approvals: 2}\n", as("lead"))
	b.sees(".verdict > p", "It would wait for 2 approvals")
	b.sees(".file .added", "effect: ask")
	b.click(".versions li:last-child a")
	b.sees(".file", "no longer in force")
	b.sees(".verdict > p", "Denied by rule ship of version 1")
	b.enter(`[name="command"]`, "ls")
	b.lacks(".verdict > p")
	b.lacks(".freezes form")
}

func TestAnAdminFreezesAndEveryPageSaysSo(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, fsm.Label{Labels: map[string]string{"team": "red", "env": "prod"}})
	admin, reviewer := s.signedIn("operator"), s.signedIn("reviewer")
	admin.click("#to-policy")
	admin.enter(`.freezes [name="labels"]`, "red")
	admin.enter(`.freezes [name="reason"]`, "A leaked key\r")
	admin.sees(".freezes .error", "is not a label")
	admin.enter(`.freezes [name="labels"]`, "team=red, team=blue\r")
	admin.sees(".freezes .error", "only one value")
	admin.enter(`.freezes [name="labels"]`, "team=red env=prod")
	admin.click(".freezes form button")

	reviewer.sees("#frozen", "Frozen: sessions with env=prod and team=red by user:operator · A leaked key")
	admin.lacks(".freezes .error")
	reviewer.click("#frozen a")
	reviewer.sees(".freezes li", "A leaked key")
	reviewer.lacks(".freezes button")
	admin.visit("session=build")
	admin.sees(".notice", "Nothing can be allowed")

	admin.click("#to-policy")
	admin.click(".freezes li button")
	reviewer.lacks("#frozen")
	namespace, err := s.agents.Namespace(t.Context())
	check(t, err)
	same(t, fmt.Sprint(namespace.Freezes), "[]")
}

func TestAFreezeSaysWhenItMissesAndTakesAllOnlyWhenAsked(t *testing.T) {
	s := newSite(t)
	do(t, s.session("build"), fsm.Label{Labels: map[string]string{"team": "red"}})
	b, team := s.signedIn("operator"), s.signedIn("red")
	b.click("#to-policy")
	b.enter(`.freezes [name="reason"]`, "A drill\r") // Without labels, the form is not sent.
	b.enter(`.freezes [name="labels"]`, "team=red prod\r")
	b.sees(".freezes .feedback", "no session that you can see has these labels")
	b.counts(".freezes li", 1)

	b.click(`.freezes [name="all"]`)
	b.enter(`.freezes [name="reason"]`, "Everything\r")
	team.sees("#frozen", "Frozen: all sessions")
	team.click("#to-policy")
	team.sees(".freezes li", "Everything")
	team.lacks(".freezes li button")
}

func TestTheBannerGoesWhenAFreezeRunsOut(t *testing.T) {
	s := newSite(t)
	b := s.signedIn("reviewer")
	do(t, s.agents.Session(fsm.NamespaceID), fsm.Freeze{For: 4 * time.Second})
	b.sees("#frozen", "Frozen: all sessions")
	b.lacks("#frozen")
}
