package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/policy"
)

const testPolicy = "# Saved on Windows, with a \u202e in it.\r\n" + `ceiling: ask
recordCalls: true
rules:
  - {name: tests, effect: allow, commands: ["go test *", "cat *"]}
  - {name: modes, effect: allow, kinds: [switch_mode]}
  - {name: secrets, effect: deny, paths: ["**/.env"], reason: "Not \e[2Jhere."}
  - {name: ship, effect: ask, commands: ["git push *"], labels: {team: red}, approvals: 2, approvers: ["user:*"], notOwner: true}`

func toRun(command string) fsm.Ask {
	return fsm.Ask{Title: "Run it", Kind: fsm.KindExecute, Input: sure(json.Marshal(map[string]string{"command": command}))}
}

func TestReadingThePolicyCreatesNoStore(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.ok("policy", "explain", "--file", sh.file("starter.yaml", sh.ok("policy", "init").stdout), "ls")
	if o := sh.ok("policy", "explain", "ls").prints("none"); !strings.Contains(o.stderr, "no policy has been applied") {
		t.Errorf("stderr is %q", o.stderr)
	}
	sh.fails(exitUsage, "quote the command", "policy", "explain", "git", "push")
	sh.ok("policy", "log", "--json").prints("[]")
	sh.ok("freezes", "--json").prints("[]")
	sh.ok("unfreeze")
	sh.fails(exitNotFound, "none has been applied", "policy", "show")
	sh.fails(exitFailed, "bad.yaml: line 2", "policy", "apply", sh.file("bad.yaml", "rules:\n  - comands: [ls]\n"))
	sh.fails(exitFailed, "large.yaml", "policy", "apply", sh.file("large.yaml", strings.Repeat("#\n", policy.MaxFileBytes)))
	sh.fails(exitUsage, "did you mean apply", "policy", "aply")
	sh.fails(exitUsage, "give a command", "policy", "explain")
	sh.fails(exitUsage, "--file is empty", "policy", "explain", "--file", "", "ls")
	sh.fails(exitUsage, "positive", "freeze", "--for", "0s")
	sh.fails(exitUsage, "twice", "freeze", "--label", "team=red", "--label", "team=blue")
	if !isMissing(sh.env["TURNSTILE_DIR"]) {
		t.Error("a store was created")
	}
}

func TestEachVersionOfThePolicyIsKeptExactly(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.pipe(testPolicy, "policy", "apply", "-").exits(exitDone).prints("Applied as version 1")
	sh.ok("policy", "apply", sh.file("same.yaml", testPolicy)).prints("Nothing new")
	sh.pipe("{}", "policy", "apply", "-", "--actor", "lead").exits(exitDone).prints("version 2")
	testkit.Same(t, sh.ok("policy", "show").stdout, "{}")
	testkit.Same(t, sh.ok("policy", "show", "--at", "1").stdout, testPolicy)
	sh.ok("policy", "show", "--at", "1", "--json").prints(`"id": "operator"`).omits("\u202e")
	sh.fails(exitNotFound, "that version", "policy", "show", "--at", "3")
	sh.ok("policy", "log").prints("user:operator", "user:lead")

	sh.fails(exitNotFound, "holds the namespace's policy", "show", fsm.NamespaceID)
	sh.fails(exitNotFound, "no such session", "grants", fsm.NamespaceID)
	sh.fails(exitNotFound, "no such session", "audit", fsm.NamespaceID)
	sh.fails(exitUsage, "is no session", "erase", fsm.NamespaceID)
	sh.ok("sessions").prints("No sessions")
}

func TestAnExplanationAgreesWithTheHost(t *testing.T) {
	t.Parallel()
	sh, cwd := newShell(t), t.TempDir()
	file := sh.file("policy.yaml", testPolicy)
	sh.ok("policy", "apply", file)
	session := sh.host().Session("s")
	testkit.OK(t, session.Init(t.Context(), fsm.Init{Mode: "plan", Cwd: cwd, Labels: map[string]string{"team": "red"}}))
	type trial struct {
		command string
		kind    fsm.ToolKind
		verdict string
	}
	trials := []trial{
		{"go test ./...", fsm.KindExecute, "allow"}, {"go test && git push", fsm.KindExecute, "ask"},
		{"cat .env", fsm.KindExecute, "deny"}, {"make", fsm.KindExecute, "none"},
		{"go test", fsm.KindFetch, "none"}, {"", fsm.KindSwitchMode, "none"},
	}
	testkit.OK(t, os.WriteFile(filepath.Join(cwd, ".env"), nil, 0o600))
	if os.Symlink(".env", filepath.Join(cwd, "notes")) == nil {
		trials = append(trials, trial{"cat notes", fsm.KindExecute, "deny"})
	}
	outcomes := map[string]fsm.Outcome{"allow": fsm.Allowed, "deny": fsm.Denied, "ask": fsm.Pending, "none": fsm.Pending}
	for _, c := range trials {
		var explained struct{ Verdict string }
		o := sh.ok("policy", "explain", "--json", "--cwd", cwd, "--label", "team=red", "--kind", string(c.kind), c.command)
		testkit.OK(t, json.Unmarshal([]byte(o.stdout), &explained))
		ask := toRun(c.command)
		ask.Kind = c.kind
		asked := sure(session.Do(t.Context(), ask))
		if got := standing(asked.State, asked.Permission).Outcome; explained.Verdict != c.verdict || got != outcomes[c.verdict] {
			t.Errorf("%+v is explained as %s, and is %s", c, explained.Verdict, got)
		}
	}
	sh.ok("policy", "explain", "--file", file, "--kind", "read", "--path", ".env").prints("deny, by rule secrets: Not").omits("\x1b")
}

func TestApprovalsAreCountedAndShown(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	session := sh.host().Session("s")
	testkit.OK(t, session.Init(t.Context(), fsm.Init{Mode: "plan", Labels: map[string]string{"team": "red"}}))
	sh.ok("policy", "apply", sh.file("policy.yaml", testPolicy))
	sh.ok("show", "s").prints("ask, the namespace's")
	sure(session.Do(t.Context(), toRun("git push # \x1b[2J")))
	sure(session.Do(t.Context(), fsm.RecordCall{Call: toRun("ls")}))

	sh.fails(exitRefused, "owns the session", "allow", "s", "p1")
	sh.ok("allow", "s", "p1", "--actor", "first").prints("p1 has 1 of 2 approvals")
	sh.ok("allow", "s", "p1", "--actor", "first", "--json").prints(`"outcome": "pending"`, `"needs": 2`, `"id": "first"`)
	sh.ok("pending").prints("git push", "1 of 2; waits for 1 more approval from user:*").omits("\x1b")
	sh.ok("pending", "--json").prints(`"waitsFor": "1 more approval`)
	sh.ok("show", "s").prints("git push", "1 of 2, by user:first", "waits for").omits("\x1b")
	sh.ok("allow", "s", "p1", "--actor", "second", "--json").prints(`"outcome": "allowed"`)

	sh.ok("freeze", "--reason", "An \x1b[2Jincident")
	sh.ok("log").prints("p1 approved", "execute: ls", "ceiling ask; not frozen", "every session: An").omits("\x1b")
	sh.ok("log", "--format", "cloudevents").prints("turnstile.policy_applied", "turnstile.frozen")
	sh.ok("log", "--format", "taskstream").prints("permission_response").omits(fsm.NamespaceID)
	restored := newShell(t)
	restored.pipe(sh.ok("export").stdout, "import", "-").exits(exitDone)
	testkit.Same(t, restored.ok("log", "--json").stdout, sh.ok("log", "--json").stdout)
	restored.ok("freezes").prints("every session")
}

func TestAFreezeIsSeenUntilItsOwnUnfreeze(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	session := sh.host().Session("s")
	testkit.OK(t, session.Init(t.Context(), fsm.Init{Labels: map[string]string{"team": "red"}}))
	sure(session.Do(t.Context(), toRun("make")))
	sh.ok("freeze", "--label", "team=red", "--for", "2d", "--reason", "An \x1b[2Jincident").prints("Froze sessions with team=red until ")
	sh.ok("freezes").prints("team=red", "user:operator", "incident").omits("\x1b")
	sh.ok("show", "s").prints("frozen by user:operator").omits("\x1b")
	sh.ok("__complete", "unfreeze", "--label", "").prints("team=red")
	sh.fails(exitRefused, "incident", "allow", "s", "p1")
	sh.fails(exitDone, "no freeze of every session; still frozen: sessions with team=red", "unfreeze")

	sh.ok("unfreeze", "--label", "team=red").prints("Ended the freeze")
	sh.ok("show", "s").omits("frozen")
	sh.ok("allow", "s", "p1")
}
