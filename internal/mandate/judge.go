package mandate

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

// The keys under which agents' tools take a call's directory, and its file.
var (
	dirKeys  = []string{"cwd", "workdir", "dir_path", "directory"}
	fileKeys = []string{"file_path", "filePath", "filepath", "notebook_path", "absolute_path", "path"}
)

// Judge rules on a request in a session. A model writes the request's input, so what is
// guessed from that can deny or ask, and never allow.
func Judge(p *policy.Policy, state fsm.State, ask fsm.Ask, followSymlinks func(string) string) fsm.Ruling {
	call := policy.Call{
		Kind: ask.Kind, Tool: ask.Tool, Command: ask.CommandLine(), Paths: ask.Paths,
		Cwd: state.Cwd, Dir: ask.Dir, Labels: state.Labels, FollowSymlinks: followSymlinks,
	}
	if ask.Kind == fsm.KindEdit {
		call.Command = "" // It is a patch, or the name of an operation.
	}
	if dirs := inputTexts(ask, dirKeys); len(dirs) > 0 {
		call.Dir = dirs[0]
	}
	guessed := call
	guessed.Paths = slices.Concat(call.Paths, inputTexts(ask, fileKeys))
	ruling := p.Judge(guessed)
	if ruling.Verdict != fsm.VerdictAllow || runsIt(ask) && len(guessed.Paths) == len(call.Paths) {
		return ruling
	}
	if !runsIt(ask) {
		call.Command = ""
	}
	return p.Judge(call)
}

// runsIt reports whether a request's command is what the request would do, and not just
// an argument of another tool. Known agents, which hold requests back, give their kinds.
func runsIt(ask fsm.Ask) bool {
	return ask.Kind == fsm.KindExecute || ask.Kind == fsm.KindOther && ask.Tool == "" && !ask.HeldBack
}

func inputTexts(ask fsm.Ask, keys []string) (texts []string) {
	gjson.ParseBytes(ask.Input).ForEach(func(key, value gjson.Result) bool {
		if value.Str != "" && slices.Contains(keys, key.Str) {
			texts = append(texts, value.Str)
		}
		return true
	})
	return texts
}
