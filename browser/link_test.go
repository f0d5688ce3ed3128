package browser

import (
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestTheLinkOfAWebhookOpensOnItsRequest(t *testing.T) {
	s := newSite(t)
	session := s.session("a&b #1")
	for _, title := range []string{"First", "Second", "Third"} {
		do(t, session, fsm.Ask{Title: title, Kind: fsm.KindExecute})
	}
	check(t, session.Deny(t.Context(), "p1"))
	const address = "#session=a%26b+%231&request="

	b := openTab(t, s.url()+"/"+address+"p3")
	b.click("#token")
	b.press("operator\r")
	b.sees(".request", "Third")
	b.counts(".request", 1)
	b.click(`[data-option="allow"]`)
	b.sees(".outcome", "Allowed by user:operator")
	same(t, outcome(t, session, "p3"), "allowed by user:operator with allow")

	b.visit(address + "p1")
	b.sees(`.request[data-outcome="denied"]`, "First")
	b.visit(address + "p9")
	b.sees(".missed", "is not here")
	b.lacks(".request")

	b.click("#to-inbox")
	b.click(".request .permalink")
	b.sees(".record", "Second")
	same(t, b.text("location.hash"), address+"p2")
}
