package main

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/adapters/hook"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/hookconfig"
)

// How long an agent is told to wait for its hook, in seconds.
const (
	// askingTimeout outlasts any request, since an agent that gives up runs the call.
	askingTimeout    = int((fsm.MaxHookWait + time.Minute) / time.Second)
	reportingTimeout = 30
	// partingTimeout is the most that Codex takes for an interrupt or a session's end.
	partingTimeout = 3
)

// hooksFor returns the hooks that have an agent run a command for all that Turnstile follows.
func hooksFor(agent hook.Agent, command string, passOnError bool) (hooks []hookconfig.Hook) {
	add := func(timeout int, events ...string) {
		for _, event := range events {
			hooks = append(hooks, hookconfig.Hook{Event: event, Type: "command", Command: command, Timeout: timeout})
		}
	}
	add(askingTimeout, "PreToolUse", "PermissionRequest")
	gate, request := &hooks[0], &hooks[1]
	gate.StatusMessage = "Turnstile checks the call; if this lasts, see: turnstile pending"
	request.StatusMessage = "Turnstile waits for an answer; see: turnstile pending"
	if agent == hook.Claude && !passOnError {
		gate.OnFailure = "block"
	}
	add(reportingTimeout, "SessionStart", "UserPromptSubmit", "PostToolUse", "Stop")
	if agent == hook.Claude {
		add(reportingTimeout, "PostToolUseFailure", "StopFailure", "PostModelSwitch")
	} else {
		add(partingTimeout, "Interrupt")
	}
	add(partingTimeout, "SessionEnd")
	return hooks
}

// settingsFlags say which file is edited, and how.
type settingsFlags struct {
	file  string
	print bool
}

func (f *settingsFlags) register(c *cobra.Command) {
	c.Flags().StringVar(&f.file, "settings", "", "edit `FILE` instead of the user's own settings")
	c.Flags().BoolVar(&f.print, "print", false, "print the settings as they would be, and change nothing")
	c.PreRunE = func(c *cobra.Command, _ []string) error {
		if c.Flags().Changed("settings") && f.file == "" {
			return usagef("--settings is empty")
		}
		return nil
	}
}

func (a *app) installCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "install claude|codex", Short: "Add the hook to an agent's settings",
		Long: `Add the hook to an agent's settings, and keep all that is there. The hook gets this
command's flags and its store. Run it again to change them.`,
		Example: "  turnstile hook install claude --max-level auto-edit --label team=red",
		Args:    hookAgentArg, ValidArgs: hookAgents,
	}
	var f hookFlags
	var settings settingsFlags
	f.register(c.Flags())
	settings.register(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		agent := hook.Agent(args[0])
		h, err := f.hook(c.Flags().Changed)
		if err != nil {
			return err
		}
		command, err := a.hookCommandLine(agent, f, c.Flags())
		if err != nil {
			return err
		}
		edit, err := a.editSettings(agent, settings, func(text []byte) ([]byte, error) {
			return hookconfig.Install(text, hooksFor(agent, command, h.PassOnError), runsHook(agent))
		})
		if err != nil || settings.print {
			return err
		}
		if gjson.GetBytes(edit.text, "disableAllHooks").Bool() {
			a.note("the file has disableAllHooks, so no hook runs until that is removed")
		}
		if matcher := gateMatcher(edit.text, command); matcher != "" {
			a.note(fmt.Sprintf("the file has the PreToolUse hook under the matcher %q, so no rule holds for other tools; remove the matcher", matcher))
		}
		if agent == hook.Codex {
			a.note("Codex skips a hook that is new or changed until you trust it: start codex, and review it under /hooks")
		}
		if !edit.changed {
			return a.out.linef("%s has the hook already", edit.path)
		}
		return a.out.linef("added the hook to %s", edit.path)
	}
	return c
}

// gateMatcher returns what keeps some calls from a command that was put in by hand, or nothing.
func gateMatcher(settings []byte, command string) (matcher string) {
	runs := func(hook gjson.Result) bool { return hook.Get("command").Str == command }
	for _, group := range gjson.GetBytes(settings, "hooks.PreToolUse").Array() {
		if !slices.ContainsFunc(group.Get("hooks").Array(), runs) {
			continue
		}
		matcher = group.Get("matcher").Str
		if slices.Contains([]string{"", "*", ".*"}, matcher) {
			return ""
		}
	}
	return matcher
}

func (a *app) uninstallCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "uninstall claude|codex", Short: "Take the hook out of an agent's settings",
		Args: hookAgentArg, ValidArgs: hookAgents,
	}
	var settings settingsFlags
	settings.register(c)
	c.RunE = func(_ *cobra.Command, args []string) error {
		agent := hook.Agent(args[0])
		edit, err := a.editSettings(agent, settings, func(text []byte) ([]byte, error) {
			return hookconfig.Uninstall(text, runsHook(agent))
		})
		switch {
		case err != nil || settings.print:
			return err
		case !edit.changed:
			return a.out.linef("%s does not have the hook", edit.path)
		}
		return a.out.linef("removed the hook from %s", edit.path)
	}
	return c
}

// settingsEdit is a settings file after an edit.
type settingsEdit struct {
	path    string
	text    []byte
	changed bool
}

func (a *app) editSettings(agent hook.Agent, f settingsFlags, change func([]byte) ([]byte, error)) (settingsEdit, error) {
	edit := settingsEdit{path: cmp.Or(f.file, a.settingsPath(agent))}
	if edit.path == "" {
		return edit, usagef("this user has no home directory; give --settings")
	}
	before, err := hookconfig.Read(edit.path)
	if err == nil {
		edit.text, err = change(before)
	}
	edit.changed = !bytes.Equal(edit.text, before)
	switch {
	case err != nil:
	case f.print:
		_, err := a.out.Write(edit.text)
		return edit, err
	case edit.changed:
		err = hookconfig.Write(edit.path, edit.text)
	}
	if err != nil {
		return edit, fmt.Errorf("%s is left as it was: %w", edit.path, err)
	}
	return edit, nil
}

// settingsPath returns where an agent keeps its user's hooks, or nothing.
func (a *app) settingsPath(agent hook.Agent) string {
	dir, name := a.getenv("CLAUDE_CONFIG_DIR"), "settings.json"
	if agent == hook.Codex {
		dir, name = a.getenv("CODEX_HOME"), "hooks.json"
	}
	home := a.getenv("HOME")
	if runtime.GOOS == "windows" {
		home = a.getenv("USERPROFILE")
	}
	switch {
	case dir != "":
		return filepath.Join(dir, name)
	case home != "":
		return filepath.Join(home, "."+string(agent), name)
	}
	return ""
}
