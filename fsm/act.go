package fsm

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// Act is something that an agent has its editor do for it: write the file at Path,
// or run Command, which is a program and its arguments.
type Act struct {
	Path    string
	Command []string
}

// CheckAct returns why the policy forbids an act, given the requests that the agent
// has been allowed and has yet to use. It also returns what is left of those.
func (p Policy) CheckAct(act Act, allowed []Ask) ([]Ask, error) {
	if p.Ceiling != LevelPlan {
		return allowed, nil
	}
	i := slices.IndexFunc(allowed, act.askedIn)
	if i < 0 {
		return allowed, failf(ErrAboveCeiling, "under the ceiling plan, the agent writes a file or runs a command only after a request for that was allowed")
	}
	used, rest := allowed[i], slices.Delete(slices.Clone(allowed), i, i+1)
	used.Paths = without(used.Paths, act.writes)
	if act.Path != "" && len(used.Paths) > 0 {
		rest = append(rest, used)
	}
	return rest, nil
}

func (a Act) writes(file string) bool { return path.Clean(file) == path.Clean(a.Path) }

// askedIn allows for agents that give their requests no kind, or no paths.
func (a Act) askedIn(ask Ask) bool {
	switch unnamed := ask.Kind == "" || ask.Kind == KindOther; {
	case a.Path == "":
		return (ask.Kind == KindExecute || unnamed) && a.runs(ask.command())
	case len(ask.Paths) > 0:
		return (ask.Kind == KindEdit || ask.Kind == KindMove || unnamed) && slices.ContainsFunc(ask.Paths, a.writes)
	}
	return ask.Kind == KindEdit
}

// runs also takes a command that is handed to a shell, as in sh -c COMMAND.
func (a Act) runs(command string) bool {
	inShell := len(a.Command) == 3 && strings.HasSuffix(a.Command[0], "sh") && slices.Contains([]string{"-c", "-lc"}, a.Command[1])
	return command != "" && (strings.Join(a.Command, " ") == command || inShell && a.Command[2] == command)
}

// command returns the input's command, which is a text or a list of words. A request
// without one has it as its title.
func (c Ask) command() string {
	var input struct {
		Command json.RawMessage `json:"command"`
	}
	var text string
	var words []string
	switch {
	case json.Unmarshal(c.Input, &input) != nil:
	case json.Unmarshal(input.Command, &text) == nil:
		return text
	case json.Unmarshal(input.Command, &words) == nil:
		return strings.Join(words, " ")
	}
	return c.Title
}
