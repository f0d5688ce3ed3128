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
	b.sees(".request.sought:focus", "Third")
	b.press("a")
	b.sees(".request.sought .outcome", "Allowed by user:operator")

	b.text(script("location.hash = %s", address+"p1"))
	b.sees(".missed", "Request p1 was denied")
	b.text(script("location.hash = %s", address+"p9"))
	b.sees(".missed", "is not here")
	b.text(script("location.hash = %s", address+"p2"))
	b.sees(".request.sought:focus", "Second")
	b.lacks(".missed:not([hidden])")
}
