package browser

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func work(t *testing.T, session *turnstile.Session, steps int) (version uint64) {
	for i := range steps {
		version = do(t, session, fsm.ReportActivity{Content: fmt.Sprint("step ", i)}).State.Version
	}
	return version
}

func TestALongTimelineIsReadInPages(t *testing.T) {
	s := newSite(t)
	version := work(t, s.session("build"), 150)
	b := s.signedIn("operator")
	b.visit("session=build")
	b.counts(".timeline li", 100)
	b.click(".earlier")
	b.until(script(`[...document.querySelectorAll(".timeline a")].filter((a, i) => a.dataset.version == %[1]s - i).length === %[1]s`, version))
	b.lacks(".earlier")
}

func TestAnOldEventsAddressShowsItsOwnRequestAndWhoAllowedIt(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, runs("Publish", "git push"))
	do(t, session, runs("Clean up", "dropdb prod"))
	work(t, session, 120)
	allowed := do(t, session, fsm.Answer{Permission: "p1", Effect: fsm.Allow, Reason: "Looks right"}, as("reviewer")).State.Version
	work(t, session, 299)
	do(t, session, fsm.Label{Labels: map[string]string{"env": "later"}})

	b := s.signedIn("auditor")
	b.visit(fmt.Sprint("session=build&at=", allowed))
	b.reload()
	b.sees(".event", "By user:reviewer")
	b.sees(".picked .command", "git push")
	b.counts(".picked .request", 1)
	b.sees(".grounds", "OptionAllowReasonLooks right")
	same(t, b.text(`document.querySelector(".picked .facts").textContent`), "Modeask") // The label came later.
	b.sees(".others", "p2 · dropdb prod")
	b.sees(".timeline [aria-current]", "p1 · git push")
	b.sees(".later", "250 later events")

	b.click(".later")
	b.sees(".later", "150 later events")
	b.click(".past a")
	b.sees(".later", "Up to date")
	b.visit("session=build&at=9999")
	b.sees(".notice", "no version 9999")
}

func TestAnAutomaticAnswerNamesItsRuleOrGrantAndTheirAuthor(t *testing.T) {
	s := newSite(t)
	s.apply(`rules: [{name: tests, effect: allow, commands: ["go test *"]}]`, as("admin"))
	session := s.session("build")
	byRule := do(t, session, runs("Test", "go test ./...")).State.Version
	do(t, session, runs("Build", "make"))
	do(t, session, fsm.Answer{Permission: "p2", Effect: fsm.Allow, Remember: true}, as("reviewer"))
	byGrant := do(t, session, runs("Build", "make")).State.Version
	revoked := do(t, session, fsm.Revoke{Grant: "g1"}).State.Version
	b := s.signedIn("auditor")
	b.visit("session=build")
	pick := func(version uint64) { b.click(fmt.Sprintf(`.timeline [data-version="%d"]`, version)) }

	pick(byRule)
	b.sees(".picked .command", "go test ./...")
	b.sees(".outcome", "Allowed by rule tests")
	b.sees(".grounds", "tests, in version 1 of the policy, applied by user:admin")
	pick(byGrant)
	b.sees(".outcome", "Allowed by a remembered answer")
	b.sees(".grounds", "g1, given by user:reviewer")
	pick(revoked)
	b.sees(".event", "Remembered answer revoked")
	b.sees(".picked .command", "make")
}

func TestATimelineIsFilteredAndJumpedThrough(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, runs("Publish", strings.Repeat("ls; ", 100)+"git push"))
	check(t, session.Deny(t.Context(), "p1"))
	do(t, session, fsm.Report{Mode: "plan"})
	newest := work(t, session, 700)
	b := s.signedIn("operator")
	b.visit("session=build")

	b.pick(`[name="show"]`, "requests")
	b.counts(".timeline li", 2)
	b.enter(`[name="find"]`, "DENIED push")
	b.counts(".timeline li", 1)
	b.click(".timeline a")
	b.sees(".picked .command", "git push")
	b.reload()
	b.sees(".timeline [aria-current]", "Permission denied")
	b.counts(".timeline li", 1)

	b.enter(".jump input", "v400\r")
	b.sees(".timeline [aria-current]", "v400")
	b.sees(".past", "version 400 of")
	b.enter(".jump input", time.Now().Add(time.Hour).Format(time.DateTime)+"\r")
	b.sees(".past", fmt.Sprintf("version %d of", newest))
	b.enter(".jump input", "2001-02-03\r")
	b.sees(".past", "version 1 of")
	b.enter(".jump input", "soon\r")
	b.sees(".jump .error", "Give a version")
}
