package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
)

func (a *app) freezeCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "freeze", Short: "Stop every session, or those with some labels",
		Long: `Stop every session, or those with some labels, also if they start later: no allow wins,
turns are cancelled and prompts are refused. It takes a second, and then holds on every host.`,
		Example: "  turnstile freeze --reason 'Leaked deploy key'\n  turnstile freeze --label team=red --for 1h",
		Args:    exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	var freeze fsm.Freeze
	var term age
	labels := c.Flags().StringArray("label", nil, "only sessions with the label `KEY=VALUE`; may be repeated")
	c.Flags().Var(&term, "for", "end by itself after a `DURATION` such as 30m or 2d")
	c.Flags().StringVar(&freeze.Reason, "reason", "", "`TEXT` that the sessions are told")
	c.PreRunE = func(c *cobra.Command, _ []string) (err error) {
		if c.Flags().Changed("for") && term.Duration == 0 {
			return usagef("--for needs a positive duration, such as 1h")
		}
		freeze.For = term.Duration
		freeze.Labels, err = parseSelector(*labels)
		return err
	}
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		// A freeze may come before any session, but in an incident a misspelt store is likelier.
		if head, err := host.Log().Head(ctx); err == nil && head == 0 {
			a.note("this namespace is empty; if that is a surprise, check --namespace, --dir and --nats")
		}
		result, err := host.Freeze(ctx, freeze)
		if err != nil {
			return err
		}
		all := result.State.Namespace().Freezes
		return a.out.linef("Froze %s.", describeFreeze(all[len(all)-1]))
	})
	return c
}

func (a *app) unfreezeCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "unfreeze", Short: "End the freeze of every session, or that of exactly some labels",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	pairs := c.Flags().StringArray("label", nil, "a label `KEY=VALUE` of the freeze; may be repeated")
	_ = c.RegisterFlagCompletionFunc("label", a.completeFrom(frozenLabels)) // The flag exists.
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		labels, err := parseSelector(*pairs)
		if err != nil {
			return err
		}
		result, err := host.Unfreeze(ctx, labels)
		if err != nil {
			return err
		}
		left := view.Freezes(result.State.Namespace())
		if len(result.Events) == 0 {
			a.note(fmt.Sprintf("there is no freeze of %s; %s", describeFrozen(labels), describeRemaining(left)))
			return nil
		}
		if len(left) > 0 {
			a.note(describeRemaining(left))
		}
		return a.out.linef("Ended the freeze of %s.", describeFrozen(labels))
	})
	return c
}

// parseSelector refuses two values of one label, of which only the last would count.
func parseSelector(pairs []string) (map[string]string, error) {
	labels, err := parseLabels(pairs)
	if err == nil && len(labels) < len(pairs) {
		err = usagef("--label names a key twice; a session has one value for it, so give each value its own command")
	}
	return labels, err
}

func (a *app) freezesCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "freezes", Short: "List the freezes in force",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(c)
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		namespace, err := host.Namespace(ctx)
		if err != nil {
			return err
		}
		return printList(a.out, view.Freezes(namespace), *asJSON, "Nothing is frozen.", freezeTable)
	})
	return c
}

func freezeTable(freezes []fsm.Frozen) *table {
	t := newTable("FROZEN", "SINCE", "UNTIL", "ACTOR", "REASON")
	for _, f := range freezes {
		t.add(bold.of(describeFrozen(f.Labels)), faint.of(timestamp(f.Since)), plain.of(timestamp(f.Until)), plain.of(f.Actor.String()), plain.of(f.Reason))
	}
	return t
}

// describeFrozen says which sessions a freeze of some labels covers.
func describeFrozen(labels map[string]string) string {
	if len(labels) == 0 {
		return "every session"
	}
	return "sessions with " + describeLabels(labels)
}

func describeFreeze(f fsm.Frozen) string {
	if f.Until.IsZero() {
		return describeFrozen(f.Labels)
	}
	return describeFrozen(f.Labels) + " until " + timestamp(f.Until)
}

func describeRemaining(freezes []fsm.Frozen) string {
	if len(freezes) == 0 {
		return "nothing is frozen"
	}
	var each []string
	for _, freeze := range freezes {
		each = append(each, describeFreeze(freeze))
	}
	return "still frozen: " + strings.Join(each, "; ")
}

func frozenLabels(ctx context.Context, host *turnstile.Host, _ []string) (labels []suggestion) {
	namespace, _ := host.Namespace(ctx)
	for _, freeze := range view.Freezes(namespace) {
		for key, value := range freeze.Labels {
			labels = append(labels, suggestion{key + "=" + value, describable(freeze.Reason)})
		}
	}
	return labels
}
