package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/turnstile/turnstile/fsm"
)

const (
	firstAllow  = `.request:first-child [data-option="allow"]`
	secondAllow = `.request:nth-child(2) [data-option="allow"]`
)

func TestAnAnswerMovesNoOtherRequest(t *testing.T) {
	for name, width := range map[string]int64{"desktop": 1200, "phone": 360} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			session := s.session("build")
			do(t, session, edits("", strings.Repeat("a line\n", 9)))
			do(t, session, runs("Clean up", "dropdb prod"))
			b := s.signedIn("operator")
			b.run(chromedp.EmulateViewport(width, 1400))
			at := b.aim(firstAllow)
			before := b.place(secondAllow)

			b.clickAt(at, 1)
			b.sees(".outcome", "Allowed")
			do(t, session, runs("Go on", "make"))
			b.counts(".request", 3)
			b.rest()
			same(t, fmt.Sprint(b.place(secondAllow)), fmt.Sprint(before))
			b.clickAt(at, 1)
			b.click(`.request:last-child [data-option="deny"]`)
			b.sees(".outcome", "Denied")
			waits(t, session, "p2")
		})
	}
}

func TestTheNextRequestDoesNotTakeTheLastOnesPlace(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, runs("Test", "make test"))
	b := s.signedIn("operator")
	at := b.click(firstAllow)
	b.sees(".outcome", "Allowed")

	do(t, session, runs("Clean up", "dropdb prod"))
	b.sees(".command", "dropdb prod")
	b.rest()
	same(t, b.text(script(`document.elementFromPoint(...%s).closest(".request").dataset.outcome ?? "pending"`, at)), "allowed")
}

func TestAButtonThatComesUnderThePointerTakesOnlyASecondPress(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, runs("Test", "make test"))
	do(t, session, runs("Clean up", "dropdb prod"))
	b := s.signedIn("operator")
	at := b.click(firstAllow)
	b.sees(".outcome", "Allowed")

	b.text(`document.querySelector(".clear").focus(); ""`)
	b.press("\r")
	b.counts(".request", 1)
	b.rest()
	same(t, fmt.Sprint(b.place(firstAllow)), fmt.Sprint(at))
	b.clickAt(at, 1)
	b.sees("#hint", "Nothing was sent")
	waits(t, session, "p2")

	b.clickAt(at, 1)
	same(t, outcome(t, session, "p2"), "allowed by user:operator with allow")
}

func TestADoubleClickRevokesOneGrant(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	for _, target := range []string{"test", "deploy", "clean"} {
		asked := do(t, session, runs("Make", "make "+target))
		do(t, session, fsm.Answer{Permission: asked.Permission, Effect: fsm.Allow, Remember: true}, as("reviewer"))
	}
	b := s.signedIn("operator")
	b.visit("session=build")
	b.sees(".grants li:nth-child(2)", "make deploy")
	b.sees(".grants li:nth-child(2)", "g2, for request p2 by user:reviewer")

	at := b.click(".grants button")
	b.sees(".timeline li:first-child", "revoked")
	b.rest()
	b.clickAt(at, 2)
	b.clickAt(at, 1)
	b.click(".grants li:last-child button")
	b.counts(".grants .ended", 2)
	grants := state(t, session).Grants
	same(t, fmt.Sprint(len(grants), grants[0].ID), "1g2")
}

func TestNoticesMoveNoButton(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")
	const deny = `[data-option="deny"]`
	at := b.aim(deny)

	do(t, s.agents.Session(fsm.NamespaceID), fsm.Freeze{Labels: map[string]string{"team": "red"}, Reason: "A drill"})
	b.sees("#frozen", "A drill")
	s.stop()
	b.sees("#offline", "Disconnected")
	same(t, fmt.Sprint(b.place(deny)), fmt.Sprint(at))
}

func TestANewRequestMovesNoControlOfItsSession(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	do(t, session, fsm.Answer{Permission: "p1", Effect: fsm.Deny, Remember: true})
	b := s.signedIn("operator")
	b.visit("session=build")
	at := b.aim(".grants button")

	do(t, session, runs("Clean up", "dropdb prod"))
	b.sees(".command", "dropdb prod")
	same(t, fmt.Sprint(b.place(".grants button")), fmt.Sprint(at))
}

func TestAKeyAnswersNoRequestThatIsOutOfSight(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	for range 10 {
		do(t, session, runs("Clean up", "dropdb prod"))
	}
	b := s.signedIn("operator")
	b.click(".command pre")
	b.text(`scrollTo(0, 1500); ""`)
	b.press("a")
	b.until(`scrollY < 500`)
	b.press("d")
	same(t, outcome(t, session, "p1"), "denied by user:operator with deny")
}

func TestAnsweredRequestsGoByThemselvesOnlyWhileNoButtonIsInSight(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, runs("Test", "make test"))
	do(t, session, runs("Clean up", "dropdb prod"))
	b := s.signedIn("operator")
	b.click(firstAllow)
	b.sees(".outcome", "Allowed")
	b.moveTo(point{1, 1})
	// The page's clock runs a hundred times as fast.
	b.text(`Date.now = ((now, start) => () => start + 100 * (now() - start))(Date.now, Date.now()); window.tidied = 0;
		setTimeout = ((real) => (task, delay) => real(() => { tidied += delay === 5000; task() }, delay === 5000 ? 50 : delay))(setTimeout); ""`)
	b.until("tidied > 10")
	b.counts(".request", 2)

	check(t, session.Deny(t.Context(), "p2"))
	b.counts(".request", 0)
}

func TestRequestsThatOthersAnswerDoNotBuryTheOneThatWaits(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	for range 20 {
		do(t, session, command("Run the tests"))
	}
	b := s.signedIn("operator")
	b.counts(".request", 20)
	for i := range 19 {
		check(t, session.Deny(t.Context(), fmt.Sprint("p", i+1)))
	}
	b.until(`document.querySelector(".request:not([data-outcome])").offsetTop < 1.5 * innerHeight && document.title === "(1) Turnstile"`)
}

func TestOnAPhoneASessionsPageHoldsStill(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	b := s.signedIn("operator")
	b.run(chromedp.EmulateViewport(390, 844, chromedp.EmulateMobile, chromedp.EmulateTouch))
	b.visit("session=build")
	b.sees(".timeline", "Mode changed")
	at := b.place(field("mode"))

	do(t, session, runs("Clean up", "dropdb prod"))
	b.sees(".rest", "Show 1 new request")
	b.sees(".later", "1 later event")
	same(t, fmt.Sprint(b.place(field("mode"))), fmt.Sprint(at))
	b.click(".rest button")
	b.sees(".command", "dropdb prod")

	for range 2 {
		b.click(".timeline li:last-child a")
		b.until(`document.querySelector(".past")?.checkVisibility() && document.querySelector(".past").getBoundingClientRect().top >= 0`)
	}
}
