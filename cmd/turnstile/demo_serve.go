package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// How long a sample agent takes, so that a person can see each state.
const (
	sampleWork    = 5 * time.Second
	sampleConfirm = 1500 * time.Millisecond
)

// samplePolicy leaves each sample request to one visitor, and has more rules to explain.
const samplePolicy = `rules:
  - name: migrations
    effect: ask
    commands: ["migrate *"]
    reason: It changes a shared database.
  - name: ship
    effect: ask
    commands: ["git push *"]
    approvals: 2
  - name: no-piped-scripts
    effect: deny
    commands: [sh, bash]
  - name: look-around
    effect: allow
    commands: ["git status", "git diff *", "ls *"]
`

// demoServeFlags are the flags of "demo --serve".
type demoServeFlags struct {
	on     bool
	listen string
}

func (f *demoServeFlags) register(c *cobra.Command) {
	c.Flags().BoolVar(&f.on, "serve", false, "open the console on live sample sessions")
	c.Flags().StringVar(&f.listen, "listen", "127.0.0.1:0", "with --serve, listen on `HOST:PORT`")
}

// serveDemo serves simulated agents on a real store in dir, until ctx ends.
func (a *app) serveDemo(ctx context.Context, dir, listen string) error {
	flags := storeFlags{dir: dir, namespace: natslog.DefaultNamespace, actor: "operator"}
	site, err := serveFlags{listen: listen}.open(ctx, flags.author(), "", func() generatedToken { return generatedToken{secret: rand.Text()} })
	if err != nil {
		return err
	}
	defer site.listener.Close()
	s, err := flags.open(ctx, a.logger(), turnstile.WithoutSweep())
	if err != nil {
		return err
	}
	if _, err := s.ApplyPolicy(ctx, []byte(samplePolicy)); err != nil {
		return errors.Join(err, s.Close())
	}
	group, running := errgroup.WithContext(ctx)
	for _, agent := range sampleAgents() {
		group.Go(func() error { return agent.live(running, s.Session(agent.id)) })
	}
	group.Go(func() error {
		return a.runSite(running, site, s, func(address string) {
			_ = a.out.line(faint.of("The agents are simulated and run nothing. Ctrl-C ends the demo and deletes its store."))
			_ = a.out.Flush()
			if isTerminal(a.stdout) {
				openBrowser(address)
			}
		})
	})
	err = group.Wait()
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, s.Close())
}

// openBrowser may fail unnoticed, since the address has been printed.
func openBrowser(address string) {
	opener := exec.Command("xdg-open", address)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", address)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", address)
	}
	if opener.Start() == nil {
		_ = opener.Process.Release()
	}
}

// sampleAgent raises its requests in turn, for ever, through a link as a proxy does.
type sampleAgent struct {
	id, team, mode string
	asks           []fsm.Ask

	link  *turnstile.Link
	turns int
}

func (g *sampleAgent) live(ctx context.Context, session *turnstile.Session) (err error) {
	g.link, err = session.Attach(ctx, fsm.Attach{
		Agent: "sample-agent", Cwd: "/srv/" + g.id, How: fsm.OpenedNew, Labels: map[string]string{"team": g.team},
		Report: fsm.Report{Catalogs: sampleCatalogs(), Mode: g.mode, Model: "large", Thought: new(fsm.NamedThought("medium"))},
	}, asSample())
	if err != nil {
		return err
	}
	defer func() { _ = g.link.Detach(ctx) }() // The store is about to be deleted, or the session is closed.
	var busy sync.WaitGroup
	defer busy.Wait()
	g.beginTurn()
	for work, err := range g.link.Work(ctx) {
		if errors.Is(err, fsm.ErrRefused) || errors.Is(err, fsm.ErrNotFound) {
			return nil // A visitor may close a session over the API, which ends only its agent.
		}
		if err != nil {
			return fmt.Errorf("sample agent %s: %w", g.id, err)
		}
		for _, reply := range work.Replies {
			busy.Go(func() { g.finishTurn(ctx, reply) })
		}
		for _, setting := range work.Sets {
			busy.Go(func() { g.confirm(ctx, setting) })
		}
	}
	return nil
}

func asSample() turnstile.CallOption {
	return turnstile.As(fsm.Actor{Kind: fsm.ActorAgent, ID: "sample"})
}

func (g *sampleAgent) beginTurn() {
	if len(g.asks) == 0 {
		return
	}
	ask := g.asks[g.turns%len(g.asks)]
	ask.Key = strconv.Itoa(g.turns)
	g.turns++
	g.link.Record(fsm.StartTurn{Observed: true}, asSample())
	g.link.Record(ask, asSample())
}

func (g *sampleAgent) finishTurn(ctx context.Context, reply fsm.Resolution) {
	if reply.Allowed() && reply.Kind == fsm.KindSwitchMode {
		g.link.Record(fsm.Report{Mode: reply.Option}, asSample())
	}
	if pause.For(ctx, sampleWork) {
		g.link.Record(fsm.EndTurn{}, asSample())
		g.beginTurn()
	}
}

func (g *sampleAgent) confirm(ctx context.Context, setting fsm.Setting) {
	var report fsm.Report
	switch value := setting.Wish.Value; setting.Name {
	case fsm.SettingMode:
		report.Mode = value
	case fsm.SettingModel:
		report.Model = value
	case fsm.SettingThought:
		report.Thought = new(setting.Catalog.Thought(value))
	}
	if pause.For(ctx, sampleConfirm) {
		g.link.Record(fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID, Report: report}, asSample())
	}
}

func sampleCatalogs() []fsm.Catalog {
	return []fsm.Catalog{
		{Setting: fsm.SettingMode, Choices: []fsm.Choice{
			{ID: "plan", Name: "Plan"}, {ID: "ask", Name: "Ask first", Level: fsm.LevelAsk},
			{ID: "auto-edit", Name: "Accept edits"}, {ID: "full-access", Name: "Full access"},
		}},
		{Setting: fsm.SettingModel, Choices: []fsm.Choice{{ID: "large", Name: "Large"}, {ID: "fast", Name: "Fast"}}},
		{Setting: fsm.SettingThought, Choices: []fsm.Choice{{ID: "low", Name: "Low"}, {ID: "medium", Name: "Medium"}, {ID: "high", Name: "High"}}},
	}
}

func sampleAgents() []*sampleAgent {
	options := []fsm.Option{
		{ID: "once", Name: "Allow", Kind: fsm.AllowOnce},
		{ID: "always", Name: "Allow always", Kind: fsm.AllowAlways},
		{ID: "reject", Name: "Reject", Kind: fsm.RejectOnce},
	}
	run := func(title, command string) fsm.Ask {
		return fsm.Ask{
			Title: title, Kind: fsm.KindExecute, Tool: "Bash", Options: options, Timeout: 10 * time.Minute,
			Input: fmt.Appendf(nil, `{"command": %q}`, command),
		}
	}
	edit := fsm.Ask{Title: "Retry a charge that timed out", Kind: fsm.KindEdit, Options: options, Content: json.RawMessage(`[{
		"type": "diff", "path": "/srv/billing-api/charge.go",
		"oldText": "func (c *Client) Charge(ctx context.Context, o Order) error {\n\treturn c.post(ctx, \"/charges\", o)\n}\n",
		"newText": "func (c *Client) Charge(ctx context.Context, o Order) error {\n\treturn retry(ctx, 3, func() error {\n\t\treturn c.post(ctx, \"/charges\", o, idempotent(o.ID))\n\t})\n}\n"}]`)}
	plan := fsm.Ask{
		Title: "Ready to build the search cache?", Kind: fsm.KindSwitchMode,
		Content: json.RawMessage(`[{"type": "text", "text":
			"1. Key the cache by query and locale.\n2. Keep 10,000 entries, and evict the least recently used.\n3. Drop an entry when its index is rebuilt."}]`),
		Options: []fsm.Option{
			{ID: "ask", Name: "Yes, and ask first", Kind: fsm.AllowOnce},
			{ID: "auto-edit", Name: "Yes, and accept edits", Kind: fsm.AllowAlways},
			{ID: "stay", Name: "Keep planning", Kind: fsm.RejectOnce},
		},
	}
	return []*sampleAgent{
		{id: "billing-api", team: "payments", mode: "ask", asks: []fsm.Ask{edit, run("Run the tests", "go test ./...")}},
		{id: "orders-db", team: "platform", mode: "ask", asks: []fsm.Ask{
			run("Apply the pending migrations to staging", `migrate -path db/migrations -database "$STAGING_URL" up`),
		}},
		{id: "search-cache", team: "search", mode: "plan", asks: []fsm.Ask{plan, run("Measure the cache", "go test -bench . ./cache")}},
		{id: "docs-site", team: "platform", mode: "auto-edit"},
	}
}
