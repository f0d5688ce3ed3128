package toolcall

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

// CodexQuestion is the tool with which Codex asks its user something.
const CodexQuestion = "request_user_input"

// patchedFile matches the lines of a patch that name a file.
var patchedFile = regexp.MustCompile(`(?m)^\s*\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$`)

// Codex returns a call as a hook of Codex's gets it, made in the directory cwd, as a
// request without a key or options.
func Codex(tool string, input json.RawMessage, cwd string) fsm.Ask {
	ask, fields := newAsk(tool, input), gjson.ParseBytes(input)
	switch tool {
	case "Bash":
		ask.Kind, ask.Title = fsm.KindExecute, cmp.Or(ask.CommandLine(), tool)
	case "apply_patch":
		patch := fields.Get("command").Str
		for _, match := range patchedFile.FindAllStringSubmatch(patch, -1) {
			ask.Paths = append(ask.Paths, InDir(cwd, strings.TrimSpace(match[1])))
		}
		ask.Kind, ask.Title, ask.Content = fsm.KindEdit, "Edit "+strings.Join(ask.Paths, ", "), textContent(patch)
	case "view_image":
		path := fields.Get("path").Str
		ask.Kind, ask.Title, ask.Paths = fsm.KindRead, "View "+path, []string{InDir(cwd, path)}
	}
	return ask
}

// CodexChanges returns a patch as Codex's app-server tells of it: its files, and a text
// of their changes.
func CodexChanges(paths []string, changes string) fsm.Ask {
	ask := newAsk("apply_patch", nil)
	ask.Kind, ask.Title, ask.Paths = fsm.KindEdit, "Edit "+cmp.Or(strings.Join(paths, ", "), "files"), paths
	if changes != "" {
		ask.Content = textContent(changes)
	}
	return ask
}
