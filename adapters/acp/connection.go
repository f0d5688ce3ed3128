package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/stdio"
)

// connection is the goroutines around a broker: one for each peer's lines, and one for
// each session's link.
type connection struct {
	terms  proxy.Terms
	peers  *stdio.Conn
	logger *slog.Logger
	// updates and announcement, which is the agent's ModeAnnouncement, pick out the
	// agent's chatter without the lock.
	updates      updateKinds
	announcement atomic.Pointer[string]

	links *proxy.Links

	mu     sync.Mutex
	broker *broker
	// detaching holds what ends the goroutine of each session that the broker has.
	detaching map[*session]chan struct{}
	closed    bool
}

func (p *Proxy) connect(ctx context.Context, editor, agent Peer, unopened fsm.State) *connection {
	c := &connection{
		terms: p.terms(), peers: stdio.Open(stdio.Peer(editor), stdio.Peer(agent)), logger: cmp.Or(p.Logger, slog.New(slog.DiscardHandler)),
		links: proxy.NewLinks(ctx), detaching: map[*session]chan struct{}{},
	}
	c.announcement.Store(new(""))
	c.broker = &broker{
		tracker: NewTracker(p.Profiles...), courier: &courier{peers: c.peers, prefix: "turnstile-" + codec.NewID() + "-"},
		links: c, logger: c.logger, terms: fsm.Attach{Policy: p.Policy, Labels: p.Labels}, editor: p.Editor, remoteOnly: p.RemoteOnly,
		unopened: unopened, sessions: map[string]*session{}, dialogs: dialogs{},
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
	c.logger.Warn("a line was dropped", "error", proxy.ErrTooLong)
	start := string(data)
	m := message{rawjson.RPC{ID: gjson.Get(start, "id"), Method: gjson.Get(start, "method").Str}}
	switch {
	case m.ID.Type != gjson.Number && m.ID.Type != gjson.String || !json.Valid([]byte(m.ID.Raw)):
	case m.IsReply() && !gjson.Get(start, "params").Exists(): // A request's method may come last.
		reply := errorLine(m.ID.Raw, codeInternal, proxy.ErrTooLong)
		c.carry(from, reply, reply)
	case m.Method == methodPermission:
		c.peers.Send(from, outcomeLine(m.ID.Raw, ""))
	default:
		c.peers.Send(from, errorLine(m.ID.Raw, codeInvalidParams, proxy.ErrTooLong))
	}
}

// EditorEnded implements [stdio.Handler].
func (c *connection) EditorEnded() { c.locked(c.broker.hangUp) }

func (c *connection) start(s *session) *turnstile.Link {
	link, detaching := c.terms.Host.Session(s.tracked.id).Link(c.logger), make(chan struct{})
	c.detaching[s] = detaching
	c.links.Tend(link, detaching, func() { c.locked(func() { c.broker.wake(s) }) })
	return link
}

func (c *connection) detach(s *session) {
	close(c.detaching[s])
	delete(c.detaching, s)
}

func (c *connection) try(act fsm.Act) *trial {
	t := &trial{}
	c.links.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, turnstile.LinkPatience)
		defer cancel()
		verdict := c.terms.CheckActs(ctx, []fsm.Act{act})
		c.locked(func() {
			t.done, t.verdict = true, verdict
			c.broker.passReady()
		})
	})
	return t
}

func (c *connection) close(ending proxy.Ending) error {
	c.locked(func() {
		c.broker.end(ending)
		c.closed = true
	})
	return c.links.Close(c.peers)
}
