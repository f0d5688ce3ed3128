package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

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
	var at moment
	c.Flags().Var(&at, "at", "show the state as of a version or an RFC 3339 time")
	c.RunE = a.oneShot(func(ctx context.Context, host *turnstile.Host, args []string) error {
		state, then, err := at.state(ctx, host.Session(args[0]))
		if err != nil {
			return err
		}
		if *asJSON {
			return a.out.json(view.Of(state, then))
		}
		return printSession(a.out, view.Of(state, then))
	})
	return c
}

// moment is the value of --at. The zero moment is now.
type moment struct {
	text    string
	version uint64
	time    time.Time
}

func (m *moment) String() string { return m.text }
func (*moment) Type() string     { return "VERSION|TIME" }

func (m *moment) Set(text string) (err error) {
	*m = moment{text: text}
	// RFC 3339 allows lower case, and a space for the T.
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	if version, err := strconv.ParseUint(text, 10, 64); err == nil && version > 0 {
		m.version = version
	} else if m.time, err = time.Parse(time.RFC3339, text); err != nil {
		return usagef("give a version, from 1, or a time like 2026-01-02T15:04:05Z")
	}
	return nil
}

// state returns the session at the moment, and the time of that moment.
func (m moment) state(ctx context.Context, session *turnstile.Session) (fsm.State, time.Time, error) {
	switch {
	case m.text == "":
		state, err := session.State(ctx)
		return state, time.Now(), err
	case m.version > 0:
		state, err := session.StateAt(ctx, m.version)
		return state, state.Updated, err
	}
	state, err := session.StateAtTime(ctx, m.time)
	return state, m.time, err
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
	f.field("policy", plain.of(describePolicy(s.Policy)))
	f.field("labels", plain.of(describeLabels(s.Labels)))
	f.field("blocked", red.of(s.Blocked))
	if s.AboveCeiling {
		f.field("ceiling", red.of("exceeded: no allow wins until the agent is back under it"))
	}
	if len(s.Grants) > 0 {
		f.field("grants", plain.f("%d", len(s.Grants)))
	}
	err := out.table(&f.table)
	for _, request := range s.Pending {
		err = cmp.Or(err, out.line(), printRequest(out, request))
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
	f.field("origin", plain.of(r.Origin))
	f.field("paths", plain.of(strings.Join(r.Paths, ", ")))
	f.field("input", plain.of(string(r.Input)))
	f.field("content", plain.of(string(r.Content)))
	f.field("options", plain.of(strings.Join(options, ", ")))
	f.field("deadline", plain.of(timestamp(r.Deadline)))
	return cmp.Or(out.line(yellow.f("pending %s  ", r.ID), bold.of(r.Title)), out.table(&f.table))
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
