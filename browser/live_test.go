package browser

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/turnstile/turnstile/fsm"
)

// slowClick lets something happen between the press of the mouse and its release.
func (b *tab) slowClick(selector string, meanwhile func()) {
	b.t.Helper()
	at := b.aim(selector)
	left := []chromedp.MouseOption{chromedp.ButtonLeft, chromedp.ClickCount(1)}
	b.run(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, at[0], at[1], left...))
	meanwhile()
	b.run(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, at[0], at[1], left...))
}

func TestAClickOnASessionOutlastsUpdates(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	b := s.signedIn("operator")
	b.click("#to-sessions")

	b.slowClick(".sessions a", func() {
		do(t, session, fsm.Report{Model: "small"})
		s.session("a-new-one")
		b.sees(".sessions", "small")
		b.sees(".sessions", "a-new-one")
	})
	b.sees("h1", "build")
}

func TestTheListOfSessionsIsSortedOnceThePointerHasLeft(t *testing.T) {
	s := newSite(t)
	s.session("build")
	b := s.signedIn("operator")
	b.click("#to-sessions")
	b.aim(".sessions a")
	s.session("a-new-one")
	b.sees(".sessions tr:last-child", "a-new-one")
	b.moveTo(point{1, 1})
	b.sees(".sessions tr:first-child", "a-new-one")
}

func TestAClickInTheTimelineOutlastsUpdates(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	version := do(t, session, fsm.ReportActivity{Content: "the one"}).State.Version
	b := s.signedIn("operator")
	b.visit("session=build")

	b.slowClick(".timeline a", func() {
		do(t, session, fsm.ReportActivity{Content: "a later one"})
		b.sees(".later", "1 later event")
	})
	b.sees(".past", fmt.Sprintf("version %d of", version))
	b.moveTo(point{1, 1})
	b.sees(".timeline li:first-child", "a later one")
}

func TestUpdatesKeepTheFocusTheScrollAndWhatIsOpen(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, edits("", numberedLines(100)))
	asked := state(t, session).Version
	b := s.signedIn("operator")
	update := func(model string) {
		do(t, session, fsm.Report{Model: model})
		b.sees(".timeline", model)
	}
	b.visit("session=build")
	b.pick(field("mode"), "plan")
	b.enter(".reason", "too long")
	b.text(`document.querySelector(".diff .text").scrollTop = 200; ""`)
	update("small")
	same(t, b.text(script(`[document.activeElement.value, document.querySelector(".diff .text").scrollTop, document.querySelector(%s).value].join()`, field("mode"))),
		"too long,200,plan")

	b.visit(fmt.Sprint("session=build&at=", asked))
	b.click(".event summary")
	b.text(`document.querySelector(".picked .diff .text").scrollTop = 200; ""`)
	update("medium")
	same(t, b.text(`[document.querySelector(".event details").open, document.querySelector(".picked .diff .text").scrollTop].join()`), "true,200")
}

func TestManyTabsShareOneStream(t *testing.T) {
	s := newSite(t)
	var streams atomic.Int32
	s.intercept("/v1/events", func(w http.ResponseWriter, r *http.Request) {
		streams.Add(1)
		defer streams.Add(-1)
		s.handler.ServeHTTP(w, r)
	})
	session := s.session("build")
	var tabs []*tab
	for range 8 {
		tabs = append(tabs, s.signedIn("operator"))
	}
	last := tabs[7]
	same(t, last.text("String(isSecureContext)"), "false")

	do(t, session, command("Run the tests"))
	last.click(`[data-option="allow"]`)
	same(t, outcome(t, session, "p1"), "allowed by user:operator with allow")
	for _, b := range tabs {
		b.sees(".outcome", "Allowed")
	}
	same(t, fmt.Sprint(streams.Load()), "1")

	// Whichever tab leads, another takes over, whether it has left or been frozen.
	for _, b := range tabs[:3] {
		b.run(chromedp.Navigate("about:blank"))
	}
	for _, b := range tabs[3:7] {
		b.run(send(page.SetWebLifecycleState, page.SetWebLifecycleStateParams{State: "frozen"}))
	}
	do(t, session, command("And again"))
	last.sees(".request", "And again")
	last.sees("#status", "Live")
}

func TestTabsOfDifferentTeamsShareNothing(t *testing.T) {
	s := newSite(t)
	theirs := s.session("theirs")
	s.signedIn("red")
	b := s.signedIn("operator")
	do(t, theirs, command("Rotate the keys"))
	b.sees(".request", "Rotate the keys")
}

func TestEventsThatChangeNoRequestAreNotAnsweredWithReads(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")
	b.visit("session=build")
	b.aim(`[data-option="allow"]`)

	var reads atomic.Int32
	s.intercept("/v1/pending", func(w http.ResponseWriter, r *http.Request) {
		reads.Add(1)
		s.handler.ServeHTTP(w, r)
	})
	for i := range 8 {
		do(t, session, fsm.ReportActivity{Content: fmt.Sprint("step ", i)})
		b.sees(".timeline", fmt.Sprint("step ", i))
	}
	// The first connection may still have been catching up.
	if n := reads.Load(); n > 2 {
		t.Errorf("the requests were read %d times", n)
	}
}

func TestAClickInTheAuditOutlastsAFilterThatItApplies(t *testing.T) {
	s := newSite(t)
	do(t, s.session("build"), runs("Publish", "git push"))
	b := s.signedIn("auditor")
	b.click("#to-audit")
	b.sees(".audit", "git push")
	b.enter(`[name="search"]`, "push")
	b.slowClick(".audit a", func() { b.until(`location.hash.includes("push")`) })
	b.sees(".record", "git push")
}
