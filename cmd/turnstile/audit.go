package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/audit"
	"github.com/turnstile/turnstile/projections"
)

const formatCSV = "csv"

// auditOptions are the flags of the audit command.
type auditOptions struct {
	all, asJSON                           bool
	since, until, outcome, search, format string
	labels                                []string
}

func (a *app) auditCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "audit SESSION | --all", Short: "List the requests of a session, or of all: how each ended, by whom and in which mode",
		ValidArgsFunction: a.complete(nil),
	}
	var o auditOptions
	c.Flags().BoolVar(&o.asJSON, "json", false, "print JSON")
	c.Flags().BoolVar(&o.all, "all", false, "list the requests and recorded calls of all sessions")
	c.Flags().StringVar(&o.since, "since", "", "with --all, only from `TIME` on: a time, a date, or an age such as 720h or 30d")
	c.Flags().StringVar(&o.until, "until", "", "with --all, only before `TIME`")
	c.Flags().StringArrayVar(&o.labels, "label", nil, "with --all, only sessions that had the label `KEY=VALUE`; may be repeated")
	c.Flags().StringVar(&o.outcome, "outcome", "", "with --all, only this `OUTCOME`: "+strings.Join(audit.Outcomes(), ", "))
	c.Flags().StringVar(&o.search, "search", "", "with --all, only rows with each of the `WORDS` in their session, title, command, actor or approvers")
	c.Flags().StringVar(&o.format, "format", formatText, "with --all, the `FORMAT`: text, json or csv")
	completeFlag(c, "outcome", audit.Outcomes()...)
	completeFlag(c, "format", formatText, formatJSON, formatCSV)
	c.Args = o.check
	c.RunE = func(c *cobra.Command, args []string) error {
		if o.all {
			return a.auditAll(c, o)
		}
		return a.onSession(func(ctx context.Context, host *turnstile.Host, args []string) error {
			entries, err := host.Session(args[0]).Audit(ctx)
			if err != nil {
				return err
			}
			return printList(a.out, entries, o.asJSON, "This session has asked for nothing.", auditTable)
		})(c, args)
	}
	return c
}

func (o *auditOptions) check(c *cobra.Command, args []string) error {
	for _, name := range []string{"since", "until", "label", "outcome", "search", "format"} {
		if c.Flags().Changed(name) && !o.all {
			return usagef("--%s needs --all", name)
		}
	}
	switch {
	case !o.all:
		return exactArgs(1)(c, args)
	case len(args) > 0:
		return usagef("give a session or --all, not both")
	case !slices.Contains([]string{formatText, formatJSON, formatCSV}, o.format):
		return usagef("--format is text, json or csv, not %q", o.format)
	case o.asJSON && c.Flags().Changed("format") && o.format != formatJSON:
		return usagef("--json contradicts --format %s", o.format)
	}
	return nil
}

func (o auditOptions) query() (projections.AuditQuery, error) {
	now := time.Now()
	since, badSince := parseTimeFlag("--since", o.since, now)
	until, badUntil := parseTimeFlag("--until", o.until, now)
	labels, badLabel := parseSelector(o.labels)
	query := projections.AuditQuery{Since: since, Until: until, Labels: labels, Outcome: fsm.Outcome(o.outcome), Search: o.search}
	return query, cmp.Or(badSince, badUntil, badLabel)
}

func parseTimeFlag(name, text string, now time.Time) (time.Time, error) {
	parsed, err := audit.ParseTime(name, text, now)
	if err != nil {
		return parsed, usagef("%w", err)
	}
	return parsed, nil
}

func (a *app) auditAll(c *cobra.Command, o auditOptions) error {
	query, err := o.query()
	if err != nil {
		return err
	}
	var rows rowPrinter = &textRows{out: a.out}
	switch {
	case o.asJSON || o.format == formatJSON:
		rows = &jsonRows{jsonArray{out: a.out}}
	case o.format == formatCSV:
		rows = csvRows{audit.NewCSV(a.out)}
	}
	return a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		stop := a.aimForMemory(ctx, pendingMemory)
		defer stop()
		begun := false
		for row, err := range host.Audit(ctx, query) {
			if _, damage := errors.AsType[*audit.DamageError](err); err != nil && (begun || damage) {
				return cmp.Or(rows.end(err), err)
			}
			if err == nil {
				err = rows.add(row)
			}
			if err != nil {
				return err
			}
			begun = true
		}
		return rows.end(nil)
	})(c, nil)
}

// auditTable has a column of commands if one says more than its title.
func auditTable(entries []projections.AuditEntry) *table {
	headings := []string{"PERMISSION", "OUTCOME", "OPTION", "VIA", "ACTOR", "MODE", "MODEL", "TITLE", "COMMAND"}
	if !slices.ContainsFunc(entries, func(e projections.AuditEntry) bool { return !strings.Contains(e.Title, e.Command) }) {
		headings = headings[:len(headings)-1]
	}
	t := newTable(headings...)
	for _, e := range entries {
		t.add(auditCells(e)[:len(headings)]...)
	}
	return t
}

func auditCells(e projections.AuditEntry) []span {
	via, actors := string(e.Via), e.Actor
	if e.PolicyVersion != 0 {
		via += fmt.Sprintf(" (v%d)", e.PolicyVersion)
	}
	if others := slices.DeleteFunc(e.Approvers.List(), func(actor string) bool { return actor == e.Actor }); len(others) > 0 {
		actors = strings.TrimSpace(fmt.Sprintf("%s (approved by %s)", e.Actor, strings.Join(others, ", ")))
	}
	outcome := outcomeSpan(e.Outcome)
	if e.Outcome == fsm.Allowed && e.Delivered == projections.Undelivered {
		outcome = yellow.of("allowed, undelivered")
	}
	return []span{
		bold.of(e.ID), outcome, plain.of(e.Option), plain.of(via), plain.of(actors),
		plain.of(e.Mode), plain.of(e.Model), plain.of(e.Title), plain.of(e.Command),
	}
}
