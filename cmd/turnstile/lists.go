package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

func jsonFlag(c *cobra.Command) *bool { return c.Flags().Bool("json", false, "print JSON") }

// filter is the flags that select sessions.
type filter struct {
	phase, search string
	labels        []string
}

func filterFlags(c *cobra.Command) *filter {
	var f filter
	c.Flags().StringVar(&f.phase, "phase", "", "only sessions in `PHASE`: idle, running, requires_action, detached or closed")
	c.Flags().StringArrayVar(&f.labels, "label", nil, "only sessions with the label `KEY=VALUE`; may be repeated")
	c.Flags().StringVar(&f.search, "search", "", "only sessions with each of the `WORDS` in their id, directory, agent or a label")
	completeFlag(c, "phase", string(fsm.Idle), string(fsm.Running), string(fsm.RequiresAction), string(fsm.Detached), string(fsm.Closed))
	return &f
}

func (f filter) query() (projections.Query, error) {
	labels, err := parseLabels(f.labels)
	return projections.Query{Phase: fsm.Phase(f.phase), Labels: labels, Search: f.search}, err
}

// parseLabels reads the values of --label.
func parseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, usagef("--label takes KEY=VALUE, not %q", pair)
		}
		labels[key] = value
	}
	return labels, nil
}

// orNoMatch returns what to say of an empty list.
func (f filter) orNoMatch(empty string) string {
	if f.phase != "" || f.search != "" || len(f.labels) > 0 {
		return "Nothing matches the filters."
	}
	return empty
}

// printList prints items as JSON, as a table, or as a sentence if there are none.
func printList[T any](out *printer, items []T, asJSON bool, empty string, tabulate func([]T) *table) error {
	switch {
	case asJSON:
		return out.json(items)
	case len(items) == 0:
		return out.line(faint.of(empty))
	}
	return out.table(tabulate(items))
}

// printPage prints what a list returned. Beside damaged sessions that is all others,
// and the error that names them.
func printPage[T any](out *printer, page projections.Page[T], failure error, asJSON bool, empty string, tabulate func([]T) *table) error {
	if failure != nil && len(page.Damaged) == 0 {
		return failure
	}
	if failure != nil {
		empty = "Nothing else to list."
	}
	return cmp.Or(printList(out, page.Items, asJSON, empty, tabulate), failure)
}

func (a *app) sessionsCommand() *cobra.Command {
	c := &cobra.Command{Use: "sessions", Short: "List sessions", Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions}
	asJSON, filter := jsonFlag(c), filterFlags(c)
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		query, err := filter.query()
		if err != nil {
			return err
		}
		page, err := host.Sessions(ctx, query)
		empty := filter.orNoMatch("No sessions yet. Record one with: turnstile proxy -- AGENT, or: turnstile import FILE")
		return printPage(a.out, page, err, *asJSON, empty, sessionTable)
	})
	return c
}

func sessionTable(sessions []fsm.Summary) *table {
	t := newTable("SESSION", "PHASE", "MODE", "LEVEL", "MODEL", "UPDATED")
	for _, s := range sessions {
		t.add(bold.of(s.ID), phaseSpan(s.Phase), plain.of(s.Mode), levelSpan(s.Level), plain.of(s.Model), faint.of(timestamp(s.Updated)))
	}
	return t
}

func (a *app) grantsCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "grants SESSION", Short: "List a session's remembered answers",
		Args: exactArgs(1), ValidArgsFunction: a.complete(nil),
	}
	asJSON := jsonFlag(c)
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, args []string) error {
		session, err := view.NewReader(host).Session(ctx, args[0], nil)
		if err != nil {
			return err
		}
		const empty = "No answer is remembered. Give --remember to allow or deny to add one."
		return printList(a.out, session.Grants, *asJSON, empty, grantTable)
	})
	return c
}

func grantTable(grants []fsm.Grant) *table {
	t := newTable("GRANT", "EFFECT", "EXPIRES", "TITLE")
	for _, g := range grants {
		effect := red
		if g.Effect == fsm.Allow {
			effect = green
		}
		t.add(bold.of(g.ID), effect.of(string(g.Effect)), plain.of(timestamp(g.Expires)), plain.of(g.Title))
	}
	return t
}

func phaseSpan(phase fsm.Phase) span {
	styles := map[fsm.Phase]style{fsm.Running: green, fsm.RequiresAction: yellow, fsm.Detached: faint, fsm.Closed: faint}
	return styles[phase].of(string(phase))
}

func outcomeSpan(outcome fsm.Outcome) span {
	styles := map[fsm.Outcome]style{fsm.Pending: yellow, fsm.Allowed: green, fsm.Denied: red, fsm.Expired: red}
	return styles[outcome].of(string(outcome))
}

func levelSpan(level fsm.Level) span {
	if level.Compare(fsm.LevelBypass) >= 0 && level.Known() {
		return red.of(string(level))
	}
	return plain.of(string(level))
}
