package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

// app is one run of the program, with all that it takes from its surroundings.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
	// ownsProcess says that nothing else runs beside it, so it may tune the runtime.
	ownsProcess bool

	store storeFlags
	logs  logFlags
	// out buffers stdout. It is flushed when the command returns.
	out *printer
	// parsed is set once the command line has been accepted.
	parsed bool
}

// run runs one command line and returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	a.out = newPrinter(a.stdout, a.colours(a.stdout))
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // Cobra takes nil to mean os.Args.
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usagef("%w (see %s --help)", err, command.CommandPath())
	}
	if flushed := a.out.Flush(); err == nil {
		err = flushed
	}
	return a.report(ctx, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "turnstile",
		Short: "Read and change the mode, permissions and model of AI-agent sessions",
		Long: `Turnstile keeps the control state of AI-agent sessions: mode, pending permissions,
model and thought level. Any process that shares the store can read or change any
session. To see it at work, run: turnstile demo

Exit codes: 0 done, 1 failed, 2 usage, 3 refused, 4 no such session, request or
grant, 5 recorded but not confirmed in time.`,
		Version:          thisBuild().String(),
		Args:             noSubcommand,
		RunE:             func(c *cobra.Command, _ []string) error { return c.Help() },
		PersistentPreRun: func(*cobra.Command, []string) { a.parsed = true },
		SilenceErrors:    true, SilenceUsage: true, SuggestionsMinimumDistance: 2,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
	root.SetIn(a.stdin)
	root.SetOut(a.out)
	root.SetErr(a.stderr)
	a.store.register(root.PersistentFlags())
	a.logs.register(root.PersistentFlags())

	addGroup(root, "Read", creatingNothing(
		a.sessionsCommand(), a.pendingCommand(), a.showCommand(), a.logCommand(), a.auditCommand(), a.grantsCommand())...)
	addGroup(root, "Change", creatingNothing(
		a.allowCommand(), a.denyCommand(), a.setCommand(), a.revokeCommand())...)
	addGroup(root, "Govern", a.policyCommand(), a.freezeCommand())
	addGroup(root, "Govern", creatingNothing(a.unfreezeCommand(), a.freezesCommand())...)
	addGroup(root, "Run",
		a.demoCommand(),
		a.proxyCommand(),
		a.serveCommand(),
		a.hookCommand(),
		a.importCommand(),
	)
	addGroup(root, "Operate", creatingNothing(
		a.exportCommand(), a.verifyCommand(), a.rebuildCommand(), a.eraseCommand(), a.pruneCommand())...)
	root.AddCommand(a.versionCommand(), a.gateCommand())
	addHelp(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	if !root.ContainsGroup(title) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	}
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// addHelp adds cobra's help and completion commands, which by themselves succeed
// on a topic or a shell that they do not know.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, _ := root.Find(args)
				return noSubcommand(topic, rest)
			}
		case "completion":
			command.Args, command.RunE = noSubcommand, root.RunE
		}
	}
}

func noSubcommand(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := c.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// argsBetween is cobra.RangeArgs with an error that shows what is expected.
func argsBetween(least, most int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments; usage: %s %s", c.Parent().CommandPath(), c.Use)
		case len(args) > most:
			return usagef("too many arguments; usage: %s %s", c.Parent().CommandPath(), c.Use)
		}
		return nil
	}
}

func exactArgs(n int) cobra.PositionalArgs { return argsBetween(n, n) }
