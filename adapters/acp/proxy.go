package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// MaxLineBytes limits a line, without its newline. A longer one is dropped, and
// whoever waits for it gets an error.
const MaxLineBytes = 128 << 20

// How long the proxy waits.
const (
	// logPatience is for the log, before a line passes and its fact stays queued.
	logPatience = time.Second
	// loadPatience is for a session's state, before a prompt gets an error.
	loadPatience = 5 * time.Second
	// setPatience is for the agent's answer to a set, before the change fails.
	setPatience = 30 * time.Second
	// exitPatience is for the agent's last lines, once the editor has ended.
	exitPatience = time.Second
	// flushPatience is for the log or the editor to take what is left at the end.
	flushPatience = 5 * time.Second

	tickInterval = 100 * time.Millisecond
)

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
	// Logger is told what could not be recorded. By default that is dropped.
	Logger *slog.Logger
}

// Peer is one end of a connection: an editor, or an agent.
type Peer struct {
	// Reader yields what the peer writes, and Writer takes what it should read.
	Reader io.Reader
	Writer io.Writer
}

// Run carries one connection until either peer or ctx ends. It then answers what
// is open and detaches the sessions. An orderly end returns nil.
//
// It closes the agent's writer when the editor ends, and all four streams before
// it returns, if they are [io.Closer]s. A read that closing cannot interrupt is
// left to end by itself, and what it reads is dropped.
func (p *Proxy) Run(ctx context.Context, editor, agent Peer) error {
	if err := p.check(); err != nil {
		return err
	}
	c := p.connect(ctx, editor, agent)
	ends := [2]chan error{make(chan error, 1), make(chan error, 1)}
	for from, peer := range c.peers {
		go func() { ends[from] <- c.pump(side(from), peer.Reader) }()
	}
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	var failure error
	var lastLines <-chan time.Time
	editorGone := c.outboxes[editorSide].broken
	for running := true; running; {
		select {
		case <-ticker.C:
			c.locked(c.broker.tick)
		case failure = <-ends[editorSide]:
			c.locked(c.broker.hangUp)
			c.outboxes[agentSide].end()
			lastLines = time.After(exitPatience)
		case err := <-ends[agentSide]:
			failure, running = errors.Join(failure, err), false
		case <-editorGone:
			running = false
		case <-lastLines:
			running = false
		case <-ctx.Done():
			failure, running = context.Cause(ctx), false
		}
	}
	return errors.Join(failure, c.close())
}

// check finds at the start what would otherwise fail each session.
func (p *Proxy) check() error {
	if p.Host == nil {
		return fmt.Errorf("%w: the proxy needs a host", fsm.ErrInvalid)
	}
	trial := fsm.Attach{ID: "trial", Owner: "trial", Lease: time.Second, Policy: p.Policy, Labels: p.Labels}
	actor := cmp.Or(p.Editor, fsm.Actor{Kind: fsm.ActorUser, ID: "editor"})
	_, err := fsm.Decide(fsm.State{}, trial, fsm.Env{Actor: actor})
	return err
}

// connection is the I/O around a broker.
type connection struct {
	host     *turnstile.Host
	peers    [2]Peer
	outboxes [2]*outbox
	// announcement is the agent's ModeAnnouncement, for the pump to read without the lock.
	announcement atomic.Pointer[string]

	// life outlasts the caller's context, since the sessions must still be detached.
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex
	broker *broker
	wakers map[*link]chan struct{}
	closed bool
}

func (p *Proxy) connect(ctx context.Context, editor, agent Peer) *connection {
	c := &connection{
		host: p.Host, peers: [2]Peer{editor, agent}, wakers: map[*link]chan struct{}{},
		outboxes: [2]*outbox{newOutbox(editor.Writer), newOutbox(agent.Writer)},
	}
	c.life, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.announcement.Store(new(""))
	c.broker = p.newBroker(c, "turnstile-"+codec.NewID()+"-")
	return c
}

func (p *Proxy) newBroker(world effects, prefix string) *broker {
	return &broker{
		effects: world, tracker: NewTracker(p.Profiles...), logger: cmp.Or(p.Logger, slog.New(slog.DiscardHandler)),
		attach: fsm.Attach{Policy: p.Policy, Labels: p.Labels}, editor: p.Editor, prefix: prefix,
		links: map[string]*link{}, dialogs: map[string]*request{},
	}
}

func (c *connection) locked(act func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	act()
}

func (c *connection) now() time.Time            { return time.Now() }
func (c *connection) send(to side, line string) { put(c.outboxes[to], line) }

func (c *connection) close() error {
	var waiting []*line
	c.locked(func() {
		for _, l := range c.broker.links {
			for _, j := range l.jobs {
				waiting = append(waiting, j.line)
			}
		}
		for _, ln := range waiting {
			if ln != nil {
				c.broker.pass(ln)
			}
		}
		c.closed = true
		c.broker.end()
	})
	for _, out := range c.outboxes {
		out.end()
	}
	timeout := time.AfterFunc(flushPatience, c.stop)
	c.workers.Wait()
	timeout.Stop()
	c.stop()
	c.outboxes[editorSide].drain(flushPatience)
	c.outboxes[agentSide].drain(tickInterval)
	for _, peer := range c.peers {
		closeIfCloser(peer.Reader)
		closeIfCloser(peer.Writer)
	}
	var unrecorded []string
	c.locked(func() {
		for id, l := range c.broker.links {
			unrecorded = append(unrecorded, fmt.Sprintf("session %q: %s", id, l.unrecorded()))
		}
	})
	if len(unrecorded) > 0 {
		slices.Sort(unrecorded)
		return fmt.Errorf("the log did not take the last facts (%w), and lacks these: %s", context.DeadlineExceeded, strings.Join(unrecorded, "; "))
	}
	return nil
}

func closeIfCloser[Stream any](stream Stream) {
	if closer, ok := any(stream).(io.Closer); ok {
		_ = closer.Close() // It may be closed already, and nothing more depends on it.
	}
}
