package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/view"
	"github.com/turnstile/turnstile/projections"
)

const (
	// pendingPage is how many requests are read at a time. A page of large ones ends sooner.
	pendingPage = 10_000
	// maxTableBytes is the text after which a table is printed and another begun. Rows are
	// held to be aligned, and each has its command whole.
	maxTableBytes = 8 << 20
)

func (a *app) pendingCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "pending", Short: "List the pending requests of all sessions, oldest first",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON, filter := jsonFlag(c), filterFlags(c)
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, _ []string) error {
		query, err := filter.query()
		if err != nil {
			return err
		}
		stop := a.aimForMemory(ctx, pendingMemory)
		defer stop()
		if *asJSON {
			return printRequestsAsJSON(ctx, a.out, host, query)
		}
		return printRequestsAsTables(ctx, a.out, host, query, filter.orNoMatch("No request is waiting for an answer."))
	})
	return c
}

func printRequestsAsTables(ctx context.Context, out *printer, host *turnstile.Host, query projections.Query, empty string) (err error) {
	var rows projections.Page[[]span]
	size := 0
	rows.Damaged, err = eachPending(ctx, host, query, func(r fsm.Request) error {
		if size >= maxTableBytes {
			if err := out.table(requestTable(rows.Items)); err != nil {
				return err
			}
			rows.Items, size = nil, 0
		}
		row := requestRow(r)
		rows.Items = append(rows.Items, row)
		for _, cell := range row {
			size += len(cell.text)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return printPage(out, rows, leftOut(rows.Damaged), false, empty, requestTable)
}

func printRequestsAsJSON(ctx context.Context, out *printer, host *turnstile.Host, query projections.Query) error {
	array := jsonArray{out: out}
	damaged, err := eachPending(ctx, host, query, func(r fsm.Request) error { return array.add(view.RequestOf(r)) })
	if err != nil {
		return err // The array stays open, so that nobody takes it for the whole list.
	}
	return cmp.Or(array.end(), leftOut(damaged))
}

// eachPending visits the requests of a query a page at a time, since all of them may not
// fit in memory. It returns the damaged sessions that it has left out.
func eachPending(ctx context.Context, host *turnstile.Host, query projections.Query, visit func(fsm.Request) error) ([]projections.Damage, error) {
	var damaged []projections.Damage
	query.Limit = pendingPage
	for more := true; more; more = query.After != "" {
		page, err := host.Pending(ctx, query)
		if err != nil && len(page.Damaged) == 0 {
			return nil, err
		}
		for _, damage := range page.Damaged {
			if !slices.ContainsFunc(damaged, func(d projections.Damage) bool { return d.Session == damage.Session }) {
				damaged = append(damaged, damage)
			}
		}
		for _, request := range page.Items {
			if err := visit(request); err != nil {
				return nil, err
			}
		}
		query.After = page.Next
	}
	return damaged, nil
}

func leftOut(damaged []projections.Damage) error {
	return corruption.LeftOut("list pending requests", damaged)
}

func requestRow(r fsm.Request) []span {
	var options []string
	for _, option := range r.Options {
		options = append(options, option.ID)
	}
	var approvals string
	if waitsFor := r.WaitsFor(); waitsFor != "" {
		approvals = describeProgress(r) + "; waits for " + waitsFor
	}
	command := r.CommandLine()
	if command == r.Title {
		command = ""
	}
	row := []span{
		plain.of(r.Session), bold.of(r.ID), faint.of(timestamp(r.Time)), plain.of(string(r.Kind)),
		plain.of(strings.Join(options, ",")), plain.of(r.Title), plain.of(command), plain.of(r.Dir), yellow.of(approvals),
	}
	for i := range row {
		// A decoded string would keep the whole request in memory.
		row[i].text = strings.Clone(row[i].text)
	}
	return row
}

func requestTable(rows [][]span) *table {
	t := newTable("SESSION", "PERMISSION", "ASKED", "KIND", "OPTIONS", "TITLE", "COMMAND", "DIR", "APPROVALS")
	t.rows = append(t.rows, rows...)
	t.dropIfEmpty("COMMAND")
	t.dropIfEmpty("DIR")
	t.dropIfEmpty("APPROVALS")
	return t
}
