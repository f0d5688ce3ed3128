package browser

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func TestALateAnswerIsToldWhoWonWhileTheAgentGoesOn(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")

	s.intercept("/allow", func(w http.ResponseWriter, r *http.Request) {
		if err := session.Deny(r.Context(), "p1", as("reviewer")); err != nil {
			t.Error(err)
		}
		s.handler.ServeHTTP(w, r)
	})
	b.click(`[data-option="allow"]`)
	b.sees(".outcome", "too late. Denied by user:reviewer")
	do(t, session, command("Try again"))
	b.sees(".request", "Try again")
	b.sees(".outcome", "too late. Denied by user:reviewer")
}

func TestAFailedRefreshIsShownAndTriedAgain(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	b := s.signedIn("operator")
	b.sees(".empty", "Nothing is waiting")

	mend := s.intercept("/v1/pending", badGateway)
	do(t, session, command("Run the tests"))
	b.sees("#status", "Out of date")
	b.sees("#offline", "status 502")
	mend()
	b.sees(".request", "Run the tests")
	b.sees("#status", "Live")
	b.lacks("#offline")
}

func TestAReadThatHangsBesideOneThatFailsIsTriedAgainToo(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	b := s.signedIn("operator")
	b.visit("session=build")
	b.sees(".timeline", "Mode changed")
	b.rest()

	mend := s.intercept("/v1/", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("session"):
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "/history"):
			badGateway(w, r)
		default:
			s.handler.ServeHTTP(w, r)
		}
	})
	do(t, session, command("Run the tests"))
	b.sees("#status", "Out of date")
	mend()
	b.sees(".request", "Run the tests")
}

func TestAnErrorGoesWhenTheRequestIsSettled(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")

	s.intercept("/allow", badGateway)
	b.click(`[data-option="allow"]`)
	b.sees(".request .error", "status 502")
	check(t, session.Allow(t.Context(), "p1"))
	b.sees(".outcome", "Allowed")
	b.lacks(".error")
}

func TestAFailedRevokeKeepsItsError(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	do(t, session, fsm.Answer{Permission: "p1", Effect: fsm.Allow, Remember: true})
	b := s.signedIn("operator")
	b.visit("session=build")

	mend := s.intercept("DELETE", badGateway)
	b.click(".grants button")
	b.sees(".error", "status 502")
	do(t, session, fsm.ReportActivity{Content: "still working"})
	b.sees(".timeline", "still working")
	b.sees(".error", "status 502")

	mend()
	b.click(".grants button")
	b.counts(".grants .ended", 1)
	b.lacks(".error")
}

func TestAPickerDropsARefusedValueAndReportsEachRefusal(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	link := turnstile.InEpoch(do(t, session, fsm.Attach{ID: "link", Report: fsm.Report{Mode: "ask", Model: "large"}}).State.Link.Epoch)
	b := s.signedIn("operator")
	b.visit("session=build")
	showsAsk := script(`document.querySelector(%s).value === "ask"`, field("mode"))

	for range 2 {
		b.choose("mode", "plan")
		b.sees(".wanted", "plan")
		b.lacks(".picker .error")
		do(t, session, fsm.SetResult{Setting: "mode", Wish: state(t, session).Setting("mode").Wish.ID, Refusal: "not in a turn"}, link)
		b.sees(".picker .error", "not in a turn")
		b.until(showsAsk)
	}

	b.choose("mode", "yolo")
	b.sees(".picker .error", `That is more than this session is permitted: mode "yolo"`)
	b.until(showsAsk)
	do(t, session, fsm.Report{Mode: "plan"}, link)
	b.sees(`[data-setting="mode"] .current`, "plan")
	b.lacks(".picker .error")
}

func TestAnErasedSessionsTextLeavesEveryPage(t *testing.T) {
	for _, address := range []string{"inbox", "sessions", "session=build", "session=build&at=6", "session=build&request=p1", "audit"} {
		t.Run(address, func(t *testing.T) {
			s := newSite(t)
			session := s.session("build")
			do(t, session, fsm.Label{Labels: map[string]string{"client": "hush"}})
			do(t, session, runs("Pay hush", "pay hush"))
			b := s.signedIn("operator")
			b.sees(".request", "hush")
			do(t, session, fsm.Answer{Permission: "p1", Effect: fsm.Allow, Remember: true})
			b.sees(".outcome", "Allowed")
			if address != "inbox" {
				b.visit(address)
				b.lacks(".keys")
			}
			b.sees("main", "hush")
			b.moveTo(point{600, 280}) // A list that is held under the pointer forgets, too.

			check(t, session.Erase(t.Context()))
			b.forgets("hush")
			b.sees("#status", "Live")
		})
	}
}

func TestASessionThatIsErasedDuringAnOutageLeavesTheInbox(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, runs("Pay hush", "pay hush"))
	b := s.signedIn("operator")
	b.click(`[data-option="allow"]`)
	b.sees(".outcome", "Allowed")

	s.stop()
	b.sees("#offline", "Disconnected")
	check(t, session.Erase(t.Context()))
	s.start()
	b.forgets("hush")
}

// muted passes a response on until it is told not to, as a network does that has lost the connection.
type muted struct {
	http.ResponseWriter
	silent *atomic.Bool
}

func (m muted) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m muted) Write(data []byte) (int, error) {
	if m.silent.Load() {
		return len(data), nil
	}
	return m.ResponseWriter.Write(data)
}

func TestAStreamThatFallsSilentIsReplaced(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	var silent atomic.Bool
	mend := s.intercept("/v1/events", func(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(muted{w, &silent}, r) })
	b := s.signedIn("operator")
	b.sees(".empty", "Nothing is waiting")
	b.rest()

	mend()
	silent.Store(true)
	do(t, session, command("Run the tests"))
	b.sees(".request", "Run the tests")
}

func TestACardIsNotTakenForAnotherRequestWithItsID(t *testing.T) {
	s, restored := newSite(t), newSite(t)
	do(t, s.session("build"), runs("Test", "make test"))
	do(t, restored.session("build"), runs("Clean up", "dropdb prod"))
	b := s.signedIn("operator")
	b.sees(".command", "make test")

	s.stop()
	s.intercept("/", restored.handler.ServeHTTP)
	s.start()
	b.sees(".command", "dropdb prod")
	b.forgets("make test")
}

func TestGrantsForEditsAreToldApartAndExpire(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	b := s.signedIn("operator")
	b.visit("session=build")
	do(t, session, edits("a\n", "b\n"))
	do(t, session, fsm.Answer{Permission: "p1", Effect: fsm.Allow, Remember: true, RememberFor: 4 * time.Second})
	b.sees(".grants code", "a.txt\n-a\n+b")
	b.sees(".grants .end span", "No longer holds")
}
