// Package toolcall reads the tool calls and modes of Claude Code and Codex. Their proxies
// and hooks share it, so that a call is the same request whichever way it comes in.
package toolcall

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// Modes is an agent's modes, each with its level.
type Modes []fsm.Choice

// Level returns the level of a mode, or [fsm.LevelUnrated].
func (m Modes) Level(mode string) fsm.Level {
	if i := slices.IndexFunc(m, func(c fsm.Choice) bool { return c.ID == mode }); i >= 0 {
		return m[i].Level
	}
	return fsm.LevelUnrated
}

// Catalog returns the modes as an agent's offer.
func (m Modes) Catalog() fsm.Catalog {
	return fsm.Catalog{Setting: fsm.SettingMode, Choices: slices.Clone(m)}
}

// newAsk returns a request with no options. These agents do their mode's routine work
// unasked, and their models word the description of a call anew each time.
func newAsk(tool string, input json.RawMessage) fsm.Ask {
	return fsm.Ask{Title: tool, Kind: fsm.KindOther, Tool: tool, Input: input, Volatile: []string{"description"}, HeldBack: true}
}

// InDir returns a path as a tool that runs in dir takes it.
func InDir(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && len(path) > 1 && path[:2] == "~/" {
		return filepath.Join(home, path[2:])
	}
	if dir == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// diff and note are items of a request's content, in the form of ACP.
type diff struct {
	Type    string `json:"type"`
	Path    string `json:"path"`
	OldText string `json:"oldText,omitempty"`
	NewText string `json:"newText"`
}

type note struct {
	Type    string `json:"type"`
	Content struct {
		Type string `json:"type"`
		Text string `json:"text"`
	} `json:"content"`
}

func textContent(text string) json.RawMessage {
	item := note{Type: "content"}
	item.Content.Type, item.Content.Text = "text", text
	return content(item)
}

func content[Item diff | note](items ...Item) json.RawMessage {
	data, _ := plainjson.Marshal(items) // Texts always have a JSON form.
	return data
}
