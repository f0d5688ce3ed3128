package main

import (
	"cmp"
	"context"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/symlinks"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/policy"
)

// explainFlags describe the call that is to be explained, beside its command.
type explainFlags struct {
	kind, tool, cwd string
	paths, labels   []string
}

func (a *app) policyExplainCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "explain [COMMAND]", Short: "Say what the rules make of a call, and why",
		Long: `Say what the rules make of a call, and why, part by part. The verdict is allow, ask,
deny, or none if no rule matches. Nothing is run. Quote the command as one argument.`,
		Example: "  turnstile policy explain 'go test ./... && git push'\n  turnstile policy explain --kind read --path .env",
		Args:    oneQuotedCommand, ValidArgsFunction: cobra.NoFileCompletions,
	}
	var f explainFlags
	file := c.Flags().String("file", "", "try the policy in `FILE`, and open no store; - is stdin")
	c.Flags().StringVar(&f.kind, "kind", "", "the call's `KIND`; the default is execute with a command, and else other")
	c.Flags().StringVar(&f.tool, "tool", "", "the `NAME` of the call's tool")
	c.Flags().StringArrayVar(&f.paths, "path", nil, "a `PATH` that the call names; may be repeated")
	c.Flags().StringVar(&f.cwd, "cwd", "", "the session's `DIR`, instead of the current one")
	c.Flags().StringArrayVar(&f.labels, "label", nil, "a label `KEY=VALUE` of the session; may be repeated")
	completeFlag(c, "kind", "read", "search", "edit", "delete", "move", "execute", "fetch", "switch_mode", "other")
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		call, err := f.call(args)
		switch {
		case err != nil:
			return err
		case !c.Flags().Changed("file"):
			return a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
				applied, err := view.NewReader(host).Rules(ctx)
				if err != nil {
					return err
				}
				if namespace, err := host.Namespace(ctx); err == nil && namespace.Policy.Version == 0 {
					a.note("no policy has been applied; to try a file, give --file")
				}
				return printExplanation(a.out, view.Explain(applied, call), *asJSON)
			})(c, args)
		case *file == "":
			// An unset shell variable must not pass the applied policy off as the file's.
			return usagef("--file is empty")
		}
		tried, err := a.parsePolicyFile(c.Context(), *file)
		if err != nil {
			return err
		}
		return printExplanation(a.out, view.Explain(tried, call), *asJSON)
	}
	return c
}

func oneQuotedCommand(_ *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usagef("quote the command as one argument, as in 'git push'")
	}
	return nil
}

func (f explainFlags) call(args []string) (call policy.Call, err error) {
	call = policy.Call{Kind: fsm.ToolKind(f.kind), Tool: f.tool, Paths: f.paths, Cwd: f.cwd, FollowSymlinks: symlinks.Follow}
	if len(args) > 0 {
		call.Command = args[0]
	} else if f.kind == "" && f.tool == "" && len(f.paths) == 0 {
		return call, usagef("give a command, or describe another call with --kind, --path or --tool")
	}
	call.Labels, err = parseSelector(f.labels)
	if err == nil && !path.IsAbs(f.cwd) {
		call.Cwd, err = filepath.Abs(f.cwd)
	}
	return call, err
}

func printExplanation(out *printer, e view.Explanation, asJSON bool) error {
	if asJSON {
		return out.json(e)
	}
	t := newTable("VERDICT", "RULE", "PART", "WHY")
	for _, part := range e.Parts {
		t.add(verdictSpan(part.Verdict), plain.of(part.Rule), plain.of(part.Text), faint.of(part.Why))
	}
	return cmp.Or(out.line(describeVerdict(e)...), out.line(), out.table(t))
}

func describeVerdict(e view.Explanation) []span {
	spans := []span{verdictSpan(e.Verdict)}
	if e.Rule == "" {
		return append(spans, plain.of(": no rule decides, so a grant, the level or a person does"))
	}
	spans = append(spans, plain.of(", by rule "), bold.of(e.Rule))
	if e.WaitsFor != "" {
		spans = append(spans, plain.of(", for "+e.WaitsFor))
	}
	if e.Reason != "" {
		spans = append(spans, plain.of(": "+e.Reason))
	}
	return spans
}

func verdictSpan(verdict fsm.Verdict) span {
	styles := map[fsm.Verdict]style{fsm.VerdictAllow: green, fsm.VerdictAsk: yellow, fsm.VerdictDeny: red}
	return styles[verdict].of(string(verdict))
}
