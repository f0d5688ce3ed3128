package browser

import (
	"strconv"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func TestTheInboxAndTheTimelineFollowShortPages(t *testing.T) {
	s := newSite(t)
	session := s.session("large")
	text := []byte(strconv.Quote(strings.Repeat("word ", 12_000)))
	for range 20 {
		do(t, session, fsm.Ask{Title: "Write a file", Input: text})
	}
	// The older hundred events, which hold the requests, are more than a page.
	var version uint64
	for range 100 {
		version = do(t, session, fsm.ReportActivity{Content: "working"}).State.Version
	}

	b := s.signedIn("operator")
	b.until(`document.querySelectorAll(".request").length === 20`)
	b.click("#to-sessions")
	b.click(".sessions a")
	b.click(".history .earlier")
	b.until(script(`document.querySelectorAll(".timeline li").length === %s`, version))
}
