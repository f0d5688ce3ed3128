package browser

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

// rows gives each row of a diff as its cells, apart by commas.
const rows = `[...document.querySelectorAll(".diff .rows > div")].map((row) => [...row.children].map((cell) => cell.textContent).join()).join("|")`

func numberedLines(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "line %d of a file that is long enough\n", i+1)
	}
	return text.String()
}

func TestAChangeIsShownAsItIs(t *testing.T) {
	large := numberedLines(1000)
	fragment := edits("a\nb", "a\nc")
	fragment.Tool = "Edit"
	patch := fsm.Ask{Kind: fsm.KindEdit, Content: json.RawMessage(script(`[{"type": "text", "text": %s}]`, "update a.txt\n@@ -7,2 +7,2 @@\n a\n-b\n+c\n-not of the hunk\n"))}
	for name, c := range map[string]struct {
		ask           fsm.Ask
		caption, rows string
	}{
		"in its context, with numbers": {
			edits("1\n2\n3\n4\n5\nold\n6\n7\n", "1\n2\n3\n4\n5\nnew\n6\nmore\n7\n"), "+2 −1",
			",,,2 unchanged lines|3,3, ,3|4,4, ,4|5,5, ,5|6,,-,old|,6,+,new|7,7, ,6|,8,+,more|8,9, ,7",
		},
		"one line of a large file": {
			edits(large, strings.Replace(large, "line 2 of", "row 2 of", 1)), "+1 −1",
			strings.ReplaceAll("1,1, ,line 1…|2,,-,line 2…|,2,+,row 2…|3,3, ,line 3…|4,4, ,line 4…|5,5, ,line 5…|,,,995 unchanged lines", "…", " of a file that is long enough"),
		},
		"line endings":           {edits("a\nb\n", "a\r\nb\r\n"), "Only line endings change", "1,,-,aLF|2,,-,bLF|,1,+,aCRLF|,2,+,bCRLF"},
		"the last line's break":  {edits("a\n", "a"), "+1 −1", "1,,-,a|,1,+,ano line break"},
		"a file that keeps CRLF": {edits("a\r\nb", "a\r\nc"), "+1 −1", "1,1, ,a|2,,-,b|,2,+,c"},
		"a whole file":           {edits("", "a\n"), "a.txt+1This is the whole file. If one exists, it is replaced", ",1,+,a"},
		"part of a file":         {fragment, "part of the file +1 −1", " ,a|-,b|+,c"},
		"a patch":                {patch, "+1 −1", ",,,update a.txt|,,,@@ -7,2 +7,2 @@|7,7, ,a|8,,-,b|,8,+,c|,,,-not of the hunk"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			do(t, s.session("build"), c.ask)
			b := s.signedIn("operator")
			b.sees(".diff", c.caption)
			same(t, b.text(rows), c.rows)
		})
	}
}

func TestAChangeThatCannotBeShownSaysSo(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, edits(strings.Repeat("a", 70_000), strings.Repeat("b", 70_000)))
	do(t, session, edits("", numberedLines(3000)))
	do(t, session, fsm.Ask{Kind: fsm.KindEdit, Paths: []string{"a.txt"}})
	do(t, session, fsm.Ask{Kind: fsm.KindEdit, Content: json.RawMessage(script(`[{"type": "text", "text": %s}]`, numberedLines(3000)))})
	b := s.signedIn("operator")
	b.sees(".request:nth-child(1) .remark", "This change cannot be shown")
	b.sees(".request:nth-child(2) .remark", "This is not the whole change")
	b.sees(".request:nth-child(2) figcaption", "+3000")
	b.sees(".request:nth-child(3) .remark", "The agent sent no diff")
	b.sees(".request:nth-child(4) .remark", "The change cannot be shown in full")
}

func TestACardLeavesNothingOut(t *testing.T) {
	s := newSite(t)
	session := s.agents.Session("build")
	check(t, session.Init(t.Context(), fsm.Init{Agent: "claude", Cwd: "/srv/shop", Labels: map[string]string{"env": "prod"}}))
	do(t, session, fsm.Ask{Title: "Refund", Kind: fsm.KindExecute, Tool: "Bash", Input: json.RawMessage(
		`{"command": "refund", "order": 1234567890123456789, "deep": [{"rate": 0.10000000000000000001}], "text": "7", "again": "refund", "unsandboxed": true}`)})
	do(t, session, fsm.Ask{Title: "Elsewhere", Dir: "/etc", Input: json.RawMessage(`[1e400]`)})
	b := s.signedIn("operator")

	b.sees(".request .tool", "Bash")
	b.sees(".request .facts", "AgentclaudeDirectory/srv/shop")
	b.sees(".request .facts", "env=prod")
	b.sees(".arguments", "order1234567890123456789")
	b.sees(".arguments", `"rate": 0.10000000000000000001`)
	b.sees(".arguments", `text"7"againrefundunsandboxedtrue`)
	b.sees(".request:last-child .facts", "Directory/etc")
	b.sees(".request:last-child .block", "1e400")
}

func TestRightToLeftLettersDoNotReorderACommand(t *testing.T) {
	s := newSite(t)
	do(t, s.session("build"), runs("Copy", "cp א ב"))
	b := s.signedIn("operator")
	b.sees(".command", "cp")
	same(t, b.text(`{
		const left = (i) => {
			const range = new Range(), text = document.querySelector(".command pre").firstChild;
			range.setStart(text, i), range.setEnd(text, i + 1);
			return range.getBoundingClientRect().left };
		String(left(3) < left(5)) }`), "true")
}

func TestWhatIsAboveTheCeilingIsMarked(t *testing.T) {
	s := newSite(t)
	session := s.session("build")
	do(t, session, fsm.Ask{Title: "Leave plan mode", Kind: fsm.KindSwitchMode, Options: []fsm.Option{
		{ID: "yolo", Name: "Yes, never ask", Kind: fsm.AllowAlways}, {ID: "ask", Name: "Yes", Kind: fsm.AllowOnce},
	}})
	b := s.signedIn("operator")
	b.visit("session=build")

	b.sees(".refusals", "Yes, never ask – That is more than this session is permitted")
	b.counts(".request [aria-disabled]", 1)
	b.click(`[data-option="yolo"][aria-disabled]`)
	same(t, b.text(`[...document.querySelectorAll('[data-setting="mode"] option:disabled:not([hidden])')].map((o) => o.text).join()`), "yolo (above the ceiling)")
	b.click(`[data-option="ask"]`)
	same(t, outcome(t, session, "p1"), "allowed by user:operator with ask")
}
