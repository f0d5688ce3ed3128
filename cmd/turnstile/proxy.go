package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/claude"
	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/fsm"
)

const (
	protocolACP    = "acp"
	protocolClaude = "claude"
	protocolCodex  = "codex"
)

type proxyFlags struct {
	protocol, maxLevel, profiles string
	auto, remoteOnly             bool
	expire, lease, drain         time.Duration
	labels                       map[string]string
}

func (a *app) proxyCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "proxy [flags] -- AGENT [ARG...]", Short: "Stand between an agent and its editor or SDK",
		Long: `Run an agent and stand between it and its client on stdin and stdout. Its requests
can then be answered, and its settings changed, from any process that shares the store,
and after a crash it is back in its mode before it takes a prompt.

Policy is stored with each session: a flag that is left out keeps its stored value.
The proxy exits with the agent's status.`,
		Example: `  turnstile proxy --max-level auto-edit --auto -- gemini --acp
  turnstile proxy --protocol claude -- claude --input-format stream-json --output-format stream-json --verbose
  turnstile proxy --protocol codex -- codex app-server`,
		Args: func(c *cobra.Command, args []string) error {
			if len(args) == 0 || c.ArgsLenAtDash() > 0 {
				return usagef("the agent's command goes after --; usage: turnstile %s", c.Use)
			}
			return nil
		},
	}
	var f proxyFlags
	c.Flags().StringVar(&f.protocol, "protocol", protocolACP, "the agent speaks `NAME`: acp, claude (the Agent SDK's stream-json) or codex (its app-server)")
	c.Flags().StringVar(&f.maxLevel, "max-level", "", "permit no mode above `LEVEL`: plan, ask, autoEdit, default, auto, bypassPermissions, yolo, or none")
	c.Flags().BoolVar(&f.auto, "auto", false, "answer requests by the level of the mode")
	c.Flags().DurationVar(&f.expire, "expire", 0, "deny a request that is still pending after this `DURATION` (0 for never)")
	c.Flags().DurationVar(&f.lease, "lease", turnstile.DefaultLease, "let others detach this proxy's sessions once it has been silent for this `DURATION`")
	c.Flags().DurationVar(&f.drain, "drain", 0, "on a signal to stop, refuse new prompts and give running turns this `DURATION` to finish")
	c.Flags().BoolVar(&f.remoteOnly, "remote-only", false, "put no request to the client; it waits for an answer from elsewhere")
	c.Flags().StringVar(&f.profiles, "profiles", "", "read more agent profiles from `FILE`")
	labelFlag(c.Flags(), &f.labels)
	c.RunE = func(c *cobra.Command, args []string) error {
		proxy, err := f.proxy(c.Flags().Changed)
		if err != nil {
			return err
		}
		flags, err := a.store.resolve(a.getenv)
		if err != nil {
			return err
		}
		measured, flush := a.measureProxy(c.Context())
		defer flush()
		status := -1
		err = flags.outlast(c.Context(), a.logger(), func(ctx context.Context, s *store) (err error) {
			proxy.Host, proxy.Editor, proxy.Logger = s.Host, s.actor, a.logger()
			// The streams are the process's own, and not the proxy's to close.
			editor := acp.Peer{Reader: struct{ io.Reader }{a.stdin}, Writer: struct{ io.Writer }{a.stdout}}
			running, stop := drainFirst(ctx, s.Host, f.drain, proxy.Logger)
			defer stop()
			status, err = execProxy(running, f.protocol, proxy, editor, a.agentCommand(args))
			switch {
			case errors.Is(c.Context().Err(), context.Canceled):
				return withoutCancel(err) // A signal asked for this end, but not for facts to be lost.
			case ctx.Err() != nil:
				status = -1 // The store has failed, and not the agent.
			}
			return err
		}, append(measured, turnstile.WithLease(f.lease))...)
		if status < 0 {
			return err
		}
		a.report(c.Context(), err)
		return exitStatus(status)
	}
	return c
}

// drainFirst returns a context that ends after ctx, once the host's turns have finished or
// have had their time.
func drainFirst(ctx context.Context, host *turnstile.Host, limit time.Duration, logger *slog.Logger) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	running, end := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		defer end()
		draining, cancel := context.WithTimeout(running, limit)
		defer cancel()
		if err := host.Drain(draining); errors.Is(err, context.DeadlineExceeded) {
			logger.Warn("a turn is ended, since it did not finish in time", "drain", limit)
		}
	})
	return running, func() {
		stop()
		end()
	}
}

// execProxy runs the proxy of a protocol, on the terms of the one for ACP.
func execProxy(ctx context.Context, protocol string, p *acp.Proxy, client acp.Peer, agent *exec.Cmd) (status int, err error) {
	switch protocol {
	case protocolClaude:
		proxy := claude.Proxy{Host: p.Host, Policy: p.Policy, Labels: p.Labels, Client: p.Editor, RemoteOnly: p.RemoteOnly, Logger: p.Logger}
		return proxy.Exec(ctx, claude.Peer(client), agent)
	case protocolCodex:
		proxy := codex.Proxy{Host: p.Host, Policy: p.Policy, Labels: p.Labels, Client: p.Editor, RemoteOnly: p.RemoteOnly, Logger: p.Logger}
		if self, err := os.Executable(); err == nil {
			proxy.GateCommand = []string{self, "gate"}
		}
		return proxy.Exec(ctx, codex.Peer(client), agent)
	}
	return p.Exec(ctx, client, agent)
}

// withoutCancel returns the errors of a run other than that of its context.
func withoutCancel(err error) error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	return errors.Join(slices.DeleteFunc(slices.Clone(joined.Unwrap()), func(err error) bool { return errors.Is(err, context.Canceled) })...)
}

func (f proxyFlags) proxy(given func(flag string) bool) (*acp.Proxy, error) {
	switch {
	case !slices.Contains([]string{protocolACP, protocolClaude, protocolCodex}, f.protocol):
		return nil, usagef("--protocol: %.40q is not one of acp, claude and codex", f.protocol)
	case f.drain < 0:
		return nil, usagef("--drain cannot be negative")
	case f.protocol != protocolACP && f.profiles != "":
		return nil, usagef("--profiles describes ACP agents, so it does not go with --protocol %s", f.protocol)
	}
	proxy := &acp.Proxy{Labels: f.labels, RemoteOnly: f.remoteOnly}
	if given("max-level") {
		level, err := fsm.ParseLevel(f.maxLevel)
		if err != nil && f.maxLevel != "none" {
			return nil, usagef("--max-level: %w, or none", err)
		}
		proxy.Policy.Ceiling = &level
	}
	if given("auto") {
		proxy.Policy.Auto = &f.auto
	}
	if given("expire") {
		proxy.Policy.Expire = &f.expire
	}
	var err error
	proxy.Profiles, err = loadProfiles(f.profiles)
	return proxy, err
}

// agentCommand keeps Turnstile's own variables from the agent: with the way to
// the store, it could answer its own requests.
func (a *app) agentCommand(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TURNSTILE_") })
	cmd.Stderr = a.stderr
	return cmd
}
