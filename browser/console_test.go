package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func command(title string) fsm.Ask {
	return fsm.Ask{Title: title, Kind: fsm.KindExecute, Input: json.RawMessage(`{"command": ["sh", "-c", "make test"]}`)}
}

func outcome(t *testing.T, session *turnstile.Session, permission string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	resolution, err := session.Await(ctx, permission)
	check(t, err)
	return fmt.Sprintf("%s by %s with %s", resolution.Outcome, resolution.Actor, resolution.Option)
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAnApprovalReachesTheAgentAndASecondTab(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	first, second := s.signedIn("operator"), s.signedIn("reviewer")
	first.sees(".empty", "Nothing is waiting")

	do(t, session, command("Run the tests"))
	first.sees(".command", "sh -c 'make test'")
	second.sees(".request", "Run the tests")
	second.until(`document.title === "(1) Turnstile"`)
	height := `String(document.querySelector(".request").offsetHeight)`
	before := second.text(height)

	first.click(`[data-option="allow"]`)
	same(t, outcome(t, session, "p1"), "allowed by user:operator with allow")
	second.sees(".outcome", "Allowed by user:operator")
	second.lacks(".request button")
	same(t, second.text(height), before)
}

func TestALateAnswerIsToldWhoWon(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")
	b.sees(".request", "Run the tests")

	s.handler.Drain() // The tab can answer, but hears of nothing.
	b.text(`fetch = ((real) => (url, init) => url === "v1/pending" ? new Promise(() => {}) : real(url, init))(fetch); ""`)
	check(t, session.Deny(t.Context(), "p1", turnstile.As(fsm.Actor{Kind: fsm.ActorService, ID: "bot"})))
	b.text(`document.querySelector('[data-option="allow"]').click(); ""`)
	b.sees(".outcome", "too late. Denied by service:bot")
}

func TestTheInboxWorksByKeyboard(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("First"))
	do(t, session, command("Second"))
	do(t, session, fsm.Ask{Title: "Third", Options: []fsm.Option{{ID: "ever", Name: "OK", Kind: fsm.AllowAlways}}})
	b := s.signedIn("operator")
	b.sees(".request", "Third")

	b.press("ajjd") // With no request in focus, the first key does nothing.
	same(t, outcome(t, session, "p2"), "denied by user:operator with deny")
	b.press("ka")
	same(t, outcome(t, session, "p1"), "allowed by user:operator with allow")
	b.sees(".outcome", "Denied")
	b.press("ja")
	b.sees(".error", "cannot be allowed just once")
	b.sees(`[data-option="ever"]`, "allow always")
	b.press("\t\t\r")
	same(t, outcome(t, session, "p3"), "allowed by user:operator with ever")
}

func TestAModeIsChangedAndItsPastIsPicked(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	before, err := session.State(t.Context())
	check(t, err)
	b := s.signedIn("operator")
	b.click("#to-sessions")
	b.click(".sessions a")

	const current = `[data-setting="mode"] .current`
	b.choose("mode", "plan")
	b.sees(current, "plan")
	state, err := session.State(t.Context())
	check(t, err)
	same(t, state.Mode, "plan")
	b.choose("mode", "yolo")
	b.sees(".picker .error", "ceiling")
	b.choose("thought", "8000")
	b.sees(`[data-setting="thought"] .current`, "8000")
	b.sees(".timeline li:first-child", "Thought level changed")

	b.click(fmt.Sprintf(`.timeline [data-version="%d"]`, before.Version))
	b.sees(".past", fmt.Sprintf("version %d of %d", before.Version, before.Version+2))
	b.sees(current, "ask")
	b.lacks(".picker button")
	b.click(".past a")
	b.sees(current, "plan")
}

func TestAWantedModeIsShownUntilTheAgentConfirmsIt(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	link := turnstile.InEpoch(do(t, session, fsm.Attach{ID: "link", Report: fsm.Report{Mode: "ask", Model: "large"}}).State.Link.Epoch)
	b := s.signedIn("operator")
	b.text(`location.hash = "session=build"`)

	b.choose("mode", "plan")
	b.sees(".wanted", "wanted: plan")
	b.sees(`[data-setting="mode"] .current`, "ask")
	do(t, session, fsm.Report{Mode: "plan"}, link)
	b.sees(`[data-setting="mode"] .current`, "plan")
	b.lacks(".wanted")
}

func TestAnAnswerIsRememberedAndRevoked(t *testing.T) {
	s := newSite(t)
	session := s.session("..")
	do(t, session, command("Run the tests"))
	b := s.signedIn("operator")
	b.click(".remember input")
	b.click(`[data-option="allow"]`)
	b.sees(".outcome", "Allowed")

	b.click(".request .meta a")
	b.sees(".grants", "Run the tests")
	b.click(".grants button")
	b.sees(".grants", "None")
	if state, err := session.State(t.Context()); err != nil || len(state.Grants) > 0 {
		t.Fatalf("grants %v, error %v", state.Grants, err)
	}
}

func TestALongTimelineIsReadInPages(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	var version uint64
	for i := range 150 {
		version = do(t, session, fsm.ReportActivity{Content: fmt.Sprint("step ", i)}).State.Version
	}
	b := s.signedIn("operator")
	b.text(`location.hash = "session=build"`)
	b.until(`document.querySelectorAll(".timeline li").length === 100`)
	b.click(".history button")
	b.until(script(`[...document.querySelectorAll(".timeline a")].filter((a, i) => a.dataset.version == %[1]s - i).length === %[1]s`, version))
	b.lacks(".history button")
}

func TestHostileTextIsOnlyText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>"'`
	s := newSite(t)
	session := s.agents.Session(markup)
	check(t, session.Init(t.Context(), fsm.Init{
		Agent: markup, Labels: map[string]string{markup: markup}, Modes: []fsm.Choice{{ID: markup, Name: markup}}, Mode: markup,
	}))
	do(t, session, fsm.Ask{
		Title: markup, Description: markup, Kind: markup, Paths: []string{markup},
		Input:   json.RawMessage(`{"command": "echo \u202Egnp.exe\u001b[2K a\u200db \u26a0\ufe0f\u00a0#\u2800"}`),
		Content: json.RawMessage(script(`[{"type": "diff", "path": %[1]s, "newText": %[1]s}, null, 7, {"text": {}}]`, markup)),
		Options: []fsm.Option{{ID: markup, Name: markup, Kind: fsm.AllowOnce}},
	})
	b := s.signedIn("operator")
	const planted = "main img, main script"

	b.sees(".request h3", markup)
	b.sees(".diff .added", markup)
	b.sees(".command", "echo ⟨U+202E⟩gnp.exe⟨U+001B⟩[2K a⟨U+200D⟩b \u26a0\ufe0f⟨U+00A0⟩#⟨U+2800⟩")
	b.until(script("!document.querySelector(%s)", planted))
	b.click("#to-sessions")
	b.sees(".sessions a", markup)
	b.until(script("!document.querySelector(%s)", planted))
	b.click(".sessions a")
	b.sees("h1", markup)
	b.sees(".timeline", markup)
	b.until(script("!document.querySelector(%s)", planted))
	b.click(".request button")
	b.sees(".outcome", markup)
}

func TestADiffShowsChangesInTheirContext(t *testing.T) {
	s := newSite(t)
	do(t, s.session("build"), fsm.Ask{Title: "Edit", Kind: fsm.KindEdit, Content: json.RawMessage(script(
		`[{"type": "diff", "path": "a.txt", "oldText": %s, "newText": %s}]`, "1\n2\n3\n4\n5\nold\n6\n7\n", "1\n2\n3\n4\n5\nnew\n6\nmore\n7\n"))})
	b := s.signedIn("operator")
	b.sees(".diff figcaption", "+2 −1")
	same(t, b.text(`[...document.querySelectorAll(".diff .text > div > div")].map((row) => row.textContent).join("|")`),
		"…2 unchanged lines| 3| 4| 5|-old|+new| 6|+more| 7")
}

func TestADisconnectionIsShownAndMended(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, command("Before"))
	b := s.signedIn("operator")
	b.sees(".request", "Before")

	s.stop()
	b.sees("#offline", "Disconnected")
	b.click(`[data-option="allow"]`)
	b.sees(".request .error", "cannot be reached")
	do(t, session, command("Meanwhile"))
	check(t, session.Deny(t.Context(), "p1"))
	s.start()
	b.sees(".request", "Meanwhile")
	b.sees(".outcome", "Denied")
	b.lacks("#offline")
}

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
