// Package claude stands between Claude Code and a client of its stream-json protocol, such
// as the Agent SDK. Requests can then be answered and settings changed from any host, and
// the namespace's rules hold for every tool call, through a hook that the proxy adds.
//
// What the proxy has no part in passes unchanged. Questions go to the client, and are
// not recorded.
package claude

import (
	"context"
	"io"
	"log/slog"
	"os/exec"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/stdio"
	"github.com/turnstile/turnstile/internal/toolcall"
)

const agentName = "claude-code"

var (
	agentActor = fsm.Actor{Kind: fsm.ActorAgent, ID: agentName}
	modes      = toolcall.ClaudeModes()
)

// Proxy stands between clients and their Claude Code. One Proxy can run any number of
// connections at once.
type Proxy struct {
	// Host records the sessions. It is required.
	Host *turnstile.Host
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
// detaches the session and closes the streams that can be closed. An orderly end returns
// nil. When the client's input ends, the prompts that it has sent still run.
//
// Launch is how the agent was started. Its Args, Env and Dir are read, and no more.
func (p *Proxy) Run(ctx context.Context, client, agent Peer, launch *exec.Cmd) error {
	started, err := readLaunch(launch)
	if err != nil {
		return err
	}
	return p.run(ctx, client, agent, started)
}

func (p *Proxy) run(ctx context.Context, client, agent Peer, started launch) error {
	return proxy.Run(ctx, p.terms(), stdio.Peer(client), stdio.Peer(agent), func(conn *proxy.Conn) proxy.Protocol {
		return newConnection(conn, started)
	})
}

// Exec starts Claude Code and runs the proxy on its standard input and output, which cmd
// must leave unset. When either peer or ctx ends, it ends the agent with all its child
// processes, and returns the agent's exit status: 128 plus the signal if one killed it.
func (p *Proxy) Exec(ctx context.Context, client Peer, cmd *exec.Cmd) (status int, err error) {
	started, err := readLaunch(cmd)
	if err != nil {
		return -1, err
	}
	if err := p.terms().Check(); err != nil {
		return -1, err
	}
	if p.RemoteOnly && !flags(cmd.Args).has(promptToolFlag) {
		cmd.Args = append(cmd.Args, promptToolFlag+"=stdio") // Without it, the agent refuses what it would ask.
	}
	if !isOn(cmd, stateVariable) && !isOn(cmd, sdkStateVariable) {
		// Otherwise a turn's result looks like the end, while sub-agents work on in the background.
		cmd.Env, started.ownState = append(cmd.Environ(), stateVariable+"=1"), true
	}
	return stdio.Exec(cmd, func(agent stdio.Peer) error { return p.run(ctx, client, Peer(agent), started) })
}

func (p *Proxy) terms() proxy.Terms {
	return proxy.Terms{Host: p.Host, Policy: p.Policy, Labels: p.Labels, Client: p.Client, Agent: agentActor, RemoteOnly: p.RemoteOnly, Logger: p.Logger}
}
