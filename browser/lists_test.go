package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"

	"github.com/turnstile/turnstile/fsm"
)

func TestADenialCarriesItsReason(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")
	b.enter(".reason", "ask the data team\r") // Neither the keys a and d nor Enter answer from here.
	b.click(`[data-option="deny"]`)
	b.sees(".outcome", "ask the data team")
	resolution, _ := state(t, session).Resolution("p1")
	same(t, fmt.Sprint(resolution.Outcome, ": ", resolution.Reason), "denied: ask the data team")
}

func TestTheInboxCountsAllAndIsFilteredAndPaged(t *testing.T) {
	s := newSite(t)
	shop, docs := s.session("shop"), s.session("docs")
	for i := range 129 {
		do(t, shop, command(fmt.Sprintf("Job %d.", i+1)))
	}
	do(t, docs, edits("a", "b"))
	b := s.signedIn("operator")
	b.until(`document.title === "(130) Turnstile"`)
	b.sees(".summary", "130 waiting")

	b.click(`[rel="next"]`)
	b.sees(".request:first-child", "Job 26.")
	b.counts(".request", 25)
	b.click(`[rel="prev"]`)
	b.sees(".request:first-child", "Job 1.")

	b.pick(`[name="kind"]`, "edit")
	b.sees(".summary", "1 matching")
	b.counts(".request", 1)
	b.enter(`[name="search"]`, "sho")
	b.sees(".empty", "Nothing matches")
	b.reload()
	b.sees(".empty", "Nothing matches")
	b.pick(`[name="kind"]`, "")
	b.sees(".summary", "129 matching")
	b.sees("#count", "130")
}

func TestSessionsAreFoundByAPartAndTheAddressKeepsIt(t *testing.T) {
	s := newSite(t)
	for id, init := range map[string]fsm.Init{
		"alpha-1": {Agent: "claude", Cwd: "/srv/shop", Labels: map[string]string{"team": "red", "env": "prod"}},
		"beta-2":  {Agent: "codex", Cwd: "/srv/docs", Labels: map[string]string{"team": "red", "env": "test"}},
	} {
		check(t, s.agents.Session(id).Init(t.Context(), init))
	}
	b := s.signedIn("operator")
	b.click("#to-sessions")
	finds := func(want string) {
		b.until(script(`[...document.querySelectorAll(".sessions a")].map((a) => a.text).join() === %s`, want))
	}
	for _, c := range [][2]string{{"PHA", "alpha-1"}, {"v/doc", "beta-2"}, {"clau", "alpha-1"}, {"team=red", "alpha-1,beta-2"}, {"team=red env=test", "beta-2"}} {
		b.enter(`[name="search"]`, c[0])
		finds(c[1])
	}

	b.click(".sessions a")
	b.sees("h1", "beta-2")
	b.text(`history.back(); ""`)
	finds("beta-2")
	b.reload()
	finds("beta-2")
	same(t, b.text(`document.querySelector('[name="search"]').value`), "team=red env=test")
}

func TestTheAuditIsSearchedPagedAndSaved(t *testing.T) {
	s := newSite(t)
	shop, docs := s.session("shop"), s.session("docs")
	do(t, docs, fsm.Label{Labels: map[string]string{"team": "red"}})
	do(t, docs, runs("Publish", "git push"))
	do(t, docs, fsm.Answer{Permission: "p1", Effect: fsm.Allow, Reason: "Looks right"}, as("reviewer"))
	for i := range 60 {
		check(t, shop.Deny(t.Context(), do(t, shop, runs("Job", fmt.Sprint("job ", i+1))).Permission))
	}
	b := s.signedIn("auditor")
	b.click("#to-audit")
	b.sees(".summary", "61 requests")
	b.sees(".audit tr:first-child", "job 60")
	b.click(`[rel="next"]`)
	b.sees(".audit tr:last-child", "git push")
	b.counts(".audit tbody tr", 11)

	b.pick(`[name="to"]`, time.Now().AddDate(0, 0, -2).Format(time.DateOnly))
	b.sees(".empty", "None fits")
	b.pick(`[name="to"]`, "")
	b.enter(`[name="labels"]`, "red\r")
	b.sees(".error", "is not a label")
	b.enter(`[name="labels"]`, "team=red\r")
	b.sees(".summary", "1 request,")
	b.visit("audit&search=reviewer")
	b.sees(".audit tbody", "Alloweduser:reviewerLooks right")
	b.counts(".audit tbody tr", 1)

	dir := t.TempDir()
	b.run(send(cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir}))
	b.click(".csv")
	var saved []byte
	for deadline, poll := time.Now().Add(patience), time.Tick(20*time.Millisecond); len(saved) == 0 && time.Now().Before(deadline); <-poll {
		saved, _ = os.ReadFile(filepath.Join(dir, "turnstile-audit.csv"))
	}
	if lines := strings.Split(strings.TrimSpace(string(saved)), "\n"); len(lines) != 2 || !strings.Contains(lines[1], "user:reviewer") {
		t.Fatalf("saved %q", saved)
	}

	b.click(".audit a")
	b.sees(".record .command", "git push")
}

func TestARefreshDuringAReadOfTheAuditIsNotLost(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	b := s.signedIn("auditor")
	read, pressed := make(chan struct{}), make(chan struct{})
	mend := s.intercept("/v1/audit", func(w http.ResponseWriter, r *http.Request) {
		page := httptest.NewRecorder()
		s.handler.ServeHTTP(page, r)
		close(read)
		<-pressed
		_, _ = page.Body.WriteTo(w)
	})
	b.visit("audit")
	<-read
	mend()

	do(t, session, runs("Publish", "git push"))
	b.click(".refresh")
	close(pressed)
	b.sees(".audit", "git push")
}
