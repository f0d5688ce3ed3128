package codex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/tidwall/gjson"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// maxCalls bounds the calls under way that a connection remembers.
const maxCalls = 1024

// The tools as Codex's hooks name them.
const (
	toolShell = "Bash"
	toolPatch = "apply_patch"
)

type callKey struct{ thread, item string }

// call is a tool call that has started. An approval leaves out what its item has said.
type call struct {
	ask fsm.Ask
	// asked says that it was raised as a request.
	asked bool
}

// calls remembers the calls under way.
type calls struct {
	open *simplelru.LRU[callKey, call]
}

func newCalls() calls {
	open, _ := simplelru.NewLRU[callKey, call](maxCalls, nil) // It fails only for a size below 1.
	return calls{open}
}

func (c calls) started(thread string, item gjson.Result) {
	if ask, ok := readItem(item); ok {
		key := callKey{thread, ask.ToolCall}
		before, _ := c.open.Get(key)
		c.open.Add(key, call{ask, before.asked})
	}
}

func (c calls) markAsked(thread, item string) {
	key := callKey{thread, item}
	known, _ := c.open.Get(key)
	known.asked = true
	c.open.Add(key, known)
}

// completed returns the record of a call that nobody was asked about.
func (c calls) completed(thread string, item gjson.Result) (fsm.RecordCall, bool) {
	ask, isCall := readItem(item)
	key, status := callKey{thread, ask.ToolCall}, item.Get("status").Str
	known, _ := c.open.Get(key)
	c.open.Remove(key)
	return fsm.RecordCall{Call: ask, Failed: status == "failed" || status == "declined"}, isCall && !known.asked
}

// idOf finds the newest call under way that does the same.
func (c calls) idOf(thread string, ask fsm.Ask) string {
	for _, key := range slices.Backward(c.open.Keys()) {
		if known, _ := c.open.Peek(key); key.thread == thread && known.ask.Same(ask) {
			return key.item
		}
	}
	return ""
}

func mcpTool(server, tool string) string { return "mcp__" + server + "__" + tool }

// readItem reads an item of a turn, if it is a tool call.
func readItem(item gjson.Result) (ask fsm.Ask, ok bool) {
	arguments := json.RawMessage(cmp.Or(rawjson.First(item, "arguments").Raw, "{}"))
	switch item.Get("type").Str {
	case "commandExecution":
		ask = commandAsk(shellInput{Command: script(rawjson.Text(item.Get("command"))), Cwd: rawjson.Text(item.Get("cwd"))})
	case "fileChange":
		ask = changesAsk(rawjson.Items(item.Get("changes")))
	case "mcpToolCall":
		ask = toolcall.Codex(mcpTool(item.Get("server").Str, item.Get("tool").Str), arguments, "")
	case "dynamicToolCall":
		ask = toolcall.Codex(rawjson.Text(item.Get("tool")), arguments, "")
	case "imageView":
		ask = toolcall.Codex("view_image", json.RawMessage(rawjson.With("{}", "path", rawjson.Encode(item.Get("path").Str))), "")
	case "webSearch":
		ask = fsm.Ask{Kind: fsm.KindFetch, Tool: "web_search", Title: "Search the web for " + item.Get("query").Str}
	default:
		return ask, false
	}
	ask.ToolCall = rawjson.Text(item.Get("id"))
	return ask, true
}

// shellInput is a command's input, the same at the gate and in an approval.
type shellInput struct {
	Command     string          `json:"command,omitempty"`
	Cwd         string          `json:"cwd,omitempty"`
	Description string          `json:"description,omitempty"`
	Host        string          `json:"host,omitempty"`
	Permissions json.RawMessage `json:"permissions,omitempty"`
}

func commandAsk(input shellInput) fsm.Ask {
	ask := toolcall.Codex(toolShell, json.RawMessage(rawjson.Encode(input)), input.Cwd)
	ask.Dir = input.Cwd
	return ask
}

// script returns what a command hands to one of the system's shells, and any other
// command as it is. The model may name a program of its own as the shell.
func script(command string) string {
	words := literalWords(command)
	if len(words) != 3 || words[1] != "-lc" && words[1] != "-c" {
		return command
	}
	dir, name := path.Split(words[0])
	if !slices.Contains([]string{"/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"}, dir) || !slices.Contains([]string{"sh", "bash", "zsh"}, name) {
		return command
	}
	return words[2]
}

// literalWords returns the words of a command that is nothing but quoted and plain text.
func literalWords(command string) (words []string) {
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(command)) {
		if err != nil {
			return nil
		}
		literal := true
		syntax.Walk(word, func(node syntax.Node) bool {
			switch node.(type) {
			case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
			default:
				literal = false
			}
			return literal
		})
		if !literal {
			return nil
		}
		fields, err := expand.Fields(&expand.Config{}, word)
		if err != nil || len(fields) != 1 {
			return nil
		}
		words = append(words, fields[0])
	}
	return words
}

func changesAsk(changes []gjson.Result) fsm.Ask {
	var patch strings.Builder
	var paths []string
	for _, change := range changes {
		file, kind := rawjson.Text(change.Get("path")), change.Get("kind.type").Str
		paths = append(paths, file)
		patch.WriteString(kind + " " + file)
		if moved := rawjson.Text(change.Get("kind.move_path")); moved != "" {
			paths = append(paths, moved)
			patch.WriteString(" to " + moved)
		}
		patch.WriteString("\n" + strings.TrimSuffix(hunksOf(kind, change.Get("diff").Str), "\n") + "\n")
	}
	return toolcall.CodexChanges(paths, patch.String())
}

// hunksOf returns a change as a unified diff. Of a file that is added or deleted, Codex sends the bare text.
func hunksOf(kind, diff string) string {
	lines := slices.Collect(strings.Lines(diff))
	switch {
	case len(lines) == 0:
	case kind == "add":
		return fmt.Sprintf("@@ -0,0 +1,%d @@\n+%s", len(lines), strings.Join(lines, "+"))
	case kind == "delete":
		return fmt.Sprintf("@@ -1,%d +0,0 @@\n-%s", len(lines), strings.Join(lines, "-"))
	}
	return diff
}
