package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/escape"
	"github.com/turnstile/turnstile/internal/testkit"
)

const hostile = "a\x1b[2J\r\n\u009b\u202e\u2066\x7f\u2028\U000e0041z"

func TestTextFromAgentsNeverReachesTheTerminalRaw(t *testing.T) {
	sh := newShell(t).load(modeLine(hostile, hostile), askLine(hostile, hostile), askLine(hostile, "second"+hostile))
	sh.host()
	sh.ok("allow", hostile, "p1", "--remember")
	var outcomes []outcome
	for _, args := range [][]string{{"sessions"}, {"pending"}, {"show", hostile}, {"log"}, {"audit", hostile}, {"grants", hostile}} {
		outcomes = append(outcomes, sh.ok(args...).prints(`\x1b[2J\r\n\u009b\u202e`), sh.ok(append(args, "--json")...).prints(`\u009b\u202e`))
	}
	outcomes = append(outcomes, sh.ok("log", "--format", "taskstream"), sh.ok("log", "--format", "cloudevents"),
		sh.fails(exitUsage, `\x1b`, "show", "--"+hostile), sh.fails(exitFailed, `\x1b`, "import", hostile), sh.ok("erase", hostile))
	for _, o := range outcomes {
		o.omits("\x1b", "\r", "\u009b", "\u202e", "\u2066", "\x7f", "\u2028", "\U000e0041")
	}
}

func TestAnArrayPrintedByItemsIsTheSameDocument(t *testing.T) {
	items := []any{map[string]any{"a": []any{hostile, map[string]int{}}, "b": "<&>"}, json.RawMessage(`{"c": [1, {}]}`)}
	for n := range len(items) + 1 {
		var whole, byItems strings.Builder
		out := newPrinter(&whole, false)
		testkit.OK(t, errors.Join(out.json(items[:n]), out.Flush()))
		array := jsonArray{out: newPrinter(&byItems, false)}
		for _, item := range items[:n] {
			testkit.OK(t, array.add(item))
		}
		testkit.OK(t, errors.Join(array.end(), array.out.Flush()))
		testkit.Same(t, byItems.String(), whole.String())
	}
}

func TestPendingListsMoreThanAPage(t *testing.T) {
	const requests = 80
	sh := newShell(t)
	session := sh.host().Session("s")
	testkit.OK(t, session.Init(t.Context(), fsm.Init{}))
	for range requests {
		testkit.Must(session.Do(t.Context(), fsm.Ask{Title: "large", Description: strings.Repeat("x", 16_000)}))
	}
	var listed []fsm.Request
	testkit.OK(t, json.Unmarshal([]byte(sh.ok("pending", "--json").stdout), &listed))
	testkit.Same(t, len(listed), requests)
	testkit.Same(t, strings.Count(sh.ok("pending").stdout, "large\n"), requests)
}

func TestPendingPrintsLongCommandsInSeveralTables(t *testing.T) {
	t.Parallel()
	command := strings.Repeat("x", 60_000)
	requests := maxTableBytes/len(command) + 5
	sh := newShell(t)
	session := sh.host().Session("s")
	testkit.OK(t, session.Init(t.Context(), fsm.Init{}))
	for range requests {
		testkit.Must(session.Do(t.Context(), fsm.Ask{Title: "run", Kind: fsm.KindExecute, Input: []byte(`{"command":"` + command + `"}`)}))
	}
	listed := sh.ok("pending").stdout
	testkit.Same(t, strings.Count(listed, command+"\n"), requests)
	testkit.Same(t, strings.Count(listed, "SESSION"), 2)
}

func FuzzEscapedJSONKeepsTheValue(f *testing.F) {
	for _, seed := range []string{hostile, "会话 👩\u200d💻", `\u202e"`, "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		safe := escapeJSONForTerminal(quote(text))
		var got string
		if err := json.Unmarshal(safe, &got); err != nil || utf8.ValidString(text) && got != text {
			t.Errorf("%q became %q, %v", text, got, err)
		}
		// Joiners, selectors and spaces may stay in their places, which package escape tests.
		unsafe := func(r rune) bool {
			return escape.Needed(r) && !unicode.In(r, unicode.Join_Control, unicode.Variation_Selector, unicode.Zs)
		}
		if both := string(safe) + escapeForTerminal(text); strings.ContainsFunc(both, unsafe) || !utf8.ValidString(both) {
			t.Errorf("%q is not escaped", both)
		}
	})
}

func TestTablesAlignWideCharactersWithAndWithoutColour(t *testing.T) {
	for colour, want := range map[bool]string{
		false: "ID     MODE\n会话   plan\ne\u0301👩\u200d💻\\t  -\n",
		true:  "\x1b[2mID\x1b[0m     \x1b[2mMODE\x1b[0m\n\x1b[1m会话\x1b[0m   plan\ne\u0301👩\u200d💻\\t  -\n",
	} {
		var got strings.Builder
		out, rows := newPrinter(&got, colour), newTable("ID", "MODE")
		rows.add(bold.of("会话"), plain.of("plan"))
		rows.add(plain.of("e\u0301👩\u200d💻\t"), plain.of(""))
		if err := out.table(rows); err != nil || out.Flush() != nil || got.String() != want {
			t.Errorf("got %q, %v; want %q", got.String(), err, want)
		}
	}
}

func TestProgressAppearsOnlyWhenItIsDue(t *testing.T) {
	for terminal, want := range map[bool]string{false: "2 events\n", true: "\r2 events\r        \r"} {
		var got strings.Builder
		m := &meter{w: &got, terminal: terminal, next: time.Now().Add(time.Hour)}
		m.show("%d events", 1)
		m.next = time.Time{}
		m.show("%d events", 2)
		if m.clear(); got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}
