package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// logOptions are the flags of the log command.
type logOptions struct {
	follow bool
	after  uint64
	format string
}

func (a *app) logCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "log [SESSION]", Short: "Print the events of one session, or of all",
		Args: argsBetween(0, 1), ValidArgsFunction: a.complete(nil),
	}
	var o logOptions
	c.Flags().BoolVarP(&o.follow, "follow", "f", false, "keep printing events as they happen")
	c.Flags().Uint64Var(&o.after, "after", 0, "start after this `VERSION` of the session")
	c.Flags().StringVar(&o.format, "format", formatText, "`FORMAT` of each line: text, json, taskstream or cloudevents")
	completeFlag(c, "format", formatText, formatJSON, formatTaskStream, formatCloudEvents)
	asJSON := c.Flags().Bool("json", false, "the same as --format json")
	c.RunE = func(c *cobra.Command, args []string) error {
		switch {
		case c.Flags().Changed("after") && len(args) == 0:
			return usagef("--after needs a session, since each session counts its own versions")
		case *asJSON && c.Flags().Changed("format") && o.format != formatJSON:
			return usagef("--json contradicts --format %s", o.format)
		case *asJSON:
			o.format = formatJSON
		}
		format, err := a.eventFormat(o, len(args) == 0)
		if err != nil {
			return err
		}
		act := func(ctx context.Context, host *turnstile.Host, args []string) error {
			return a.printEvents(ctx, host, args, o, format)
		}
		if o.follow {
			return a.untilStopped(c, act, args)
		}
		return a.oneShot(act)(c, args)
	}
	return c
}

// untilStopped runs an action whose ordinary end is a signal. Its host sweeps,
// rides out outages and reports them on stderr.
func (a *app) untilStopped(c *cobra.Command, act action, args []string) error {
	flags, err := a.store.resolve(a.getenv)
	if err != nil {
		return err
	}
	ctx, o := c.Context(), opening{logger: a.logger()}
	if !flags.mayCreate(c) {
		o.absent = a.waitingFor(flags)
	}
	log, err := flags.openLog(ctx, o)
	if err != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how this command ends.
	}
	if err != nil {
		return err
	}
	s, err := flags.host(log, o.logger)
	if err != nil {
		return err
	}
	err = act(ctx, s.Host, args)
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, s.Close())
}

func (a *app) printEvents(ctx context.Context, host *turnstile.Host, args []string, o logOptions, format eventFormat) error {
	after := o.after
	if format.stateful {
		after = 0
	}
	if o.follow && len(args) > 0 {
		// Without a word, a mistyped id would look like a quiet session.
		if _, err := host.Session(args[0]).State(ctx); errors.Is(err, fsm.ErrNoSession) && !errors.Is(err, fsm.ErrErased) {
			_, _ = fmt.Fprintf(a.stderr, "turnstile: there is no session %q yet; waiting for it\n", args[0])
		}
	}
	empty := true
	for event, err := range selectEvents(ctx, host, args, after, o.follow) {
		if err == nil {
			err = format.print(host, event)
		}
		if err == nil && o.follow {
			err = a.out.Flush()
		}
		empty = false
		if err != nil {
			return err
		}
	}
	if empty && o.format == formatText {
		return a.out.line(faint.of("No events."))
	}
	return nil
}

func selectEvents(ctx context.Context, host *turnstile.Host, args []string, after uint64, follow bool) iter.Seq2[fsm.Event, error] {
	switch {
	case len(args) > 0 && follow:
		return host.Session(args[0]).Watch(ctx, after)
	case len(args) > 0:
		return host.Session(args[0]).Events(ctx, after)
	case follow:
		return eventsOf(host.Watch(ctx, eventlog.Cursor{}))
	}
	return eventsOf(host.Events(ctx, eventlog.Cursor{}))
}

func eventsOf(entries iter.Seq2[turnstile.Entry, error]) iter.Seq2[fsm.Event, error] {
	return func(yield func(fsm.Event, error) bool) {
		for entry, err := range entries {
			if !yield(entry.Event, err) {
				return
			}
		}
	}
}
