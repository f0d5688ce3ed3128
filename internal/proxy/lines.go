package proxy

import (
	"slices"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/internal/stdio"
)

// lines is a connection as the [stdio.Handler] of its peers.
type lines struct {
	conn *Conn
}

func (l lines) Line(from stdio.Side, data []byte) {
	c := l.conn
	if from == stdio.Agent && c.protocol.Chatter(data) {
		c.peers.Pass(from, data)
		return
	}
	content, isJSON := stdio.AsRead(string(data))
	if !isJSON {
		c.peers.Pass(from, data)
		return
	}
	var facts []turnstile.Fact
	c.Do(func() {
		c.waiting[from] = c.protocol.Line(from, content)
		if c.waiting[from] == content {
			c.waiting[from] = string(data)
		}
		facts = c.awaited
		if len(facts) == 0 {
			c.pass(from)
		}
	})
	if len(facts) == 0 {
		return
	}
	await(facts)
	c.Do(c.wakeAll) // What was held for these facts goes before the next line.
	c.Do(func() { c.pass(from) })
}

func (c *Conn) pass(from stdio.Side) {
	c.Send(from.Other(), c.waiting[from])
	c.waiting[from] = ""
}

func await(facts []turnstile.Fact) {
	timer := time.NewTimer(turnstile.LinkPatience)
	defer timer.Stop()
	for _, fact := range facts {
		select {
		case <-fact.Done():
		case <-timer.C:
			return
		}
	}
}

func (c *Conn) wakeAll() {
	for _, s := range c.sessions {
		s.due = s.due || len(s.held) > 0 || len(s.requests) > 0
	}
}

func (l lines) TooLong(from stdio.Side, start []byte) {
	l.conn.Logger.Warn("a line was dropped", "error", ErrTooLong)
	l.conn.Do(func() { l.conn.protocol.TooLong(from, string(start)) })
}

// Linger cancels the requests that only the client's dialogs show, and waits for the protocol.
func (l lines) Linger() {
	c := l.conn
	c.Do(func() {
		c.clientEnded = true
		for _, s := range c.sessions {
			s.cancelShown()
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed && !c.protocol.Drained() {
		c.changed.Wait()
	}
}

// EditorEnded answers the agent's open requests before its input ends.
func (l lines) EditorEnded() {
	l.conn.Do(func() {
		for _, s := range slices.Clone(l.conn.sessions) {
			s.hangUp(ErrEnded)
		}
	})
}
