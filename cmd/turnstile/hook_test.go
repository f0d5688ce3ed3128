package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	posix "mvdan.cc/sh/v3/shell"
)

func hookEvent(name string) string {
	return fmt.Sprintf(`{"session_id": "s", "hook_event_name": %q, "permission_mode": "default", "tool_name": "Bash", "tool_input": {"command": "make"}}`, name)
}

func TestAHookThatCannotDecideDeniesAndExitsZero(t *testing.T) {
	sh := newShell(t)
	for cause, args := range map[string][]string{
		"open the store":  {"--dir", sh.file("store", "")},
		"namespace":       {"--namespace", "no such"},
		"TURNSTILE_TOKEN": {"--server", "http://localhost"},
	} {
		args = append([]string{"hook", "codex"}, args...)
		sh.pipe(hookEvent("PreToolUse"), args...).exits(exitDone).prints(`"deny"`, cause)
		sh.pipe(hookEvent("PreToolUse"), append(args, "--on-error", "pass")...).exits(exitDone).omits("{")
		sh.pipe(hookEvent("Stop"), args...).exits(exitDone).omits("{")
	}
	sh.pipe("not JSON", "hook", "claude").exits(exitDone).prints(`"deny"`, "not JSON")
}

func TestAHooksFlagsAreChecked(t *testing.T) {
	sh := newShell(t)
	sh.env["HOME"], sh.env["USERPROFILE"] = t.TempDir(), t.TempDir()
	for _, command := range []string{"hook", "hook install"} {
		for args, want := range map[string]string{
			"gemini": "claude or codex", "claude --on-error allow": "deny or pass", "claude --expire 25h": "24h", "claude --max-level high": "not a level",
			"claude --server localhost": "URL", "claude --server https://u:secret@localhost": "URL", "claude --server http://localhost --dir x": "server's",
		} {
			sh.fails(exitUsage, want, strings.Fields(command+" "+args)...).omits("secret")
		}
	}
	sh.fails(exitUsage, "no place for a secret", "hook", "install", "claude", "--nats", "nats://u:p@localhost")
	sh.fails(exitUsage, "no key", "hook", "install", "claude", "--label", "=red")
}

func TestTheInstalledCommandHasTheFlagsAndTheStore(t *testing.T) {
	for agent, file := range map[string]string{"claude": ".claude/settings.json", "codex": ".codex/hooks.json"} {
		sh, home := newShell(t), t.TempDir()
		sh.env["HOME"], sh.env["USERPROFILE"], sh.env["TURNSTILE_DIR"] = home, home, filepath.Join(home, "it's $here")
		install := []string{"hook", "install", agent, "--max-level", "auto", "--label", "team=red, blue", "--label", `"q=a=b,c"`}
		printed := sh.ok(append(install, "--print")...).stdout
		if entries := sure(os.ReadDir(home)); len(entries) > 0 {
			t.Errorf("--print made %v", entries)
		}
		sh.ok(install...).prints("added")
		sh.ok(install...).prints("already")
		if written := string(sure(os.ReadFile(filepath.Join(home, file)))); written != printed {
			t.Errorf("it printed %s\nand wrote %s", printed, written)
		}

		command := sure(posix.Fields(gjson.Get(printed, "hooks.PreToolUse.0.hooks.0.command").Str, nil))
		shell{t, nil}.pipe(hookEvent("PreToolUse"), command[1:]...).exits(exitDone).omits("{")
		sh.ok("show", "s", "--json").prints(`"operator"`, `red, blue`, `a=b,c`, `"auto"`)

		sh.ok("hook", "uninstall", agent).prints("removed")
		sh.ok("hook", "uninstall", agent).prints("does not have")
	}
}

func TestInstallKeepsSecretsAndOtherCommandsAsTheyAre(t *testing.T) {
	sh := newShell(t)
	sh.env["TURNSTILE_NATS"], sh.env["TURNSTILE_NATS_TOKEN"] = "nats://localhost", "hunter2"
	file := sh.file("settings.json", `{"hooks": {"Stop": [{"hooks": [
		{"command": "'/old place/turnstile' hook claude --label a=b"}, {"command": "turnstile hook claude && notify"}, {"command": "turnstile hook codex"}]}]}}`)
	printed := sh.ok("hook", "install", "claude", "--settings", file, "--print").prints("nats://localhost", "&& notify", "hook codex").omits("hunter2", "old place", "--dir").stdout
	if hooks := gjson.Get(printed, "hooks.Stop.#.hooks.#").Raw; hooks != "[3]" {
		t.Errorf("Stop has %s hooks", hooks)
	}
}

func TestInstallSaysThatAMatcherKeepsCallsFromTheHook(t *testing.T) {
	sh := newShell(t)
	for matcher, warns := range map[string]bool{"Bash": true, "*": false, "": false} {
		file := sh.file("settings.json", fmt.Sprintf(`{"hooks": {"PreToolUse": [
			{"matcher": "Edit", "hooks": [{"command": "lint"}]}, {"matcher": %q, "hooks": [{"command": "turnstile hook claude"}]}]}}`, matcher))
		if notes := sh.ok("hook", "install", "claude", "--settings", file).stderr; strings.Contains(notes, "matcher") != warns {
			t.Errorf("for %q it says %q", matcher, notes)
		}
	}
}

func TestInstallLeavesAMalformedFile(t *testing.T) {
	sh := newShell(t)
	file := sh.file("settings.json", "{\n\"a\": 1,\n}")
	for _, command := range []string{"install", "uninstall"} {
		sh.fails(exitFailed, "line 3", "hook", command, "claude", "--settings", file)
	}
	if !slices.Equal(sure(os.ReadFile(file)), []byte("{\n\"a\": 1,\n}")) {
		t.Error("the file has changed")
	}
}
