package toolcall

import (
	"cmp"
	"encoding/json"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

// Tools of Claude Code that are more than calls.
const (
	ClaudeQuestion = "AskUserQuestion"
	ClaudePlanExit = "ExitPlanMode"
)

// ClaudeModes returns the permission modes of Claude Code.
func ClaudeModes() Modes {
	return Modes{
		{ID: "plan", Name: "Plan", Level: fsm.LevelPlan},
		{ID: "default", Name: "Ask first", Level: fsm.LevelAsk},
		{ID: "dontAsk", Name: "Refuse what it would ask", Level: fsm.LevelAsk},
		{ID: "acceptEdits", Name: "Accept edits", Level: fsm.LevelAutoEdit},
		{ID: "auto", Name: "Auto", Level: fsm.LevelAuto},
		{ID: "bypassPermissions", Name: "Bypass permissions", Level: fsm.LevelYolo},
	}
}

// Claude returns a call of Claude Code's, made in the directory cwd, as a request
// without a key or options.
func Claude(tool string, input json.RawMessage, cwd string) fsm.Ask {
	ask, fields := newAsk(tool, input), gjson.ParseBytes(input)
	field := func(name string) string { return fields.Get(name).Str }
	about := func(kind fsm.ToolKind, path string) {
		ask.Kind, ask.Title, ask.Paths = kind, tool+" "+path, []string{InDir(cwd, path)}
	}
	switch tool {
	case "Bash", "PowerShell", "Monitor":
		ask.Kind, ask.Title = fsm.KindExecute, cmp.Or(field("command"), tool)
	case "Read":
		about(fsm.KindRead, field("file_path"))
	case "Glob", "Grep":
		about(fsm.KindSearch, cmp.Or(field("path"), "."))
		ask.Title = tool + " " + field("pattern")
		if files := field("glob"); files != "" {
			ask.Paths = append(ask.Paths, filepath.Join(ask.Paths[0], files))
		}
	case "Write":
		about(fsm.KindEdit, field("file_path"))
		ask.Content = content(diff{"diff", ask.Paths[0], "", field("content")})
	case "Edit":
		about(fsm.KindEdit, field("file_path"))
		ask.Content = content(diff{"diff", ask.Paths[0], field("old_string"), field("new_string")})
	case "MultiEdit":
		about(fsm.KindEdit, field("file_path"))
	case "NotebookEdit":
		about(fsm.KindEdit, field("notebook_path"))
	case "WebFetch", "WebSearch":
		ask.Kind, ask.Title = fsm.KindFetch, tool+" "+cmp.Or(field("url"), field("query"))
	case ClaudePlanExit:
		ask.Kind, ask.Title, ask.ForPerson = fsm.KindSwitchMode, "Leave plan mode", true
		if plan := field("plan"); plan != "" {
			ask.Content = textContent(plan)
		}
	}
	return ask
}
