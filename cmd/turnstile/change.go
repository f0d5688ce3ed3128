package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

const defaultWait = 10 * time.Second

func (a *app) allowCommand() *cobra.Command {
	c := a.answerCommand(fsm.Allow, "Allow a pending request", "the allow_once option")
	c.Long += "\nIf a rule demands several approvals, each but the last leaves the request pending."
	return c
}

func (a *app) denyCommand() *cobra.Command {
	c := a.answerCommand(fsm.Deny, "Deny a pending request", "the reject_once option")
	c.Long += "\nOne deny settles the request, however many approvals a rule demands."
	return c
}

func (a *app) answerCommand(effect fsm.Effect, short, usual string) *cobra.Command {
	c := &cobra.Command{
		Use: string(effect) + " SESSION PERMISSION", Short: short,
		Long: short + ". The first answer wins; a later one exits 3 and is told what won.",
		Args: exactArgs(2), ValidArgsFunction: a.complete(permissionsOf),
	}
	answer, asJSON := fsm.Answer{Effect: effect}, jsonFlag(c)
	c.Flags().StringVar(&answer.Option, "option", "", "choose the offered option `ID` instead of "+usual)
	c.Flags().StringVar(&answer.Reason, "reason", "", "record `TEXT` with the answer")
	c.Flags().BoolVar(&answer.Remember, "remember", false, "answer identical requests of this session the same way")
	c.Flags().DurationVar(&answer.RememberFor, "remember-for", 0, "like --remember, but only for a `DURATION` such as 1h")
	wait := c.Flags().Duration("wait", 0, "wait this `DURATION` until the agent has been told, and exit 5 if it has not")
	c.PreRunE = func(c *cobra.Command, _ []string) error {
		if *wait < 0 {
			return usagef("--wait cannot be negative")
		}
		if c.Flags().Changed("option") && answer.Option == "" {
			// An unset shell variable must not answer with the default option.
			return usagef("--option is empty")
		}
		if c.Flags().Changed("remember-for") && answer.RememberFor <= 0 {
			return usagef("--remember-for needs a positive duration, such as 1h")
		}
		return nil
	}
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, args []string) error {
		answer.Permission, answer.Remember = args[1], answer.Remember || answer.RememberFor > 0
		result, err := host.Session(args[0]).Do(ctx, answer)
		if err != nil {
			return err
		}
		if *asJSON {
			err = a.out.json(standing(result.State, args[1]))
		} else {
			err = a.out.line(describeAnswer(result, args[1])...)
		}
		if err != nil || *wait == 0 {
			return err
		}
		return a.awaitDelivery(ctx, host.Session(args[0]), args[1], *wait)
	})
	return c
}

func (a *app) awaitDelivery(ctx context.Context, session *turnstile.Session, permission string, wait time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("the wait of %s is over", wait))
	defer cancel()
	delivery, err := session.AwaitDelivery(ctx, permission)
	if err == nil && delivery == projections.DeliveryUnknown {
		a.note("it is not on record whether the asker of " + permission + " was told")
	}
	return err
}

// standing returns where a request stands that was just raised or answered.
func standing(state fsm.State, permission string) view.Permission {
	if request, err := state.Request(permission); err == nil {
		return view.Pending(request)
	}
	resolution, _ := state.Resolution(permission)
	return view.Settled(state.ID, resolution)
}

func describeAnswer(result turnstile.Result, permission string) []span {
	if r, err := result.State.Request(permission); err == nil {
		return []span{plain.of(r.ID + " has "), yellow.of(describeProgress(r)), plain.of(" approvals, and waits for " + r.WaitsFor())}
	}
	var spans []span
	for _, event := range result.Events {
		switch data := event.Data.(type) {
		case fsm.PermissionResolved:
			spans = append(spans, plain.of(data.Permission+" "), outcomeSpan(data.Outcome))
			if data.Option != "" {
				spans = append(spans, plain.of(" with option "+data.Option))
			}
		case fsm.GrantAdded:
			spans = append(spans, plain.of("; remembered as "+data.ID))
		case fsm.ModeChanged:
			spans = append(spans, plain.of("; mode is now "+data.Mode))
		}
	}
	return spans
}

func describeProgress(r fsm.Request) string {
	return fmt.Sprintf("%d of %d", len(r.Approvals), r.Needs())
}

func (a *app) setCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "set SESSION mode|model|thought|OPTION VALUE", Short: "Request a change of a setting, and wait for the agent",
		Long: `Request a change of a setting, and wait for the agent to confirm it. Exits 3 if the
rules or the agent refuse, and 5 if the change is recorded but not yet confirmed.`,
		Example: "  turnstile set sess_1 mode plan\n  turnstile set sess_1 thought high --wait 0",
		Args:    exactArgs(3), ValidArgsFunction: a.complete(settingsOf),
	}
	wait := c.Flags().Duration("wait", defaultWait, "wait this `DURATION` for the agent; 0 only records the request")
	c.PreRunE = func(*cobra.Command, []string) error {
		if *wait < 0 {
			return usagef("--wait cannot be negative")
		}
		return nil
	}
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, args []string) error {
		result, err := host.Session(args[0]).Do(ctx, fsm.Set{Setting: args[1], Value: args[2]}, turnstile.Wait(*wait))
		if err != nil {
			return err
		}
		return a.out.line(plain.of(describeChange(result.State.Setting(args[1]))))
	})
	return c
}

func describeChange(setting fsm.Setting) string {
	if setting.Wish.Value != "" {
		return fmt.Sprintf("%s %s is wanted; the agent has yet to confirm it", setting.Name, setting.Wish.Value)
	}
	return fmt.Sprintf("%s is %s", setting.Name, setting.Value)
}

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke SESSION GRANT", Short: "Forget a remembered answer",
		Args: exactArgs(2), ValidArgsFunction: a.complete(grantsOf),
		RunE: a.oneShot(func(ctx context.Context, host *turnstile.Host, args []string) error {
			if _, err := host.Session(args[0]).Do(ctx, fsm.Revoke{Grant: args[1]}); err != nil {
				return err
			}
			return a.out.linef("%s revoked", args[1])
		}),
	}
}
