package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestAnApprovalThatIsNotTheLastIsShownAsACount(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	first, second := s.signedIn("operator"), s.signedIn("reviewer")
	_, err := s.agents.ApplyPolicy(t.Context(), []byte("rules: [{name: ship, effect: ask, kinds: [execute], approvals: 2, reason: <b>Public.}]"))
	check(t, err)
	options := []fsm.Option{{ID: "always", Name: "Always", Kind: fsm.AllowAlways}, {ID: "allow", Name: "Allow", Kind: fsm.AllowOnce}}
	do(t, session, fsm.Ask{Title: "Push", Kind: fsm.KindExecute, Options: options})
	first.sees(".approvals", "0 of 2")
	first.sees(".rule", "Rule ship asks: <b>Public.")
	first.lacks(`[data-option="always"], .remember`)

	first.click(`[data-option="allow"]`)
	first.sees(".approvals", "1 of 2")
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
	b.sees(".evidence summary", "Tool input")
	b.sees(".command", "make deploy")
}
