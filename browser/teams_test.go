package browser

import (
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestATeamsInboxFollowsTheLabels(t *testing.T) {
	s := newSite(t)
	theirs, ours := s.session("theirs"), s.session("ours")
	do(t, theirs, command("Rotate the keys"))
	b := s.signedIn("red")
	b.sees("#who", "team=red")
	b.sees("#status", "Live")
	b.sees(".empty", "Nothing is waiting")

	do(t, ours, fsm.Label{Labels: map[string]string{"team": "red"}})
	do(t, ours, command("Run the tests"))
	b.sees(".request", "Run the tests")
	b.until(`document.title === "(1) Turnstile"`)
	do(t, ours, fsm.Label{Labels: map[string]string{"team": "blue"}})
	b.until(`document.title === "Turnstile"`)
	b.forgets("Run the tests")
	do(t, ours, fsm.Label{Labels: map[string]string{"team": "red"}})
	b.sees(".request", "Run the tests")
	b.counts(".request", 1)
}
