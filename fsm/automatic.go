package fsm

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// automatic answers by the narrowest mode that the session is in or on its way to.
func (d *decision) automatic(ask Ask) Verdict {
	if !d.Policy.Auto || ask.Kind == KindSwitchMode {
		return VerdictAsk
	}
	level := answering(d.confirmedMode().Level)
	for _, mode := range []Mode{d.Setting(SettingMode).Wish.mode(), d.guard(SettingMode).Bound} {
		if mode.ID != "" {
			level = narrowest(level, answering(mode.Level))
		}
	}
	// Plan allows reads that ask does not, so even a narrower inferred mode
	// could widen an answer. It may only take away.
	verdict := d.verdictAt(narrowest(level, answering(d.Level)), ask)
	if verdict == VerdictAllow && d.Inferred {
		verdict = d.verdictAt(level, ask)
	}
	if verdict == VerdictAllow && (ask.HeldBack || d.guard(SettingMode).Unreported) {
		return VerdictAsk
	}
	return verdict
}

// answering treats an unknown level as ask, which decides nothing.
func answering(level Level) Level {
	if level.Known() {
		return level
	}
	return LevelAsk
}

func narrowest(a, b Level) Level { return slices.MinFunc([]Level{a, b}, Level.Compare) }

func (d *decision) verdictAt(level Level, ask Ask) Verdict {
	switch {
	case level == LevelYolo:
		return VerdictAllow
	case level == LevelAsk:
		return VerdictAsk
	case (ask.Kind == KindRead || ask.Kind == KindSearch) && d.inPlainView(ask.Paths):
		return VerdictAllow
	case level == LevelPlan && slices.Contains([]ToolKind{KindEdit, KindDelete, KindMove, KindExecute}, ask.Kind):
		return VerdictDeny
	case level != LevelPlan && ask.Kind == KindEdit && ask.Existing && !empties(ask.Content) && d.inPlainView(ask.Paths):
		return VerdictAllow
	}
	return VerdictAsk
}

// inPlainView reports whether there are paths, and each lies under the session's
// directory with no hidden part: as it is spelt, and where its links lead.
func (d *decision) inPlainView(paths []string) bool {
	if len(paths) == 0 || slices.ContainsFunc(paths, func(p string) bool { return !plainUnder(d.Cwd, p) }) {
		return false
	}
	follow := d.env.FollowSymlinks
	if follow == nil {
		return true
	}
	cwd := follow(d.Cwd)
	return !slices.ContainsFunc(paths, func(p string) bool { return !plainUnder(cwd, follow(p)) })
}

// plainUnder never holds for a relative path: the agent may resolve it from anywhere.
func plainUnder(cwd, file string) bool {
	if windows := len(cwd) > 2 && cwd[1] == ':' && (cwd[2] == '\\' || cwd[2] == '/'); windows {
		cwd, file = strings.ReplaceAll(cwd, `\`, "/"), strings.ReplaceAll(file, `\`, "/")
	} else if !path.IsAbs(cwd) {
		return false
	}
	below, inside := strings.CutPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(cwd), "/")+"/")
	return inside && !strings.Contains("/"+below, "/.")
}

// empties reports whether content has a diff that leaves nothing of a file, which is
// how some agents send a deletion.
func empties(content json.RawMessage) bool {
	var items []struct {
		Type    string            `json:"type"`
		NewText string            `json:"newText"`
		Changes []json.RawMessage `json:"changes"`
	}
	_ = json.Unmarshal(content, &items) // A field of the wrong type stays empty, and the rest is read.
	for _, item := range items {
		if item.Type == "diff" && len(item.Changes) == 0 && strings.TrimSpace(item.NewText) == "" {
			return true
		}
	}
	return bytes.Contains(content, []byte("0,0 @@")) // A unified diff's "+0,0", however its plus is escaped.
}
