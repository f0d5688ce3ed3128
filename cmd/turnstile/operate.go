package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use: "export", Short: "Write a backup of the namespace to stdout, for import to read",
		Example: "  turnstile export > backup.jsonl\n  turnstile export | turnstile import - --nats nats://nats.example:4222",
		Args:    exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
			var w io.Writer = a.out
			if isTerminal(a.stdout) {
				w = escapingWriter{w}
			}
			meter := a.meter()
			read, err := host.Export(ctx, w, meter.scanning("exporting"))
			meter.clear()
			if err == nil && read.Commits == 0 {
				// An empty export of the wrong store would pass for a good backup.
				a.note("the export is empty; check --dir, --nats and --namespace")
			}
			return failed(err)
		}),
	}
}

// escapingWriter takes whole lines of JSON. A backup in a file is left as stored,
// since escapes could take a commit over its limit.
type escapingWriter struct{ io.Writer }

func (w escapingWriter) Write(line []byte) (int, error) {
	if _, err := w.Writer.Write(escapeJSONForTerminal(line)); err != nil {
		return 0, err
	}
	return len(line), nil
}

func (a *app) verifyCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "verify", Short: "Check the log, and all that is derived from it",
		Long: "Check the log, and all that is derived from it. Lists each problem with its remedy,\nand exits 1 if there is any. It changes nothing.",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(c)
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		meter := a.meter()
		found, err := host.Verify(ctx, meter.scanning("verifying"))
		meter.clear()
		if err != nil && len(found.Problems) == 0 {
			return failed(err)
		}
		var printed error
		switch {
		case *asJSON:
			printed = a.out.json(found)
		case len(found.Problems) > 0:
			printed = a.out.table(problemTable(found.Problems))
		default:
			printed = a.out.line(green.of("No problems"), plain.f(" in %s of %s, %s and %s.", count(found.Events, "event"),
				count(found.Sessions, "session"), count(found.Snapshots, "snapshot"), count(found.Checkpoints, "checkpoint")))
		}
		if len(found.Problems) > 0 {
			err = cmp.Or(err, fmt.Errorf("verify found %s", count(len(found.Problems), "problem")))
		}
		return failed(cmp.Or(err, printed))
	})
	return c
}

func problemTable(problems []turnstile.Problem) *table {
	t := newTable("SESSION", "POSITION", "PROBLEM", "REMEDY")
	for _, p := range problems {
		var position string
		if p.Position > 0 {
			position = strconv.FormatUint(uint64(p.Position), 10)
		}
		t.add(bold.of(p.Session), plain.of(position), red.of(p.Cause), plain.of(p.Remedy))
	}
	return t
}

func (a *app) rebuildCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rebuild", Short: "Make the snapshots and projections again from the log alone",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
			meter := a.meter()
			read, err := host.Rebuild(ctx, meter.scanning("rebuilding"))
			meter.clear()
			if err != nil {
				return failed(err)
			}
			return a.out.linef("Rebuilt from %s of %s.", count(read.Events, "event"), count(read.Sessions, "session"))
		}),
	}
}
