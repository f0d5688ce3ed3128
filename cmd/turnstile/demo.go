package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"sync"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

const demoSession = "sess_1"

func (a *app) demoCommand() *cobra.Command {
	var serve demoServeFlags
	command := &cobra.Command{
		Use: "demo", Short: "Run the whole story on a temporary store",
		Args: exactArgs(0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "turnstile-demo-")
			if err != nil {
				return err
			}
			if serve.on {
				return errors.Join(a.serveDemo(c.Context(), dir, serve.listen), os.RemoveAll(dir))
			}
			d := &demo{out: a.out, dir: dir}
			return errors.Join(d.run(c.Context()), d.stop(), os.RemoveAll(dir))
		},
	}
	serve.register(command)
	return command
}

// demo tells a story on a real store. All that it prints is read from results.
type demo struct {
	out *printer
	dir string
	// The desktop runs the agent, and the phone only shares the store.
	desktop, phone *store
	// answered delivers what the agent's Ask returns.
	answered chan demoAnswer
	asking   sync.WaitGroup
	request  fsm.Request
	// before is the session as it was when everything stopped.
	before fsm.State
}

type demoAnswer struct {
	resolution fsm.Resolution
	err        error
}

func (d *demo) run(ctx context.Context) error {
	scenes := []struct {
		title string
		play  func(context.Context) error
	}{
		{"Two hosts share a session", d.share},
		{"The agent asks to leave plan mode", d.ask},
		{"Both hosts answer at once, and one wins", d.race},
		{"Mode, model and thought level change", d.change},
		{"Everything restarts", d.restart},
		{"Projections rebuilt from zero give the same state", d.rebuild},
		{"The audit says who allowed what", d.audit},
		{"One policy answers for every agent", d.govern},
		{"A push needs two other people", d.approve},
		{"A freeze stops everything", d.freeze},
	}
	for i, scene := range scenes {
		_ = d.out.line(cyan.f("%d. ", i+1), bold.of(scene.title))
		if err := scene.play(ctx); err != nil {
			return fmt.Errorf("demo, step %d: %w", i+1, err)
		}
		_ = d.out.line()
		if err := d.out.Flush(); err != nil {
			return err
		}
	}
	return d.out.line(faint.of("That ran on an embedded NATS server, in a temporary directory. Next: turnstile proxy -- AGENT"))
}

// say prints a line of the story. The flush after each scene reports a failure.
func (d *demo) say(who string, what ...span) {
	_ = d.out.line(append([]span{faint.f("   %-9s", who)}, what...)...)
}

func (d *demo) start(ctx context.Context) (err error) {
	open := func(name string) (*store, error) {
		flags := storeFlags{dir: d.dir, namespace: natslog.DefaultNamespace, actor: name}
		return flags.open(ctx, slog.New(slog.DiscardHandler))
	}
	if d.desktop, err = open("desktop"); err == nil {
		d.phone, err = open("phone")
	}
	return err
}

func (d *demo) stop() (err error) {
	// The desktop opened first, so it runs the server and goes last.
	for _, s := range []*store{d.phone, d.desktop} {
		if s != nil {
			err = errors.Join(err, s.Close())
		}
	}
	d.asking.Wait()
	d.desktop, d.phone = nil, nil
	return err
}

// look has a host read the session, and say what it sees.
func (d *demo) look(ctx context.Context, s *store) (fsm.State, error) {
	state, err := s.Session(demoSession).State(ctx)
	if err == nil {
		d.say(s.actor.ID, append([]span{plain.of("sees ")}, describeSummary(state.Summary)...)...)
	}
	return state, err
}

func describeSummary(s fsm.Summary) []span {
	return []span{
		plain.of("mode "), bold.of(s.Mode), plain.of(", model "), bold.of(s.Model),
		plain.of(", thought "), bold.of(s.Thought.String()), faint.f("  (version %d)", s.Version),
	}
}

func (d *demo) share(ctx context.Context) error {
	if err := d.start(ctx); err != nil {
		return err
	}
	err := d.desktop.Session(demoSession).Init(ctx, fsm.Init{
		Mode: "plan", Modes: []fsm.Choice{
			{ID: "plan", Level: fsm.LevelPlan}, {ID: "ask", Level: fsm.LevelAsk},
			{ID: "edit", Level: fsm.LevelAutoEdit}, {ID: "code", Level: fsm.LevelBypass},
		},
		Model: "small", Models: []fsm.Choice{{ID: "small"}, {ID: "large"}},
		Thought: "low", Thoughts: []fsm.Choice{{ID: "low"}, {ID: "high"}},
	})
	if err != nil {
		return err
	}
	d.say("desktop", plain.of("starts "+demoSession))
	_, err = d.look(ctx, d.phone)
	return err
}

func (d *demo) ask(ctx context.Context) error {
	ask := fsm.Ask{Title: "The plan is ready. Build it?", Kind: fsm.KindSwitchMode, Options: []fsm.Option{
		{ID: "edit", Name: "Yes, and accept edits", Kind: fsm.AllowAlways},
		{ID: "ask", Name: "Yes, and ask each time", Kind: fsm.AllowOnce},
		{ID: "stay", Name: "No, keep planning", Kind: fsm.RejectOnce},
	}}
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	session := d.desktop.Session(demoSession)
	d.answered = make(chan demoAnswer, 1)
	d.asking.Go(func() {
		resolution, err := session.Ask(ctx, ask, turnstile.As(fsm.Actor{Kind: fsm.ActorAgent, ID: "planner"}))
		d.answered <- demoAnswer{resolution, err}
		stop(err)
	})
	for state, err := range d.phone.Session(demoSession).States(watching) {
		if err != nil {
			return err
		}
		if len(state.Pending) > 0 {
			d.request = state.Pending[0]
			d.say("agent", plain.f("asks %q, and waits", d.request.Title))
			d.say("phone", plain.f("sees request %s, and phase ", d.request.ID), phaseSpan(state.Phase))
			break
		}
	}
	return nil
}

func (d *demo) race(ctx context.Context) error {
	racers := []struct {
		*store
		option string
		err    error
	}{{store: d.desktop, option: "ask"}, {store: d.phone, option: "edit"}}
	var running sync.WaitGroup
	for i := range racers {
		r := &racers[i]
		running.Go(func() {
			_, r.err = r.Session(demoSession).Do(ctx, fsm.Answer{Permission: d.request.ID, Option: r.option})
		})
	}
	running.Wait()
	for _, r := range racers {
		picks := plain.f("picks %q and ", r.option)
		if lost, ok := errors.AsType[*fsm.SettledError](r.err); ok {
			d.say(r.actor.ID, picks, red.of("loses"), plain.f(": already %s by %s", lost.Resolution.Outcome, lost.Resolution.Actor))
		} else if r.err != nil {
			return r.err
		} else {
			d.say(r.actor.ID, picks, green.of("wins"))
		}
	}
	answer := <-d.answered
	if answer.err == nil {
		d.say("agent", plain.of("gets one reply: "), outcomeSpan(answer.resolution.Outcome), plain.f(", with %q", answer.resolution.Option))
	}
	return answer.err
}

func (d *demo) change(ctx context.Context) (err error) {
	if _, err := d.look(ctx, d.desktop); err != nil {
		return err
	}
	for _, set := range []fsm.Set{
		{Setting: fsm.SettingMode, Value: "code"},
		{Setting: fsm.SettingModel, Value: "large"},
		{Setting: fsm.SettingThought, Value: "high"},
	} {
		result, err := d.phone.Session(demoSession).Do(ctx, set)
		if err != nil {
			return err
		}
		line := []span{plain.f("%-22s", "sets "+set.Setting+" to "+set.Value)}
		for _, event := range result.Events {
			line = append(line, cyan.of(" "+event.Type()))
		}
		d.say("phone", line...)
	}
	d.before, err = d.look(ctx, d.desktop)
	return err
}

func (d *demo) restart(ctx context.Context) error {
	if err := d.stop(); err != nil {
		return err
	}
	if err := d.start(ctx); err != nil {
		return err
	}
	d.say("server", plain.of("stops with both hosts, and starts again from its files"))
	state, err := d.look(ctx, d.phone)
	if err != nil {
		return err
	}
	return d.unchanged(state.Summary)
}

func (d *demo) rebuild(ctx context.Context) error {
	read, err := d.desktop.Rebuild(ctx)
	if err != nil {
		return err
	}
	d.say("desktop", plain.f("drops every snapshot and checkpoint, and replays %s", count(read.Events, "event")))
	page, err := d.desktop.Sessions(ctx, projections.Query{})
	if err != nil {
		return err
	}
	var listed fsm.Summary
	for _, listed = range page.Items {
		d.say("desktop", append([]span{plain.of("lists ")}, describeSummary(listed)...)...)
	}
	return d.unchanged(listed)
}

func (d *demo) unchanged(now fsm.Summary) error {
	before := d.before.Summary
	now.Updated, before.Updated = now.Updated.UTC(), before.Updated.UTC()
	if !reflect.DeepEqual(now, before) {
		return fmt.Errorf("the session was %+v, and is now %+v", before, now)
	}
	return nil
}

func (d *demo) audit(ctx context.Context) error {
	entries, err := d.phone.Session(demoSession).Audit(ctx)
	if err != nil {
		return err
	}
	t := auditTable(entries)
	t.indent = "   "
	return d.out.table(t)
}
