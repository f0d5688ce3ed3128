package codex

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/stdio"
)

// MaxLineBytes limits a line, without its newline. A longer one is dropped, and
// whoever waits for it gets an error.
const MaxLineBytes = stdio.MaxLineBytes

const agentName = "codex"

var agentActor = fsm.Actor{Kind: fsm.ActorAgent, ID: agentName}

// Proxy stands between clients and their app-servers. One Proxy can run any number of
// connections at once, each with any number of threads.
type Proxy struct {
	// Host records the sessions. It is required.
	Host *turnstile.Host
	// GateCommand is a program and its first arguments. Codex runs it before each tool
	// call with the path of a socket added, which it must give to [Gate], as
	// "turnstile gate" does. Without it, prompts are refused while the policy has deny or
	// ask rules.
	GateCommand []string
	// Policy and Labels are set on each session as it is opened. What they do not
	// name stays as it is stored.
	Policy fsm.SetPolicy
	Labels map[string]string
	// Client is the author of what the client does, and whom the agent works for. The
	// default is user:client.
	Client fsm.Actor
	// RemoteOnly puts no request to the client, for one that would deny before a person can answer.
	RemoteOnly bool
	// Logger is told what could not be recorded. By default that is dropped.
	Logger *slog.Logger
}

// Peer is one end of a connection. Its Reader yields what the peer writes, and its
// Writer takes what the peer should read.
type Peer struct {
	Reader io.Reader
	Writer io.Writer
}

// Run carries one connection until either peer or ctx ends. It then answers what is open,
// detaches the sessions and closes the streams that can be closed. An orderly end returns nil.
func (p *Proxy) Run(ctx context.Context, client, agent Peer) error {
	c := newConnection(p.terms())
	defer c.close()
	return proxy.Run(ctx, c.terms, stdio.Peer(client), stdio.Peer(agent), func(conn *proxy.Conn) proxy.Protocol {
		c.conn = conn
		c.openGate(p.GateCommand)
		return c
	})
}

// Exec starts an app-server and runs the proxy on its standard input and output, which cmd
// must leave unset. When either peer or ctx ends, it ends the agent with all its child
// processes, and returns the agent's exit status: 128 plus the signal if one killed it.
func (p *Proxy) Exec(ctx context.Context, client Peer, cmd *exec.Cmd) (status int, err error) {
	if err := cmp.Or(checkLaunch(cmd.Args), p.terms().Check()); err != nil {
		return -1, err
	}
	return stdio.Exec(cmd, func(agent stdio.Peer) error { return p.Run(ctx, client, Peer(agent)) })
}

// checkLaunch refuses the ways of Codex that would work with none of it passing the proxy.
func checkLaunch(args []string) error {
	if len(args) == 0 || strings.TrimSuffix(filepath.Base(args[0]), ".exe") != agentName || slices.Contains(args, "app-server") {
		return nil
	}
	for _, way := range []string{"exec", "e", "review", "mcp-server"} {
		if slices.Contains(args, way) {
			return fmt.Errorf("%w: the proxy needs codex app-server; for codex %s, use turnstile hook", fsm.ErrInvalid, way)
		}
	}
	return nil
}

func (p *Proxy) terms() proxy.Terms {
	return proxy.Terms{Host: p.Host, Policy: p.Policy, Labels: p.Labels, Client: p.Client, Agent: agentActor, RemoteOnly: p.RemoteOnly, Logger: p.Logger}
}
