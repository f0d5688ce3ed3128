package browser

import (
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestAnApprovalThatIsNotTheLastIsShownAsACount(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	first, second := s.signedIn("operator"), s.signedIn("reviewer")
	_, err := s.agents.ApplyPolicy(t.Context(), []byte("rules: [{name: ship, effect: ask, kinds: [execute], approvals: 2}]"))
	check(t, err)
	do(t, session, fsm.Ask{Title: "Push", Kind: fsm.KindExecute})
	first.sees(".approvals", "0 of 2")

	first.click(`[data-option="allow"]`)
	first.sees(".approvals", "1 of 2")
	first.lacks(".request[data-outcome]")
	second.sees(".approvals", "1 of 2")
	second.click(`[data-option="allow"]`)
	first.sees(".outcome", "Allowed by user:reviewer")
}
