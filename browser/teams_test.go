package browser

import (
	"testing"

	"github.com/chromedp/cdproto/page"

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

// A team's stream lacks the end of a session of which it has carried no event.
func TestATeamsPagesForgetAnIdleSessionThatIsErased(t *testing.T) {
	const shortIntervals = `setInterval = ((real) => (task, delay) => real(task, Math.min(delay, 2000)))(setInterval)`
	for _, address := range []string{"inbox", "session=build", "audit"} {
		t.Run(address, func(t *testing.T) {
			s := newSite(t)
			session := s.session("build")
			do(t, session, fsm.Label{Labels: map[string]string{"team": "red"}})
			do(t, session, runs("Pay hush", "pay hush"))
			b := s.signedIn("red")
			b.visit(address)
			b.run(send(page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: shortIntervals}))
			b.reload()
			b.sees("main", "hush")
			b.rest()

			check(t, session.Erase(t.Context()))
			b.forgets("hush")
		})
	}
}
