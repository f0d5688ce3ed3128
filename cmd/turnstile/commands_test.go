package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

func do(t *testing.T, s *store, session string, command fsm.Command, options ...turnstile.CallOption) turnstile.Result {
	t.Helper()
	result, err := s.Session(session).Do(t.Context(), command, options...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestMistakesOfUsageExitWith2(t *testing.T) {
	sh := newShell(t)
	sh.host()
	for line, want := range map[string]string{
		"sesions":                          "did you mean sessions?",
		"help frobnicate":                  "unknown command",
		"completion csh":                   "unknown command",
		"show":                             "usage: turnstile show SESSION",
		"set s mode":                       "too few",
		"pending s":                        "too many",
		"show s --nonsense":                "see turnstile show --help",
		"show s --at yesterday":            "or a time like",
		"show s --at 0":                    "from 1",
		"log --after 3":                    "needs a session",
		"log s --after -1":                 "--after",
		"log --format xml":                 "choose one of",
		"log --json --format taskstream":   "contradicts",
		"sessions --phase asleep":          "not a phase",
		"pending --label team":             "KEY=VALUE",
		"set s mode plan --wait -1s":       "negative",
		"allow s p1 --remember-for 0":      "positive",
		"prune":                            "--older-than",
		"prune --older-than 99999999d":     "30d",
		"prune --older-than -1h":           "30d",
		"import x --profiles missing":      "--profiles",
		"sessions --dir=":                  "is empty",
		"sessions --namespace a.b":         "namespace",
		"sessions --replicas 3":            "needs --nats",
		"sessions --dir d --nats n":        "give one",
		"sessions --nats n --tls-cert c":   "go together",
		"show " + strings.Repeat("x", 257): "the limit is 256",
	} {
		sh.fails(exitUsage, want, strings.Fields(line)...)
	}
}

func TestWhatIsMissingExitsWith4(t *testing.T) {
	sh := newShell(t).load(askLine("s", "make"))
	sh.host()
	for _, line := range []string{
		"show t", "log t", "log t --format taskstream", "audit t", "grants t", "erase t", "set t mode plan", "deny t p1",
		"allow s p9", "revoke s g1", "show s --at 99", "show s --at 2001-01-01T00:00:00Z", "show s --namespace other",
	} {
		sh.fails(exitNotFound, "", strings.Fields(line)...)
	}
}

func TestAnEmptyStoreSaysSo(t *testing.T) {
	sh := newShell(t)
	sh.ok("sessions").prints("No sessions yet")
	sh.ok("pending").prints("No request is waiting")
	sh.ok("log").prints("No events")
	sh.ok("sessions", "--json").prints("[]")
	sh.ok("pending", "--json").prints("[]")
	sh.ok("verify").prints("No problems")
}

func TestAnswersGrantsAndTheAudit(t *testing.T) {
	sh := newShell(t).load(modeLine("s", "plan"), askLine("s", "make"), askLine("s", "make clean"))
	sh.ok("pending").prints("p1", "allow,deny,allowOnce", "make clean")
	sh.ok("show", "s").prints("requires_action", "pending p2  make clean", "on offer: plan, auto_edit, yolo")
	sh.fails(exitRefused, "not on offer", "allow", "s", "p1", "--option", "maybe")
	sh.ok("allow", "s", "p1", "--remember-for", "1h").prints("p1 allowed with option allowOnce; remembered as g1")
	sh.fails(exitRefused, "already allowed by user:operator", "deny", "s", "p1")
	sh.ok("deny", "s", "p2", "--reason", "not today", "--actor", "service:ci")
	sh.ok("audit", "s").prints("user:operator", "service:ci")
	sh.ok("audit", "s", "--json").prints(`"reason": "not today"`, `"via": "answer"`)
	sh.ok("grants", "s", "--json").prints(`"effect": "allow"`, `"expires"`)
	sh.ok("revoke", "s", "g1")
	sh.ok("grants", "s").prints("No answer is remembered")
}

func TestListsAreFiltered(t *testing.T) {
	sh := newShell(t).load(askLine("asking", "make"), modeLine("quiet", "plan"))
	do(t, sh.host(), "quiet", fsm.Label{Labels: map[string]string{"team": "a=b,c"}})
	sh.ok("sessions", "--label", "team=a=b,c").prints("quiet").omits("asking")
	sh.ok("sessions", "--phase", "requires_action").prints("asking").omits("quiet")
	sh.ok("pending", "--label", "team=a=b,c").prints("Nothing matches")
}

func TestSetWithoutAnAgentTakesEffectAtOnce(t *testing.T) {
	sh := newShell(t).load(modeLine("s", "plan"))
	var before struct{ Version json.Number }
	if err := json.Unmarshal([]byte(sh.ok("show", "s", "--json").stdout), &before); err != nil {
		t.Fatal(err)
	}
	sh.ok("set", "s", "mode", "yolo").prints("mode is yolo")
	sh.fails(exitRefused, "choose one of plan, auto_edit, yolo", "set", "s", "mode", "sideways")
	sh.ok("show", "s", "--json").prints(`"mode": "yolo"`)
	sh.ok("show", "s", "--json", "--at", before.Version.String()).prints(`"mode": "plan"`)
	if after := sh.ok("log", "s", "--json", "--after", before.Version.String()).prints("mode_changed"); strings.Count(after.stdout, "\n") != 1 {
		t.Errorf("--after printed %s", after.stdout)
	}
	sh.ok("log", "s", "--format", "taskstream", "--after", before.Version.String()).prints(`"currentModeId":"yolo"`).omits(`"currentModeId":"plan"`)
	sh.ok("log", "--format", "cloudevents").prints(`"type":"turnstile.mode_changed"`)
	sh.ok("log").prints("yolo (level yolo)  by user:operator")
}

func TestSetWaitsForTheAgent(t *testing.T) {
	sh := newShell(t)
	agent := sh.host()
	link := do(t, agent, "s", fsm.Attach{ID: "link", How: fsm.OpenedNew, Report: fsm.Report{Model: "small"}}).State.Link
	sh.ok("set", "s", "model", "medium", "--wait", "0").prints("is wanted")
	sh.fails(exitUnconfirmed, "stays wanted", "set", "s", "model", "large", "--wait", "10ms")
	sh.ok("show", "s").prints("wanted: large")

	for _, c := range []struct {
		model, refusal string
		code           int
	}{{"good", "", exitDone}, {"bad", "out of credit", exitRefused}} {
		done := make(chan outcome, 1)
		go func() { done <- sh.pipe("", "set", "s", "model", c.model, "--wait", "1m") }()
		for state, err := range agent.Session("s").States(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			if wish := state.Setting(fsm.SettingModel).Wish; wish.Value == c.model {
				result := fsm.SetResult{Setting: fsm.SettingModel, Wish: wish.ID, Refusal: c.refusal, Report: fsm.Report{Model: "good"}}
				do(t, agent, "s", result, turnstile.InEpoch(link.Epoch))
				break
			}
		}
		if o := (<-done).exits(c.code); !strings.Contains(o.stderr, c.refusal) {
			t.Errorf("stderr is %q", o.stderr)
		}
	}
}

func TestFollowFlushesEachLineAndEndsQuietly(t *testing.T) {
	sh := newShell(t).load(modeLine("s", "plan"))
	ctx, interrupt := context.WithCancel(t.Context())
	output, stdout := io.Pipe()
	var following sync.WaitGroup
	following.Go(func() {
		if code, stderr := sh.exec(ctx, nil, stdout, "log", "s", "--follow"); code != exitDone {
			t.Errorf("exit %d: %s", code, stderr)
		}
		stdout.Close()
	})
	followed := false
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "plan (level") {
			sh.ok("set", "s", "mode", "yolo")
		} else if strings.Contains(lines.Text(), "yolo (level") {
			followed = true
			interrupt()
		}
	}
	interrupt()
	if following.Wait(); !followed {
		t.Error("the change was not followed")
	}
}

func TestImportKeepsWhatCameBeforeABadLine(t *testing.T) {
	sh := newShell(t)
	sh.fails(exitFailed, "line 2", "import", sh.file("bad.jsonl", modeLine("s", "plan")+"\n{nonsense}\n"))
	sh.fails(exitFailed, "missing.jsonl", "import", filepath.Join(t.TempDir(), "missing.jsonl"))
	mended := sh.file("mended.jsonl", modeLine("s", "plan")+"\n"+modeLine("s", "agent"))
	sh.ok("import", mended, "--platform", "codex").prints("Imported 1 event into 1 session")
	sh.ok("import", mended).prints("Nothing new")
	sh.ok("show", "s", "--json").prints(`"level": "default"`)
}

func TestBackUpEraseAndPrune(t *testing.T) {
	sh := newShell(t).load(askLine("a", "private"), askLine("b", "kept"), modeLine("c", "plan"))
	do(t, sh.host(), "c", fsm.Close{})
	backup, log := sh.ok("export").stdout, sh.ok("log", "--json").stdout

	if o := sh.pipe(backup[:len(backup)/2], "import", "-", "--namespace", "copy").exits(exitFailed); !strings.Contains(o.stderr, "cut short") {
		t.Errorf("stderr is %q", o.stderr)
	}
	sh.pipe(backup, "import", "-", "--namespace", "copy").exits(exitDone)
	sh.ok("log", "--json", "--namespace", "copy").prints(log)

	sh.ok("erase", "a")
	sh.ok("prune", "--older-than", "30d").prints("Pruned 0 sessions")
	sh.ok("prune", "--older-than", "0s").prints("erased c", "Pruned 1 session.")
	sh.load(backup)
	sh.ok("export").prints("kept").omits("private")
	sh.ok("rebuild").prints("3 sessions")
	sh.ok("verify", "--json").prints(`"problems": []`)
}

func TestVerifyFailsOnDamage(t *testing.T) {
	sh := newShell(t)
	gap := eventlog.Commit{Format: 1, ID: "c", Session: "s", Version: 4, Records: []eventlog.Record{{Type: "turn_started", Data: []byte("{}")}}}
	if _, err := sh.host().Log().Append(t.Context(), gap, 0); err != nil {
		t.Fatal(err)
	}
	sh.fails(exitFailed, "1 problem", "verify").prints("version 4 follows version 0", "erase the session")
	sh.fails(exitFailed, "damaged", "export").omits("turnstileExportEnd")
	sh.ok("erase", "s")
	sh.ok("verify")
}

func TestADamagedSessionIsNamedBesideTheOthers(t *testing.T) {
	sh := newShell(t).load(askLine("sound", "make"), modeLine("ended", "plan"))
	host := sh.host()
	do(t, host, "ended", fsm.Close{})
	garbled := eventlog.Commit{Format: 1, ID: "c", Session: "bad", Version: 1, Records: []eventlog.Record{{Type: "mode_changed", Data: []byte(`{"mode":7}`)}}}
	if _, err := host.Log().Append(t.Context(), garbled, 0); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"sessions", "sessions --json", "pending", "export"} {
		sh.fails(exitFailed, `session "bad"`, strings.Fields(command)...).prints("sound")
	}
	sh.fails(exitFailed, `session "bad"`, "rebuild")
	sh.fails(exitFailed, `session "bad"`, "prune", "--older-than", "0s").prints("erased ended")
}

func TestCompletionOffersWhatTheStoreHas(t *testing.T) {
	sh := newShell(t)
	sh.ok("__complete", "show", "")
	if _, err := os.Stat(sh.env["TURNSTILE_DIR"]); err == nil {
		t.Error("completion created a store")
	}
	sh.load(modeLine("s1", "plan"), askLine("s1", "make $(all)"), modeLine("s`2`", "plan"))
	sh.ok("__complete", "show", "s").prints("s1\trequires_action").omits("`")
	sh.ok("__complete", "allow", "s1", "").prints("p1\tmake").omits("$")
	sh.ok("__complete", "set", "s1", "mode", "a").prints("auto_edit").omits("yolo")
	for _, id := range []string{"--dir=odd", "-odd", "=odd", "@odd", "%odd", "a^odd", "\u2013odd", "a\u2019odd", "\u3164odd", "a\u00a0odd"} {
		sh.load(modeLine(id, "plan"))
	}
	sh.load(modeLine("会话/a-b_c.d:e", "plan")).ok("__complete", "show", "").prints("会话/a-b_c.d:e").omits("odd")
	sh.ok("completion", "bash").prints("__complete")
}

func TestVersionNamesTheStoredFormat(t *testing.T) {
	newShell(t).ok("version").prints("turnstile ", "stored format 2")
}

func TestTheDemoTellsTheWholeStory(t *testing.T) {
	sh := newShell(t)
	o := sh.ok("demo").prints("sees request p1", "loses: already allowed by user:", "full_access_entered", "lists mode code, model large, thought high", "7. The audit",
		"allowed by policy:tests", "1 of 2 approvals", "p3 allowed", "denied by policy:freeze")
	o.prints("allowed by policy:tests", "denied by policy:no-piped-scripts", "1 of 2", "p3 allowed", "denied by policy:freeze")
	if _, err := os.Stat(sh.env["TURNSTILE_DIR"]); err == nil || strings.Count(o.stdout, `" and wins`) != 1 {
		t.Errorf("the user's store: %v; the story:\n%s", err, o.stdout)
	}
}

func TestTheDefaultDirectoryFollowsThePlatform(t *testing.T) {
	env := map[string]string{"HOME": "home", "LocalAppData": "local", "XDG_DATA_HOME": "relative"}
	for goos, want := range map[string]string{
		"linux": "home/.local/share/turnstile", "darwin": "home/Library/Application Support/turnstile", "windows": "local/turnstile",
	} {
		if got, err := dataDir(goos, func(name string) string { return env[name] }); err != nil || filepath.ToSlash(got) != want {
			t.Errorf("%s: got %q, %v", goos, got, err)
		}
	}
	shell{t: t}.fails(exitUsage, "give --dir", "sessions")
}

func TestATimeFromTheLogShowsItsEvent(t *testing.T) {
	s := newShell(t)
	s.pipe(`{"type":"permission_request","taskId":"t","requestId":"r","title":"make","options":["allow","deny"]}`, "import", "-")
	first, _, _ := strings.Cut(s.ok("log", "t").stdout, " ")
	s.ok("show", "t", "--at", first)
	s.ok("show", "t", "--at", strings.ToLower(strings.Replace(first, "T", " ", 1)))

	if o := s.pipe("", "allow", "t", "p1", "--option", ""); o.code != exitUsage {
		t.Errorf("an empty option gave exit %d", o.code)
	}
}

func TestTheVersionFlagIsTheVersionCommand(t *testing.T) {
	s := newShell(t)
	if flag, command := s.ok("--version").stdout, s.ok("version").stdout; flag != command {
		t.Errorf("got %q and %q", flag, command)
	}
}

func TestAnEmptyExportWarns(t *testing.T) {
	if o := newShell(t).pipe("", "export"); o.code != exitDone || !strings.Contains(o.stderr, "the export is empty") {
		t.Errorf("got exit %d and %q", o.code, o.stderr)
	}
}
