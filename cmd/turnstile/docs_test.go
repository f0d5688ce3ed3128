package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The manual has a section for each command, whose heading starts with its usage.
func TestTheManualHasEveryCommandAndFlagAndNoOthers(t *testing.T) {
	manual := strings.ReplaceAll(string(sure(os.ReadFile("../../docs/cli.md"))), "\r\n", "\n")
	sections := map[string]string{}
	for _, section := range strings.Split(manual, "\n### `")[1:] {
		section, _, _ = strings.Cut(section, "\n## ")
		sections[regexp.MustCompile(`^(hook (un)?install|(policy )?\w+)`).FindString(section)] = section
	}
	common, _, _ := strings.Cut(manual, "\n### `")

	root := (&app{out: newPrinter(nil, false)}).rootCommand()
	compareFlags(t, root, root.PersistentFlags(), common)
	commands := slices.Clone(root.Commands())
	if i := slices.IndexFunc(commands, func(c *cobra.Command) bool { return c.Name() == "policy" }); i >= 0 {
		commands = slices.Replace(commands, i, i+1, commands[i].Commands()...)
	}
	hook, _, _ := root.Find([]string{"hook"})
	commands = append(commands, hook.Commands()...)
	for _, command := range commands {
		name := strings.TrimPrefix(command.CommandPath(), "turnstile ")
		section, ok := sections[name]
		delete(sections, name)
		if ok {
			compareFlags(t, command, command.LocalNonPersistentFlags(), section)
		} else if name != "help" {
			t.Errorf("the manual has no section for %s", name)
		}
	}
	for name := range sections {
		t.Errorf("the manual has a section for %s, which is no command", name)
	}
}

// compareFlags compares flags with the rows of the tables in some text.
func compareFlags(t *testing.T, command *cobra.Command, flags *pflag.FlagSet, text string) {
	rows := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `--([a-z-]+).*").FindAllStringSubmatch(text, -1) {
		if rows[row[1]] = row[0]; flags.Lookup(row[1]) == nil {
			t.Errorf("the manual gives %s the flag --%s, which it does not have", command.Name(), row[1])
		}
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := strings.Join(flag.Annotations[envAnnotation], "")
		if row := rows[flag.Name]; !flag.Hidden && (row == "" || !strings.Contains(row, variable)) {
			t.Errorf("the manual lacks %s --%s %s", command.Name(), flag.Name, variable)
		}
	})
}
