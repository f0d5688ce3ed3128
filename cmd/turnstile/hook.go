package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/hook"
	"github.com/turnstile/turnstile/fsm"
)

var hookAgents = []string{string(hook.Claude), string(hook.Codex)}

// hookFlags are those of a hook, which install writes into the agent's settings.
type hookFlags struct {
	onError, server, maxLevel string
	expire                    time.Duration
	labels                    map[string]string
}

func (f *hookFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.onError, "on-error", "deny", "what becomes of a call that cannot be decided: `deny|pass`")
	set.StringVar(&f.server, "server", "", "work through turnstile serve at `URL`, with the token in $TURNSTILE_TOKEN, and open no store")
	set.StringVar(&f.maxLevel, "max-level", "", "ask about every call but a read while the mode is above `LEVEL`, or none")
	set.DurationVar(&f.expire, "expire", 0, "deny a request that is still pending after this `DURATION`, up to 24h (0 for an hour)")
	labelFlag(set, &f.labels)
}

// hook returns a hook that has yet to be given its host or token.
func (f hookFlags) hook(given func(flag string) bool) (*hook.Hook, error) {
	h := &hook.Hook{Server: f.server, Labels: f.labels, PassOnError: f.onError == "pass"}
	server, err := url.Parse(f.server)
	isURL := err == nil && (server.Scheme == "http" || server.Scheme == "https") && server.Host != ""
	switch {
	case f.onError != "deny" && f.onError != "pass":
		return nil, usagef("--on-error is %q; choose deny or pass", f.onError)
	case f.expire < 0 || f.expire > fsm.MaxHookWait:
		return nil, usagef("--expire must be between 0 and 24h")
	case given("server") && (!isURL || server.User != nil || server.RawQuery+server.Fragment != ""):
		return nil, usagef("--server takes a URL like https://HOST:7420; the token goes in TURNSTILE_TOKEN")
	case given("server") && (given("dir") || given("nats") || given("namespace")):
		return nil, usagef("with --server, the store and the namespace are the server's; leave out --dir, --nats and --namespace")
	}
	if given("max-level") {
		level, err := fsm.ParseLevel(f.maxLevel)
		if err != nil && f.maxLevel != "none" {
			return nil, usagef("--max-level: %w, or none", err)
		}
		h.Policy.Ceiling = &level
	}
	if given("expire") {
		h.Policy.Expire = &f.expire
	}
	return h, nil
}

func hookAgentArg(c *cobra.Command, args []string) error {
	if err := exactArgs(1)(c, args); err != nil {
		return err
	}
	if agent := hook.Agent(args[0]); agent != hook.Claude && agent != hook.Codex {
		return usagef("%q is not an agent with hooks; choose claude or codex", args[0])
	}
	return nil
}

func (a *app) hookCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "hook claude|codex", Short: "Answer a hook of Claude Code or Codex",
		Long: `Read one event of the agent's on stdin, and print the reply. The namespace's rules then
hold for every call, and requests can be answered from any process that shares the store.
The agent runs this by itself, after: turnstile hook install claude

It exits 0 even when it cannot decide, since an agent runs the call if its hook fails.`,
		Args: hookAgentArg, ValidArgs: hookAgents,
	}
	var f hookFlags
	f.register(c.Flags())
	mourning := c.Flags().Bool(mournFlag, false, "")
	c.Flags().Lookup(mournFlag).Hidden = true
	c.RunE = func(c *cobra.Command, args []string) error {
		h, err := f.hook(c.Flags().Changed)
		if err != nil {
			return err
		}
		if *mourning {
			return a.mourn(c.Context(), h)
		}
		if err := a.answerHook(c.Context(), h, hook.Agent(args[0])); err != nil {
			a.report(c.Context(), err)
		}
		return nil
	}
	c.AddCommand(a.installCommand(), a.uninstallCommand())
	return c
}

// answerHook prints a reply whatever goes wrong.
func (a *app) answerHook(ctx context.Context, h *hook.Hook, agent hook.Agent) error {
	event, err := hook.Parse(agent, a.stdin)
	if err != nil {
		return errors.Join(err, a.printReply(h.Fail(event, err)))
	}
	closeStore, err := a.connectHook(ctx, h, nil)
	if err != nil {
		return errors.Join(err, a.printReply(h.Fail(event, err)))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if a.ownsProcess {
		var watch *vigil
		h.Settled = func(hook.Event) { watch.dismiss() }
		h.Waiting = func(event hook.Event) {
			watch = a.keepVigil(event, cancel)
			a.note("waiting for an answer; see: turnstile pending")
		}
	}
	reply, err := h.Handle(ctx, event)
	return errors.Join(err, a.printReply(reply), closeStore())
}

func (a *app) printReply(reply []byte) error {
	_, err := a.stdout.Write(reply)
	return err
}

// connectHook gives a hook its owner, and its host or token. It returns what closes the store.
func (a *app) connectHook(ctx context.Context, h *hook.Hook, absent func(context.Context) error) (func() error, error) {
	if h.Server != "" {
		// The server does not know this machine's users, so only a name that was given counts.
		if named := (storeFlags{actor: cmp.Or(a.store.actor, a.getenv("TURNSTILE_ACTOR"))}); named.actor != "" {
			h.For = named.author()
		}
		h.Token = a.getenv("TURNSTILE_TOKEN")
		if h.Token == "" {
			return nil, errors.New("--server needs an agent's token in TURNSTILE_TOKEN")
		}
		return func() error { return nil }, nil
	}
	flags, err := a.store.resolve(a.getenv)
	if err != nil {
		return nil, err
	}
	o := opening{logger: slog.New(slog.DiscardHandler), brief: true, absent: absent}
	log, err := flags.openLog(ctx, o)
	if err != nil {
		return nil, err
	}
	s, err := flags.host(log, o.logger, turnstile.WithoutSweep())
	if err != nil {
		return nil, err
	}
	h.Host, h.For = s.Host, s.actor
	return s.Close, nil
}
