package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/view"
)

func (a *app) showCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "show SESSION", Short: "Show a session's state, now or at an earlier point",
		Example: "  turnstile show sess_1\n  turnstile show sess_1 --at 12\n  turnstile show sess_1 --at 2026-01-02T15:04:05Z",
		Args:    exactArgs(1), ValidArgsFunction: a.complete(nil),
	}
	asJSON := jsonFlag(c)
	var at momentFlag
	c.Flags().Var(&at, "at", "show the state as of a version or an RFC 3339 time")
	c.RunE = a.onSession(func(ctx context.Context, host *turnstile.Host, args []string) error {
		session, err := view.NewReader(host).Session(ctx, args[0], at.moment)
		if err != nil {
			return err
		}
		if *asJSON {
			return a.out.json(session)
		}
		return printSession(a.out, session)
	})
	return c
}

// momentFlag is the value of --at. Its moment is nil for now.
type momentFlag struct {
	text   string
	moment *fsm.Moment
}

func (f *momentFlag) String() string { return f.text }
func (*momentFlag) Type() string     { return "VERSION|TIME" }

func (f *momentFlag) Set(text string) error {
	moment, err := fsm.ParseMoment(text)
	if err != nil || !moment.Timed && moment.Version == 0 {
		return usagef("give a version, from 1, or a time like 2026-01-02T15:04:05Z")
	}
	f.text, f.moment = text, &moment
	return nil
}

// fields is a table of names and values, which leaves out what is empty.
type fields struct{ table }

func (f *fields) field(name string, value span) {
	if value.text != "" {
		f.add(faint.of(name), value)
	}
}

func printSession(out *printer, s view.Session) error {
	var f fields
	f.field("session", bold.of(s.ID))
	f.field("version", plain.f("%d, of %s", s.Version, exactTime(s.Updated)))
	f.field("phase", phaseSpan(s.Phase))
	f.field("agent", plain.of(s.Agent))
	f.field("cwd", plain.of(s.Cwd))
	f.field("level", levelSpan(s.Level))
	for _, setting := range s.Settings {
		f.field(setting.Name, plain.of(describeSetting(setting, s.Summary)))
	}
	f.field("held to", plain.of(s.Hooks.Limit.ID))
	f.field("policy", plain.of(describePolicy(s.Policy)))
	f.field("ceiling", describeCeiling(s))
	f.field("labels", plain.of(describeLabels(s.Labels)))
	f.field("frozen", red.of(s.Frozen))
	f.field("blocked", red.of(s.Blocked))
	if len(s.Grants) > 0 {
		f.field("grants", plain.f("%d", len(s.Grants)))
	}
	err := out.table(&f.table)
	for _, request := range s.Pending {
		err = cmp.Or(err, out.line(), printRequest(out, request.Request))
	}
	return err
}

func printRequest(out *printer, r fsm.Request) error {
	var options []string
	for _, option := range r.Options {
		options = append(options, fmt.Sprintf("%s (%s)", option.ID, option.Kind))
	}
	f := fields{table{indent: "  "}}
	f.field("kind", plain.of(string(r.Kind)))
	if r.Description != r.Title {
		f.field("description", plain.of(r.Description))
	}
	f.field("command", plain.of(r.CommandLine()))
	f.field("dir", plain.of(r.Dir))
	f.field("origin", plain.of(r.Origin))
	f.field("paths", plain.of(strings.Join(r.Paths, ", ")))
	f.field("input", plain.of(string(r.Input)))
	f.field("content", plain.of(string(r.Content)))
	f.field("options", plain.of(strings.Join(options, ", ")))
	for _, demand := range r.Demands {
		f.field("rule", plain.of(withReason(demand.Rule, demand.Reason)))
	}
	for i, approval := range r.Approvals {
		f.field("approval", plain.of(withReason(fmt.Sprintf("%d of %d, by %s", i+1, r.Needs(), approval.Actor), approval.Reason)))
	}
	f.field("waits for", yellow.of(r.WaitsFor()))
	f.field("deadline", plain.of(timestamp(r.Deadline)))
	return cmp.Or(out.line(yellow.f("pending %s  ", r.ID), bold.of(r.Title)), out.table(&f.table))
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
}

func describeCeiling(s view.Session) span {
	text := string(s.Ceiling)
	if s.Ceiling != s.Policy.Ceiling {
		text += ", the namespace's"
	}
	if s.AboveCeiling {
		return red.of(text + "; exceeded: no allow wins until the agent is back under it")
	}
	return plain.of(text)
}

func describeSetting(setting fsm.Setting, session fsm.Summary) string {
	value := setting.Value
	var notes, offered []string
	if setting.Name == fsm.SettingMode && session.Inferred {
		value, notes = session.Mode, append(notes, "inferred from chat text")
	}
	if setting.Wish.Value != "" {
		notes = append(notes, "wanted: "+setting.Wish.Value)
	}
	for _, choice := range setting.Catalog.Choices {
		offered = append(offered, choice.ID)
	}
	if len(offered) > 0 {
		notes = append(notes, "on offer: "+strings.Join(offered, ", "))
	}
	if len(notes) == 0 {
		return value
	}
	return fmt.Sprintf("%s  (%s)", cmp.Or(value, "-"), strings.Join(notes, "; "))
}

func describePolicy(policy fsm.Policy) string {
	var parts []string
	if policy.Ceiling.Known() {
		parts = append(parts, "ceiling "+string(policy.Ceiling))
	}
	if policy.Auto {
		parts = append(parts, "automatic answers")
	}
	if policy.Expire > 0 {
		parts = append(parts, "requests expire after "+policy.Expire.String())
	}
	return strings.Join(parts, ", ")
}

func describeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ", ")
}
