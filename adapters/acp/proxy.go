package acp

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/stdio"
)

// MaxLineBytes limits a line, without its newline. A longer one is dropped, and
// whoever waits for it gets an error.
const MaxLineBytes = stdio.MaxLineBytes

// Proxy stands between editors and agents. One Proxy can run any number of
// connections at once, each with any number of sessions.
type Proxy struct {
	// Host records the sessions. It is required.
	Host *turnstile.Host
	// Profiles are tried before the built-in ones.
	Profiles []Profile
	// Policy and Labels are set on each session as it is opened. What they do not
	// name stays as it is stored.
	Policy fsm.SetPolicy
	Labels map[string]string
	// Editor is the author of what the editor does. The default is a user named
	// after the editor.
	Editor fsm.Actor
	// RemoteOnly puts no request to the editor, for a headless one that would deny before
	// a person can answer.
	RemoteOnly bool
	// Logger is told what could not be recorded. By default that is dropped.
	Logger *slog.Logger
}

// Peer is one end of a connection: an editor, or an agent. Its Reader yields what the
// peer writes, and its Writer takes what the peer should read.
type Peer stdio.Peer

// Run carries one connection until either peer or ctx ends. It then answers what
// is open and detaches the sessions. An orderly end returns nil. To let running turns
// finish first, call [turnstile.Host.Drain] before ending ctx.
//
// It closes the agent's writer when the editor ends, and all four streams before
// it returns, if they can be closed. A read that closing cannot interrupt is
// left to end by itself, and what it reads is dropped.
func (p *Proxy) Run(ctx context.Context, editor, agent Peer) error {
	unopened, err := p.terms().NewSession()
	if err != nil {
		return err
	}
	c := p.connect(ctx, editor, agent, unopened)
	failure := c.peers.Run(ctx, c)
	return errors.Join(failure, c.close(proxy.EndingOf(ctx, p.Host)))
}

// Exec starts an agent and runs the proxy on its standard input and output, which
// cmd must leave unset. When either peer or ctx ends, it ends the agent with all
// its child processes, and returns the agent's exit status: 128 plus the signal
// if one killed it.
func (p *Proxy) Exec(ctx context.Context, editor Peer, cmd *exec.Cmd) (status int, err error) {
	if err := p.terms().Check(); err != nil {
		return -1, err
	}
	return stdio.Exec(cmd, func(agent stdio.Peer) error { return p.Run(ctx, editor, Peer(agent)) })
}

func (p *Proxy) terms() proxy.Terms {
	return proxy.Terms{Host: p.Host, Policy: p.Policy, Labels: p.Labels, Client: p.Editor}
}
