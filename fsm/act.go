package fsm

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/internal/plainjson"
)

// Act is something that an agent has its editor do for it: write or Read the file at
// Path, or run Command, which is a program and its arguments, in Dir.
type Act struct {
	Path    string
	Read    bool
	Command []string
	Dir     string
}

// CheckRules records nothing. It fails with [ErrDenied] if a deny rule of the policy
// matches an act, and with [ErrFrozen] under a freeze.
type CheckRules struct {
	Act Act
}

func (c CheckRules) decide(d *decision) error {
	if ruling := d.ruling(c.Act.ask()); ruling.Verdict == VerdictDeny {
		return failf(ErrDenied, "%s", strings.TrimSuffix(fmt.Sprintf("rule %q denies it: %s", ruling.Rule, ruling.Reason), ": "))
	}
	return d.checkFrozen()
}

// ask returns the act as a request. Editors hand the program to a shell as it is.
func (a Act) ask() Ask {
	switch {
	case a.Read:
		return Ask{Kind: KindRead, Paths: []string{a.Path}}
	case len(a.Command) == 0:
		return Ask{Kind: KindEdit, Paths: []string{a.Path}}
	}
	input, _ := plainjson.Marshal(struct { // Texts always have a JSON form.
		Command string `json:"command"`
		Cwd     string `json:"cwd"`
	}{strings.TrimSpace(a.Command[0] + " " + quoteWords(a.Command[1:])), a.Dir})
	return Ask{Kind: KindExecute, Input: input}
}

func (a Act) writes(file string) bool { return path.Clean(file) == path.Clean(a.Path) }

// askedIn allows for agents that give their requests no kind, or no paths.
func (a Act) askedIn(ask Ask) bool {
	switch unnamed := ask.Kind == "" || ask.Kind == KindOther; {
	case a.Path == "":
		return (ask.Kind == KindExecute || unnamed) && a.runs(cmp.Or(ask.CommandLine(), ask.Title))
	case len(ask.Paths) > 0:
		return (ask.Kind == KindEdit || ask.Kind == KindMove || unnamed) && slices.ContainsFunc(ask.Paths, a.writes)
	}
	return ask.Kind == KindEdit
}

// runs also takes a command that is handed to a shell, as in sh -c COMMAND.
func (a Act) runs(command string) bool {
	inShell := len(a.Command) == 3 && strings.HasSuffix(a.Command[0], "sh") && slices.Contains([]string{"-c", "-lc"}, a.Command[1])
	return command != "" && (strings.Join(a.Command, " ") == command || quoteWords(a.Command) == command || inShell && a.Command[2] == command)
}
