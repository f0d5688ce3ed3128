package browser

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestSigningIn(t *testing.T) {
	s := newSite(t)
	do(t, s.session("build"), command("Run the tests"))
	b := openTab(t, s.url())
	b.sees("h1", "Sign in")
	b.press("wrong\r")
	b.sees(".error", "not known")
	b.press("\b\b\b\b\bauditor\r")
	b.sees(".request", "cannot answer")
	b.lacks(".request button")

	other := openTab(t, s.url()+"/#sessions")
	other.sees("#who", "user:auditor")
	other.click("#sign-out")
	other.sees("h1", "Sign in")
	b.sees("h1", "Sign in")
}

func TestASignInLinkWorksOnceAndLeavesNoTrace(t *testing.T) {
	s := newSite(t)
	link := s.handler.SignInLink(s.url(), "operator")
	b := openTab(t, link)
	b.sees("#who", "user:operator")
	for _, entry := range get(b, chromedp.NavigationEntries()).Entries {
		if strings.Contains(entry.URL, "ticket") || strings.Contains(entry.URL+entry.UserTypedURL, "operator") {
			t.Errorf("the history holds %+v", entry)
		}
	}
	same(t, b.text(`document.cookie + localStorage.length`), "0")

	b.click("#sign-out")
	b.sees("h1", "Sign in")
	openTab(t, link).sees(".error", "has been used")
}

func TestANewTabAmongTwoUsersAsksWhoseItIs(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	s.signedIn("operator")
	s.signedIn("reviewer")

	b := openTab(t, s.url())
	b.sees(".offers button:first-child", "Continue as user:operator")
	b.click(".offers button:last-child")
	b.sees("#who", "user:reviewer")
	b.click(`[data-option="allow"]`)
	same(t, outcome(t, session, "p1"), "allowed by user:reviewer with allow")
}

func TestATabDoesNotAnswerAsAnotherUserThanItShows(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")

	// So it is when another tab has replaced the cookie that a proxy goes by.
	s.intercept("/v1/", func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer reviewer")
		s.handler.ServeHTTP(w, r)
	})
	b.click(`[data-option="allow"]`)
	b.sees(".request .error", "now signed in as user:reviewer")
	waits(t, session, "p1")
}

func TestSigningOutReachesATabThatIsOnAnotherSite(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("elsewhere")) }))
	t.Cleanup(elsewhere.Close)
	for name, back := range map[string]string{"by its address": "location.href = %s", "by the Back button": "history.back(), %s"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			do(t, s.session("build"), command("Run the tests"))
			here, away := s.signedIn("operator"), s.signedIn("operator")
			away.run(chromedp.Navigate(elsewhere.URL))
			here.click("#sign-out")
			here.sees("h1", "Sign in")

			away.text(script(back, s.url()+"/"))
			away.sees("h1", "Sign in")
			away.forgets("Run the tests")
			same(t, away.text(`Object.values(sessionStorage).filter((value) => value === "operator").join()`), "")

			here.press("reviewer\r")
			here.sees("#who", "user:reviewer")
			here.reload()
		})
	}
}

func TestATabWhoseTokenIsWithdrawnSaysSoAndTakesNoOtherUsers(t *testing.T) {
	s := newSite(t)
	s.signedIn("operator")
	b := s.signedIn("reviewer")

	s.intercept("/v1/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer reviewer" {
			r.Header.Set("Authorization", "Bearer withdrawn")
		}
		s.handler.ServeHTTP(w, r)
	})
	do(t, s.session("build"), command("Run the tests"))
	b.sees(".offers button", "Continue as user:operator")
	b.sees(".error", "not known")
}

func TestSigningOutReachesATabThatIsTakingTheToken(t *testing.T) {
	s := newSite(t)
	here := s.signedIn("operator")
	here.aim("#sign-out")
	taken, signedOut := make(chan struct{}, 1), make(chan struct{})
	s.intercept("/v1/me", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			taken <- struct{}{}
			<-signedOut
		}
		s.handler.ServeHTTP(w, r)
	})
	b := openTab(t, s.url())
	<-taken
	b.text(`window.before = true; ""`)
	here.click("#sign-out")
	b.until(`localStorage.length > 0`)
	close(signedOut)

	b.until(`!window.before || document.querySelector("#who").textContent`)
	b.sees("h1", "Sign in")
}
