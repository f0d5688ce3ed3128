package browser

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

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
	b.sees(".error", "Choose one of its buttons")
	b.sees(`[data-option="ever"]`, "allow always")
	b.press("\t\t\t\t\t\r")
	same(t, outcome(t, session, "p3"), "allowed by user:operator with ever")
}

func TestAModeIsChangedAndItsPastIsPicked(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	before := state(t, session)
	b := s.signedIn("operator")
	b.click("#to-sessions")
	b.click(".sessions a")

	const current = `[data-setting="mode"] .current`
	b.choose("mode", "plan")
	b.sees(current, "plan")
	same(t, state(t, session).Mode, "plan")
	b.choose("thought", "8000")
	b.sees(`[data-setting="thought"] .current`, "8000")
	b.sees(".timeline li:first-child", "Thought level changed")

	b.click(fmt.Sprintf(`.timeline [data-version="%d"]`, before.Version))
	b.sees(".past", fmt.Sprintf("version %d of %d", before.Version, before.Version+2))
	b.sees(current, "ask")
	b.lacks(".picker button:enabled")
	b.click(".past a")
	b.sees(current, "plan")
}

func TestAWantedModeIsShownUntilTheAgentConfirmsIt(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	link := turnstile.InEpoch(do(t, session, fsm.Attach{ID: "link", Report: fsm.Report{Mode: "ask", Model: "large"}}).State.Link.Epoch)
	b := s.signedIn("operator")
	b.visit("session=build")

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
	b.sees(".outcome", "remembered for this session")

	b.click(".request .meta a")
	b.sees(".grants", "Run the tests")
	b.click(".grants button")
	b.sees(".grants .end span", "No longer holds")
	same(t, fmt.Sprint(state(t, session).Grants), "[]")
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
	b.click(`.timeline [data-type="permission_resolved"] a`)
	b.sees(".grounds", markup)
	b.until(script("!document.querySelector(%s)", planted))
	b.click("#to-audit")
	b.sees(".audit", markup)
	b.until(script("!document.querySelector(%s)", planted))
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
