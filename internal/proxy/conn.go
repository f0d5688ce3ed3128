// Package proxy is the half of a stdio proxy that no protocol changes. An adapter
// implements [Protocol] to read the lines of a client and an agent, and tells a [Session]
// what they mean. The session calls it back, through [Agent], [Held] and [Request], with
// what is due.
//
// Every call to an adapter is made under the connection's lock and must not wait, so an
// adapter is single-threaded. Its own goroutines come in through [Conn.Do].
package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/stdio"
)

// flushPatience is for the log or the client to take what is left at the end.
const flushPatience = 5 * time.Second

// ErrTooLong is for whoever waits on a line that was dropped for its length.
var ErrTooLong = fmt.Errorf("the message is over the limit of %d MiB", stdio.MaxLineBytes>>20)

// Protocol reads the lines of one connection.
type Protocol interface {
	// Chatter reports whether a line of the agent's says nothing of a session's control
	// state. It is called without the lock, and may always say no.
	Chatter(line []byte) bool
	// Line takes a line of valid JSON, and returns what passes in its place: itself,
	// another, or nothing. That is sent once the facts that it recorded are durable, or late.
	Line(from stdio.Side, line string) (out string)
	// TooLong takes the start of a line that is dropped.
	TooLong(from stdio.Side, start string)
	// Drained is asked, once the client's input has ended, until it says that the agent's
	// may end too.
	Drained() bool
	// Stopped says that the host is ending the agent, and is the time to answer its open prompts.
	Stopped(cause error)
}

// Terms is what every session of a proxy is opened with.
type Terms struct {
	Host   *turnstile.Host
	Policy fsm.SetPolicy
	Labels map[string]string
	// Client and Agent are the authors of what each side does.
	Client, Agent fsm.Actor
	// RemoteOnly keeps every request from the client.
	RemoteOnly bool
	Logger     *slog.Logger
}

// Check finds at the start what would otherwise fail each session.
func (t Terms) Check() error {
	_, err := t.NewSession()
	return err
}

// NewSession returns the state that a new session on these terms would have, before the
// namespace binds it. It records nothing.
func (t Terms) NewSession() (fsm.State, error) {
	if t.Host == nil {
		return fsm.State{}, fmt.Errorf("%w: the proxy needs a host", fsm.ErrInvalid)
	}
	trial, err := fsm.Decide(fsm.State{}, t.trial(), fsm.Env{Actor: t.actor(stdio.Editor)})
	return trial.State, err
}

// trial is an attachment on these terms, for a decision that is not recorded.
func (t Terms) trial() fsm.Attach {
	return fsm.Attach{ID: "trial", Owner: "trial", Lease: time.Second, Policy: t.Policy, Labels: t.Labels}
}

func (t Terms) actor(from stdio.Side) fsm.Actor {
	if from == stdio.Agent {
		return t.Agent
	}
	return cmp.Or(t.Client, fsm.Actor{Kind: fsm.ActorUser, ID: "client"})
}

// Conn is one client, one agent, and the sessions between them.
type Conn struct {
	// Logger is that of the terms, and never nil.
	Logger *slog.Logger

	terms    Terms
	peers    *stdio.Conn
	protocol Protocol
	links    *Links
	// prefix starts every id that the proxy makes up, and serial ends it.
	prefix string
	serial int

	mu sync.Mutex
	// changed is signalled after each turn with the lock.
	changed  sync.Cond
	sessions []*Session
	// awaited holds the facts of the line that the protocol is reading.
	awaited []turnstile.Fact
	// waiting holds each side's line until its facts are on record.
	waiting             [2]string
	clientEnded, closed bool
}

// Run carries one connection until either peer or ctx ends. It then answers what is open,
// detaches the sessions and closes the streams. An orderly end returns nil.
func Run(ctx context.Context, terms Terms, client, agent stdio.Peer, speak func(*Conn) Protocol) error {
	if err := terms.Check(); err != nil {
		return err
	}
	c := &Conn{
		Logger: cmp.Or(terms.Logger, slog.New(slog.DiscardHandler)),
		terms:  terms, peers: stdio.Open(client, agent), links: NewLinks(ctx), prefix: "turnstile-" + codec.NewID() + "-",
	}
	c.changed.L = &c.mu
	c.Do(func() { c.protocol = speak(c) })
	failure := c.peers.Run(ctx, lines{c})
	c.Do(func() {
		c.end(EndingOf(ctx, terms.Host))
	})
	return errors.Join(failure, c.links.Close(c.peers))
}

// Do runs a function under the lock, and then what has become due. It reports false, and
// runs nothing, once the connection has ended.
func (c *Conn) Do(act func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	act()
	for i := c.nextDue(); i >= 0; i = c.nextDue() {
		c.sessions[i].serve()
	}
	c.awaited = nil
	c.changed.Broadcast()
	return true
}

func (c *Conn) nextDue() int {
	return slices.IndexFunc(c.sessions, func(s *Session) bool { return s.due })
}

// Send queues a line for a peer, at once. It may lack its newline.
func (c *Conn) Send(to stdio.Side, line string) {
	if line != "" && !strings.HasSuffix(line, "\n") {
		line += "\n"
	}
	if line != "" {
		c.peers.Send(to, line)
	}
}

// NewID returns an id that neither peer will use.
func (c *Conn) NewID() string {
	c.serial++
	return c.prefix + strconv.Itoa(c.serial)
}

// Owns reports whether an id came from [Conn.NewID].
func (c *Conn) Owns(id string) bool { return strings.HasPrefix(id, c.prefix) }

func (c *Conn) end(ending Ending) {
	c.pass(stdio.Agent)
	for len(c.sessions) > 0 {
		c.sessions[0].end(ending)
	}
	if ending.ByHost() {
		c.protocol.Stopped(ending.Cause)
	}
	c.closed = true
}
