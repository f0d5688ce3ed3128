package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/projections"
)

func (a *app) policyReplayCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "replay FILE", Short: "Say what a policy would have done with the stored requests",
		Long: `Judge the stored requests by the rules of a file, and change nothing; - is stdin.
It lists those that a person denied and the rules would allow, or the reverse.`,
		Args: exactArgs(1),
	}
	asJSON := jsonFlag(c)
	from := c.Flags().String("since", "", "only requests from `TIME` on: a time, a date, or an age such as 720h or 30d")
	c.RunE = func(c *cobra.Command, args []string) error {
		since, err := parseTimeFlag("--since", *from, time.Now())
		if err != nil {
			return err
		}
		file, err := a.parsePolicyFile(c.Context(), args[0])
		if err != nil {
			return err
		}
		return a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
			stop := a.aimForMemory(ctx, pendingMemory)
			defer stop()
			replay, err := host.ReplayPolicy(ctx, []byte(file.Text()), since)
			switch {
			case err != nil && len(replay.Damaged) == 0:
				return err
			case *asJSON:
				return cmp.Or(a.out.json(replay), err)
			}
			return cmp.Or(printReplay(a.out, replay), err)
		})(c, args)
	}
	return c
}

// printReplay relies on the printer to return its first failure from each later write.
func printReplay(out *printer, r projections.Replay) error {
	_ = out.linef("%s: %d allow, %d ask, %d deny, %d none.", count(r.Requests, "request"), r.Allow, r.Ask, r.Deny, r.None)
	if r.OverruledCount == 0 {
		return out.line(faint.of("It would have overruled nobody."))
	}
	_ = out.linef("It would have overruled %s:", count(r.OverruledCount, "answer"))
	t := newTable("TIME", "SESSION", "PERMISSION", "OUTCOME", "ACTOR", "VERDICT", "RULE", "REQUEST")
	for _, o := range r.Overruled {
		t.add(faint.of(timestamp(o.Time)), bold.of(o.Session), bold.of(o.ID), outcomeSpan(o.Outcome), plain.of(o.Actor),
			plain.of(string(o.Verdict)), plain.of(o.Rule), plain.of(cmp.Or(o.Command, o.Title)))
	}
	err := out.table(t)
	if more := r.OverruledCount - len(r.Overruled); more > 0 {
		return out.line(faint.f("And %d more; a later --since shows later ones.", more))
	}
	return err
}
