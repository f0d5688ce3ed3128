package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/stdio"
)

// flushPatience is for the log or the editor to take what is left at the end.
const flushPatience = 5 * time.Second

var errLineTooLong = fmt.Errorf("the message is over the limit of %d MiB", MaxLineBytes>>20)

// connection is the goroutines around a broker: one for each peer's lines, and one for
// each session's link.
type connection struct {
	host   *turnstile.Host
	peers  *stdio.Conn
	logger *slog.Logger
	// updates and announcement, which is the agent's ModeAnnouncement, pick out the
	// agent's chatter without the lock.
	updates      updateKinds
	announcement atomic.Pointer[string]

	// life outlasts the caller's context, since the sessions must still be detached.
	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	broker *broker
	// detaching holds what ends the goroutine of each session that the broker has.
	detaching map[*session]chan struct{}
	// unrecorded holds the errors of the links that could not record all their facts.
	unrecorded []error
	closed     bool
}

func (p *Proxy) connect(ctx context.Context, editor, agent Peer) *connection {
	c := &connection{
		host: p.Host, peers: stdio.Open(stdio.Peer(editor), stdio.Peer(agent)), logger: cmp.Or(p.Logger, slog.New(slog.DiscardHandler)),
		detaching: map[*session]chan struct{}{},
	}
	c.life, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.announcement.Store(new(""))
	c.broker = &broker{
		tracker: NewTracker(p.Profiles...), courier: &courier{peers: c.peers, prefix: "turnstile-" + codec.NewID() + "-"},
		links: c, logger: c.logger, terms: fsm.Attach{Policy: p.Policy, Labels: p.Labels}, editor: p.Editor,
		sessions: map[string]*session{}, dialogs: dialogs{},
	}
	return c
}

func (c *connection) locked(act func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		act()
	}
}

// Line implements [stdio.Handler].
func (c *connection) Line(from side, data []byte) {
	if from == agentSide && c.updates.isChatter(data, *c.announcement.Load()) {
		c.peers.Pass(from, data)
		return
	}
	raw := string(data)
	if content, isJSON := stdio.AsRead(raw); isJSON {
		c.carry(from, raw, content)
	} else {
		c.peers.Pass(from, data)
	}
}

// carry gives a line to the broker, and waits until it has passed.
func (c *connection) carry(from side, raw, content string) {
	var waiting *line
	c.locked(func() {
		waiting = c.broker.receive(from, raw, content)
		if announcement := c.broker.tracker.profile.ModeAnnouncement; announcement != *c.announcement.Load() {
			c.announcement.Store(new(announcement))
		}
	})
	if waiting == nil {
		return
	}
	timer := time.NewTimer(turnstile.LinkPatience)
	defer timer.Stop()
	select {
	case <-waiting.passed:
	case <-timer.C:
		c.locked(func() { c.broker.pass(waiting) })
	}
}

// TooLong drops a line. If its start shows an id, whoever waits on that is answered.
func (c *connection) TooLong(from side, data []byte) {
	c.logger.Warn("a line was dropped", "error", errLineTooLong)
	start := string(data)
	m := message{id: gjson.Get(start, "id"), method: gjson.Get(start, "method").Str}
	switch {
	case m.id.Type != gjson.Number && m.id.Type != gjson.String || !json.Valid([]byte(m.id.Raw)):
	case m.isReply() && !gjson.Get(start, "params").Exists(): // A request's method may come last.
		reply := errorLine(m.id.Raw, codeInternal, errLineTooLong)
		c.carry(from, reply, reply)
	case m.method == methodPermission:
		c.peers.Send(from, outcomeLine(m.id.Raw, ""))
	default:
		c.peers.Send(from, errorLine(m.id.Raw, codeInvalidParams, errLineTooLong))
	}
}

// EditorEnded implements [stdio.Handler].
func (c *connection) EditorEnded() { c.locked(c.broker.hangUp) }

func (c *connection) start(s *session) *turnstile.Link {
	link, detaching := c.host.Session(s.tracked.id).Link(c.logger), make(chan struct{})
	c.detaching[s] = detaching
	c.running.Go(func() {
		for {
			select {
			case <-link.Ready():
				c.locked(func() { c.broker.wake(s) })
			case <-detaching:
				c.noteUnrecorded(link.Detach(c.life))
				return
			}
		}
	})
	return link
}

func (c *connection) detach(s *session) {
	close(c.detaching[s])
	delete(c.detaching, s)
}

func (c *connection) noteUnrecorded(err error) {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, turnstile.ErrClosed) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unrecorded = append(c.unrecorded, err)
	}
}

func (c *connection) close() error {
	c.locked(func() {
		c.broker.end()
		c.closed = true
	})
	c.peers.End()
	timeout := time.AfterFunc(flushPatience, c.stop)
	c.running.Wait()
	timeout.Stop()
	c.stop()
	c.peers.Close(flushPatience)
	return errors.Join(c.unrecorded...)
}
