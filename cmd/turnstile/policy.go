package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/policy"
)

func (a *app) policyCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "policy", Short: "Write, try and apply the rules that bind every session",
		Example: `  turnstile policy init > policy.yaml
  turnstile policy explain --file policy.yaml 'git push'
  turnstile policy apply policy.yaml`,
		Args: noSubcommand, SuggestionsMinimumDistance: 2,
		RunE: func(c *cobra.Command, _ []string) error { return c.Help() },
	}
	c.AddCommand(a.policyInitCommand(), a.policyApplyCommand())
	c.AddCommand(creatingNothing(
		a.policyShowCommand(),
		a.policyLogCommand(),
		a.policyExplainCommand(),
		a.policyReplayCommand(),
	)...)
	return c
}

func (a *app) policyInitCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init", Short: "Print a commented policy to start from",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error { return a.printFile(policy.Starter()) },
	}
}

func (a *app) policyApplyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "apply FILE", Short: "Make a file the policy of every session",
		Long: `Make a file the policy of every session; - is stdin. It takes a second, after which
no host decides by an older one. A malformed file changes nothing.`,
		Args: exactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			file, err := a.parsePolicyFile(c.Context(), args[0])
			if err != nil {
				return err
			}
			return a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
				result, err := host.ApplyPolicy(ctx, []byte(file.Text()))
				if err != nil {
					return failed(err)
				}
				version := result.State.Namespace().Policy.Version
				if len(result.Events) == 0 {
					return a.out.linef("Nothing new: that is version %d of the policy.", version)
				}
				return a.out.linef("Applied as version %d of the policy.", version)
			})(c, args)
		},
	}
}

// parsePolicyFile reads the policy in a file, or for "-" on stdin.
func (a *app) parsePolicyFile(ctx context.Context, name string) (*policy.Policy, error) {
	name, input, err := a.openInput(ctx, name)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	// One byte more has the parser say that the file is too large.
	file, err := io.ReadAll(io.LimitReader(input, policy.MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	parsed, err := policy.Parse(file)
	if err != nil {
		return nil, failed(fmt.Errorf("%s: %w", name, err))
	}
	return parsed, nil
}

func (a *app) policyShowCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "show", Short: "Print the policy as it was applied",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(c)
	var at momentFlag
	c.Flags().Var(&at, "at", "print the policy as of a version or an RFC 3339 time")
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		applied, err := view.NewReader(host).Policy(ctx, at.moment)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.out.json(applied)
		}
		return a.printFile(applied.Text)
	})
	return c
}

// printFile prints a text exactly, unless a terminal would obey what is in it.
func (a *app) printFile(text string) (err error) {
	if !isTerminal(a.stdout) {
		_, err = a.out.WriteString(text)
		return err
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		err = cmp.Or(err, a.out.line(plain.of(line)))
	}
	return err
}

func (a *app) policyLogCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "log", Short: "List the policy's versions: who applied each, and when",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(c)
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		changes := []view.PolicyChange{}
		for change, err := range view.NewReader(host).PolicyLog(ctx, 0) {
			if err != nil {
				return err
			}
			changes = append(changes, change)
		}
		return printList(a.out, changes, *asJSON, "No policy has been applied. Start with: turnstile policy init", policyLogTable)
	})
	return c
}

func policyLogTable(changes []view.PolicyChange) *table {
	t := newTable("VERSION", "APPLIED", "ACTOR", "SHA-256")
	for _, c := range changes {
		t.add(bold.f("%d", c.Version), faint.of(exactTime(c.Time)), plain.of(c.Actor.String()), faint.f("%.12s", c.SHA256))
	}
	return t
}
