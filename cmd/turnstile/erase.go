package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
)

func (a *app) eraseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "erase SESSION", Short: "Delete all that is stored of a session, for good",
		Long: `Delete all that is stored of a session, for good. A tombstone keeps its id from
being used again. If the command is interrupted, running it again finishes the work,
and so does any prune.`,
		Args: exactArgs(1), ValidArgsFunction: a.complete(nil),
		RunE: a.oneShot(func(ctx context.Context, host *turnstile.Host, args []string) error {
			if err := host.Session(args[0]).Erase(ctx); err != nil {
				return err
			}
			return a.out.linef("erased %s", args[0])
		}),
	}
}

func (a *app) pruneCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "prune --older-than AGE", Short: "Erase the sessions that have long been closed or detached",
		Long: "Erase the sessions that have long been closed or detached. It also finishes every\nerasure that was interrupted, whatever its age.",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	var olderThan age
	c.Flags().Var(&olderThan, "older-than", "erase sessions that have not changed for this long, such as 30d or 12h")
	c.PreRunE = func(c *cobra.Command, _ []string) error {
		if !c.Flags().Changed("older-than") {
			return usagef("prune needs an age, such as --older-than 30d")
		}
		return nil
	}
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		erased, err := host.Prune(ctx, olderThan.Duration)
		for _, session := range erased {
			err = cmp.Or(err, a.out.linef("erased %s", session))
		}
		if err != nil {
			return err
		}
		return a.out.linef("Pruned %s.", count(len(erased), "session"))
	})
	return c
}

// age is a duration that may also be given in days.
type age struct {
	time.Duration
	text string
}

func (a *age) String() string { return a.text }
func (*age) Type() string     { return "AGE" }

func (a *age) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16) // So few bits cannot overflow a duration.
		duration = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || duration < 0 {
		return usagef("give an age such as 30d, 12h or 90m")
	}
	*a = age{duration, text}
	return nil
}
