package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestHelpNamesEachFlagsValueAndShowsNoEmptyDefault(t *testing.T) {
	commands := []*cobra.Command{(&app{out: newPrinter(nil, false)}).rootCommand()}
	for i := 0; i < len(commands); i++ {
		command := commands[i]
		commands = append(commands, command.Commands()...)
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			name, _ := pflag.UnquoteUsage(flag)
			if !flag.Hidden && name != strings.ToUpper(name) && !strings.Contains(flag.Usage, "`") {
				t.Errorf("%s --%s calls its value %q", command.CommandPath(), flag.Name, name)
			}
		})
		if strings.Contains(command.LocalFlags().FlagUsages(), "(default [])") {
			t.Errorf("%s shows an empty default", command.CommandPath())
		}
	}
}

func TestHelpSaysWhatItsOwnCommandDoes(t *testing.T) {
	s := newShell(t)
	s.ok("allow", "--help").prints("leaves the request pending")
	s.ok("deny", "--help").prints("One deny").omits("leaves the request pending")
	s.ok("import", "--help").prints("ACP", "Claude", "Codex", "task stream", "export")
}
