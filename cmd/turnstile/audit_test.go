package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/escape"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// asked returns a store in which "red" has asked to run make, and "blue" a hostile command.
func asked(t *testing.T) shell {
	sh := newShell(t)
	host := sh.host()
	for _, c := range [][2]string{{"red", "make"}, {"blue", hostile}} {
		s := host.Session(c[0])
		testkit.OK(t, s.Init(t.Context(), fsm.Init{Labels: map[string]string{"team": c[0]}}))
		sure(s.Do(t.Context(), fsm.Ask{Title: "=1+1", Kind: fsm.KindExecute, Input: fmt.Appendf(nil, `{"command":%s}`, quote(c[1]))}))
	}
	sh.ok("allow", "red", "p1")
	return sh
}

func TestTheAuditOfAllSessionsInEachFormat(t *testing.T) {
	sh := asked(t)
	for _, format := range []string{formatText, formatJSON, formatCSV} {
		o := sh.ok("audit", "--all", "--format", format).prints("red", "blue", "make", "user:operator")
		if strings.ContainsFunc(strings.ReplaceAll(o.stdout, "\n", ""), escape.Needed) {
			t.Errorf("%s is raw: %q", format, o.stdout)
		}
	}
	var rows []projections.AuditRow
	testkit.OK(t, json.Unmarshal([]byte(sh.ok("audit", "--all", "--json").stdout), &rows))
	testkit.Same(t, []string{rows[0].Approvers.List()[0], rows[1].Command}, []string{"user:operator", hostile})
	lines := sure(csv.NewReader(strings.NewReader(sh.ok("audit", "--all", "--format", "csv").stdout)).ReadAll())
	testkit.Same(t, lines[1][1:6], []string{"red", "p1", "allowed", "make", "'=1+1"})

	sh.ok("audit", "red").prints("COMMAND", "make")
	sh.ok("audit", "--all", "--label", "team=blue", "--since", "1h").prints("blue").omits("make")
	sh.ok("audit", "--all", "--outcome", "allowed").prints("make").omits("blue")
	sh.ok("audit", "--all", "--until", "2020-01-01").prints("No requests")
	testkit.Same(t, sh.ok("audit", "--all", "--outcome", "unasked", "--json").stdout, "[]\n")
	sh.ok("audit", "--all", "--outcome", "unasked", "--format", "csv").prints("time,session,")
}

func TestMistakesInAskingForAnAudit(t *testing.T) {
	sh := newShell(t)
	for line, text := range map[string]string{
		"audit":                                    "too few arguments",
		"audit s --all":                            "not both",
		"audit s --since 1h":                       "--since needs --all",
		"audit --all --since soon":                 "an age such as",
		"audit --all --since 1h --until 2h":        "is before",
		"audit --all --label team":                 "KEY=VALUE",
		"audit --all --label a=1 --label a=2":      "twice",
		"audit --all --outcome allow --format csv": "unasked",
		"audit --all --format xml":                 "text, json or csv",
		"audit --all --json --format csv":          "contradicts",
		"policy replay - --since soon":             "an age such as",
	} {
		testkit.Same(t, sh.fails(exitUsage, text, strings.Fields(line)...).stdout, "")
	}
}

func TestAReplayPrintsWhomItWouldOverrule(t *testing.T) {
	sh := asked(t)
	file := sh.file("policy.yaml", "rules: [{name: never, effect: deny, commands: [make]}]")
	sh.ok("policy", "replay", file).prints("2 requests: 0 allow, 0 ask, 1 deny, 1 none.", "overruled 1 answer:", "user:operator", "never")
	sh.ok("policy", "replay", file, "--json", "--since", "2999-01-01").prints(`"requests": 0`, `"overruled": []`)
	sh.fails(exitFailed, "line 1", "policy", "replay", sh.file("bad.yaml", "rulez: []"))
}
