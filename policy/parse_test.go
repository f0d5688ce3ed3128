package policy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

const (
	asYAML = `ceiling: auto-edit
expire: 90m
recordCalls: true
rules:
  - name: café
    effect: deny
    commands: [true, 'bin/x *']
    reason: >
      Not
      here 🙂
`
	asJSON = "\t{\n\t\"ceiling\":\t\"autoEdit\", \"expire\": \"1h30m\", \"recordCalls\": true,\n" +
		`	"rules": [{"name": "caf\u00e9", "effect": "deny", "commands": ["true", "bin\/x *"], "reason": "Not here \ud83d\ude42"}]}` + "\n\t"
)

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{asYAML, asJSON, "---\n" + asYAML + "---\n"} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for file, wantText := range map[string]string{text: text, crlf: crlf, "\uFEFF" + crlf: crlf, little: crlf, big: text} {
			p := parse(t, file)
			got := fmt.Sprint(p.Ceiling, p.Expire, p.RecordCalls, p.Judge(shell("true")), p.Judge(shell("bin/x")).Verdict)
			want := fmt.Sprint(fsm.LevelAutoEdit, 90*time.Minute, true, fsm.Ruling{Verdict: deny, Rule: "café", Reason: "Not here 🙂"}, deny)
			if got != want || p.Text() != wantText {
				t.Errorf("%q: got %s and the text %q", file, got, p.Text())
			}
		}
	}
}

func TestAPolicyMayHaveNoRules(t *testing.T) {
	for _, file := range []string{"{}", "rules: []", "rules:\nredact:\n", `{"rules": null}`} {
		p := parse(t, file)
		expect(t, p, none, shell("ls"))
		if p.Redactor() != nil {
			t.Errorf("%q has a redactor", file)
		}
	}
}

func TestAliasesShareLists(t *testing.T) {
	p := rules(t, "\n- {name: a, effect: deny, commands: &risky [x], labels: {a: b}}", "\n- {name: b, effect: ask, commands: *risky}")
	expect(t, p, ask, shell("x"))
}

func TestAMalformedFileIsRefusedWithItsLine(t *testing.T) {
	const rule = "rules:\n- name: a\n  effect: ask\n  "
	for file, want := range map[string]string{
		"":                            "line 1: the file is empty",
		"# rules: []":                 "line 1: the file is empty",
		"---":                         "the file must be a mapping",
		"[]":                          "line 1: the file must be a mapping",
		"rules: []\n---\nrules: []":   "line 2: a second document",
		"rules: []\nrules: []":        `line 2: "rules" is already on line 1`,
		"{\"rules\": [],\n\"x\": 1}":  `line 2: "x" is not a field of the file; choose from ceiling,`,
		"? [a]\n: b":                  "line 1: a key of the file is not a word",
		"\nrules:\n\t- a":             "line 3: found character",
		"\n# caf\xe9":                 "line 2: this is not UTF-8",
		"r\x00u\x00":                  "line 1: this is not UTF-8",
		"\n\x1b":                      "line 2: there is a control character",
		"\nceiling: high":             `line 2: "high" is not a level`,
		"\nceiling:":                  "line 2: ceiling has no value",
		"\nexpire: 60":                `line 2: "60" is not an expiry`,
		"\nexpire: -1h":               `line 2: "-1h" is not an expiry`,
		"\nrecordCalls: 2":            "line 2: recordCalls must be true or false",
		"redact:\n- a\n- '('":         "line 3: error parsing regexp",
		"redact:\n- a*":               "line 2: `a*` matches the empty text",
		"rules: {a: b}":               "line 1: rules must be a list",
		"rules:\n-":                   "line 2: a rule must be a mapping",
		"rules:\n- effect: ask":       "line 2: the rule has no name",
		"rules:\n- name: a":           `line 2: rule "a" has no effect`,
		"rules:\n- name: \"a\\nb\"":   "line 2: \"a\\nb\" cannot name a rule",
		"rules:\n- effect: permit":    `line 2: "permit" is not an effect`,
		rule:                          `line 2: rule "a" has no condition`,
		rule + "command: [a]":         `line 4: "command" is not a field of a rule`,
		rule + "commands: a":          "line 4: commands must be a list",
		rule + "commands:":            "line 4: commands is empty",
		rule + "commands: []":         "line 4: commands is empty",
		rule + "commands: [' ']":      "line 4: an entry of commands is empty",
		rule + "commands: [~]":        "line 4: an entry of commands has no value",
		rule + "commands: [[a]]":      "line 4: an entry of commands must be text",
		rule + "commands: [!a b]":     "line 4: an entry of commands must be text",
		rule + "commands: [a | b]":    `line 4: "a | b" is not the words of one command`,
		rule + "commands: ['a #b']":   "line 4: \"a #b\" is not the words of one command",
		rule + `commands: ["a 'b"]`:   "is not the words of one command",
		rule + "commands: [rm $HOME]": `line 4: "rm $HOME" has an expansion`,
		rule + "paths: [*a]":          "line 4: unknown anchor",
		rule + "paths: [**/a]":        "put patterns in single quotes",
		rule + "paths: ['[a']":        `line 4: "[a" is not a glob`,
		rule + "paths: [~/.ssh]":      "names a home directory",
		rule + "paths: [a/]":          "end it with /**",
		rule + "paths: ['**.go']":     "start it with **/*",
		rule + `paths: ['src\**']`:    "write /, also for Windows",
		rule + "paths: ['**/../a']":   "has .. after **",
		rule + "tools: ['{a']":        `line 4: "{a" is not a glob`,
		rule + "kinds: [write]":       `line 4: "write" is not a kind`,
		rule + "labels: {}":           "line 4: labels is empty",
		rule + "labels: {a: [b]}":     "line 4: a must be text",
		rule + "approvals: 0":         "line 4: approvals must be a whole number from 1 to 16",
		rule + "approvals: 17":        "line 4: approvals must be",
		rule + "approvals: 1.5":       "line 4: approvals must be",
		rule + "labels: {team: ''}":   "line 4: team is empty",
		rule + "approvers: []":        "line 4: approvers is empty",
		rule + "approvers: [ada]":     `line 4: "ada" is not like KIND:ID`,

		rule + "paths: ['" + strings.Repeat("{a,b}", 40) + "']":              "more than 64 choices",
		rule + "paths: [" + strings.Repeat("a/", 64) + "a]":                  "more than 63 parts",
		rule + "commands: [" + strings.Repeat("a ", 64) + "]":                "more than 63 words",
		rule + "tools: [a]\n- {name: a, effect: ask, tools: [b]}":            `line 5: the rule on line 2 is also named "a"`,
		"rules:\n- {name: a, effect: allow, paths: [a]}":                     `line 2: rule "a" allows paths without saying for what`,
		"rules:\n- {name: a, effect: deny, tools: [a],\n   notOwner: true }": "line 3: notOwner needs the effect ask",
	} {
		_, err := policy.Parse([]byte(file))
		if !errors.Is(err, fsm.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestAFileBeyondTheLimits(t *testing.T) {
	many := "rules:"
	for i := range policy.MaxRules {
		many += fmt.Sprintf("\n- {name: r%d, effect: ask, tools: [a]}", i)
	}
	longest := "rules: []" + strings.Repeat(" ", policy.MaxFileBytes-len("rules: []"))
	parse(t, many)
	parse(t, longest)

	bomb := "a0: &a0 [x, x]"
	for i := range 60 {
		bomb += fmt.Sprintf("\na%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i)
	}
	for _, file := range []string{
		many + "\n- {name: last, effect: ask, tools: [a]}", longest + " ", bomb, "rules: &a [*a]",
		"rules:\n- {name: a, effect: ask, tools: [" + strings.Repeat("'{a,b,c,d}{a,b,c,d}{a,b,c,d}',", 800) + "]}",
		"rules:\n- reason: " + strings.Repeat("a", fsm.MaxNameBytes+1),
		"rules:\n- labels: {a: " + strings.Repeat("a", fsm.MaxLabelBytes+1) + "}",
	} {
		if _, err := policy.Parse([]byte(file)); !errors.Is(err, fsm.ErrTooLarge) {
			t.Errorf("%.60q: got %v", file, err)
		}
	}
}
