package acp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/internal/proxy"
)

// line is a line on its way through. It passes when its facts are on record and its
// gates are open, or when it has waited long enough.
type line struct {
	from  side
	raw   string
	batch bool
	parts []part
	// sessions are those that the line concerns.
	sessions []*session
	facts    []turnstile.Fact
	// behind holds the proxy's own lines that must not overtake it.
	behind []string
	passed chan struct{}
}

// part is one message of a line. Without a gate it passes as it is.
type part struct {
	raw  string
	gate gate
}

// gate decides what becomes of a message.
type gate interface {
	// open reports whether the message's fate is known.
	open() bool
	// out returns what passes in its place: nothing, to drop it.
	out(raw string) string
}

// dropped is the gate of a message that goes no further.
type dropped struct{}

func (dropped) open() bool        { return true }
func (dropped) out(string) string { return "" }

func (ln *line) concerns(s *session) {
	if !slices.Contains(ln.sessions, s) {
		ln.sessions = append(ln.sessions, s)
	}
}

func (ln *line) ready() bool {
	return !slices.ContainsFunc(ln.facts, func(f turnstile.Fact) bool { return !proxy.IsDone(f) }) &&
		!slices.ContainsFunc(ln.parts, func(p part) bool { return p.gate != nil && !p.gate.open() })
}

// out returns what passes in the line's place.
func (ln *line) out() string {
	var kept []string
	changed := false
	for _, p := range ln.parts {
		out := p.raw
		if p.gate != nil {
			out = p.gate.out(p.raw)
		}
		changed = changed || out != p.raw
		if out != "" {
			kept = append(kept, out)
		}
	}
	switch {
	case !changed:
		return ln.raw
	case len(kept) == 0:
		return ""
	case ln.batch:
		return "[" + strings.Join(kept, ",") + "]\n"
	}
	return kept[0]
}

// sender queues a line for a peer, without waiting.
type sender interface {
	Send(to side, line string)
}

// courier sends the proxy's own lines, under ids of its own.
type courier struct {
	peers sender
	// waiting holds each side's line that has yet to pass.
	waiting [2]*line
	// prefix starts every id that the proxy makes up, and serial ends it.
	prefix string
	serial int
}

func (c *courier) send(to side, text string) {
	if text != "" {
		c.peers.Send(to, text)
	}
}

// sendInTurn has a line wait for one about the same session, which may be its cause:
// a cancel goes before the replies that it calls for.
func (c *courier) sendInTurn(to side, about *session, text string) {
	if ln := c.waiting[to.Other()]; ln != nil && slices.Contains(ln.sessions, about) {
		ln.behind = append(ln.behind, text)
		return
	}
	c.send(to, text)
}

// flush sends what waits for a side's line.
func (c *courier) flush(from side) {
	if ln := c.waiting[from]; ln != nil {
		for _, text := range ln.behind {
			c.send(from.Other(), text)
		}
		ln.behind = nil
	}
}

func (c *courier) newID() string {
	c.serial++
	return c.prefix + strconv.Itoa(c.serial)
}

func (c *courier) owns(m message) bool { return strings.HasPrefix(m.ID.Str, c.prefix) }
