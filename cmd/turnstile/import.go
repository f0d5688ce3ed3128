package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/projections"
)

// longImport is a number of events that the next list should not have to replay.
const longImport = 10_000

func (a *app) importCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "import FILE", Short: "Record saved agent traffic, or restore an export",
		Long: `Record a transcript of ACP or of Claude's or Codex's own protocol, or a task stream, or
restore an export; - is stdin. The same file twice adds nothing. On a bad line, what came
before is kept, and the mended file adds the rest.`,
		Args: exactArgs(1),
	}
	var config transcript.Config
	profiles := c.Flags().String("profiles", "", "read more agent profiles from `FILE`")
	c.Flags().StringVar(&config.Platform, "platform", "", "`NAME` of a task stream's platform, such as codex")
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		if config.Profiles, err = loadProfiles(*profiles); err != nil {
			return err
		}
		name, input, err := a.openInput(c.Context(), args[0])
		if err != nil {
			return err
		}
		defer input.Close()
		return a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
			stats, err := a.importFrom(ctx, host, input, config)
			switch {
			case err != nil:
				return failed(fmt.Errorf("import %s: %w", name, err))
			case *asJSON:
				return a.out.json(stats)
			}
			return printImport(a.out, stats)
		})(c, args)
	}
	return c
}

func printImport(out *printer, stats transcript.Stats) error {
	summary := fmt.Sprintf("Imported %s into %s.", count(stats.Events, "event"), count(stats.Sessions-stats.Erased, "session"))
	if stats.Events == 0 {
		summary = fmt.Sprintf("Nothing new in %s of %s.", count(stats.Messages, "message"), count(stats.Sessions, "session"))
	}
	if stats.Erased == 0 {
		return out.linef("%s", summary)
	}
	return out.linef("%s Left out %s that this store has erased; an erasure is final.", summary, count(stats.Erased, "session"))
}

func (a *app) importFrom(ctx context.Context, host *turnstile.Host, input io.Reader, config transcript.Config) (transcript.Stats, error) {
	meter := a.meter()
	defer meter.clear()
	config.Progress = func(s transcript.Stats) {
		meter.show("importing: %d%%, %d events", 100*s.Bytes/max(s.Size, 1), s.Events)
	}
	config.Warn = func(warning string) {
		meter.clear()
		a.note(warning)
	}
	stats, err := transcript.Import(ctx, host, input, config)
	if err == nil && stats.Events >= longImport {
		// Lists leave checkpoints behind when the host closes.
		first := projections.Query{Limit: 1}
		_, sessions := host.Sessions(ctx, first)
		_, pending := host.Pending(ctx, first)
		// The damage of other sessions is for the lists to report.
		err = errors.Join(sessions, pending)
		if errors.Is(err, eventlog.ErrCorrupt) {
			err = nil
		}
	}
	return stats, err
}

// loadProfiles reads the file that --profiles names, if it names one.
func loadProfiles(name string) ([]acp.Profile, error) {
	if name == "" {
		return nil, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, usagef("--profiles: %w", err)
	}
	defer file.Close()
	profiles, err := acp.ReadProfiles(file)
	if err != nil {
		return nil, usagef("--profiles %s: %w", name, err)
	}
	return profiles, nil
}

// openInput opens a file, or stdin for "-", and returns what to call it.
func (a *app) openInput(ctx context.Context, name string) (string, io.ReadCloser, error) {
	if name == "-" {
		return "stdin", interruptible(ctx, a.stdin), nil
	}
	file, err := os.Open(name)
	return name, file, err
}

// interruptible returns a reader that fails when ctx ends, even while r blocks.
// Nothing can interrupt a read of stdin, so that one ends with the process.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
