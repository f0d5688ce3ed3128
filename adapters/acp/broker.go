package acp

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

// broker makes all of the proxy's decisions. It is single-threaded and does no
// I/O: it is told of lines, of finished jobs, of states and of the time, and it
// acts through its effects.
type broker struct {
	effects
	tracker *Tracker
	logger  *slog.Logger
	// attach holds the policy and labels of every attachment.
	attach fsm.Attach
	editor fsm.Actor

	// prefix starts every id that the proxy makes up, and serial ends it.
	prefix string
	serial int

	links   map[string]*link
	dialogs map[string]*request
	// mute is set once nothing more can be written to the agent.
	mute bool
}

// effects is the broker's way to the world. None of it blocks.
type effects interface {
	send(to side, line string)
	// wake has a link's jobs run and its session watched, until it is retired.
	wake(*link)
	now() time.Time
}

// line is a line on its way through. It passes when its jobs are done, or when it
// has waited long enough.
type line struct {
	from  side
	raw   string
	batch bool
	parts []part
	// links are the sessions that the line concerns, and jobs counts its jobs
	// that are not done.
	links []*link
	jobs  int
	// afterwards is what must follow the line at once.
	afterwards []func()
	passed     chan struct{}
	gone       bool
}

// part is one message of a line.
type part struct {
	raw string
	// verdict, if set, returns what passes in its place: nothing, to drop it.
	verdict func() string
}

func drop() string { return "" }

// receive takes a line, and the valid JSON in it.
func (b *broker) receive(from side, raw, content string) *line {
	ln := &line{from: from, raw: raw, passed: make(chan struct{})}
	var messages []message
	messages, ln.batch = parseMessages(content)
	for _, m := range messages {
		ln.parts = append(ln.parts, part{raw: m.raw, verdict: b.route(ln, m)})
	}
	if ln.jobs == 0 {
		b.pass(ln)
	}
	return ln
}

// route starts what a message needs, and returns its verdict.
func (b *broker) route(ln *line, m message) func() string {
	if ln.from == editorSide {
		if verdict := b.intercept(ln, m); verdict != nil {
			return verdict
		}
	}
	f := b.tracker.observe(ln.from, m)
	l := b.linkOf(f)
	if l != nil {
		ln.concerns(l)
		if m.isReply() {
			l.landed(f.call.set)
		}
	}
	switch act, acts := readAct(m); {
	case ln.from == agentSide && acts:
		return b.acted(ln, m, act)
	case ln.from == agentSide && m.method == methodPermission && m.isRequest():
		return b.asked(ln, l, m, f)
	case ln.from == editorSide && prompts(m.method) && f.thread != nil:
		return b.prompted(ln, l, m, f)
	case ln.from == agentSide && m.isReply() && b.owns(m):
		return b.setAnswered(ln, l, f)
	case l == nil:
		return nil
	case ln.from == agentSide && m.method == methodCancelRequest:
		return l.withdrawn(ln, f)
	case f.set != nil:
		return l.relaySet(ln, m, f)
	case ln.from == editorSide && (m.method == methodCancel || closes(m.method)):
		l.dropPrompts(func(*prompt) bool { return true })
	}
	l.record(ln, f)
	return nil
}

// intercept takes the editor's messages that are for the proxy itself.
func (b *broker) intercept(ln *line, m message) func() string {
	switch {
	case m.isReply() && b.owns(m):
		if r := b.dialogs[m.id.Str]; r != nil {
			ln.concerns(r.link)
			r.answered(ln, m)
		}
		return drop
	case m.isReply():
		// The editor never saw this id, and the reply would be an unrecorded answer.
		if c := b.tracker.calls[agentSide][idKey(m.id)]; c != nil && c.method == methodPermission {
			return drop
		}
	case m.method == methodCancelRequest:
		c := b.tracker.calls[editorSide][idKey(m.params.Get("requestId"))]
		if c != nil && c.thread != nil && b.links[c.thread.id] != nil &&
			b.links[c.thread.id].dropPrompts(func(p *prompt) bool { return p.call == c }) {
			return drop
		}
	}
	return nil
}

func (b *broker) owns(m message) bool { return strings.HasPrefix(m.id.Str, b.prefix) }

func (b *broker) newID() string {
	b.serial++
	return b.prefix + strconv.Itoa(b.serial)
}

func (b *broker) actor(from side) fsm.Actor {
	if from == editorSide {
		return cmp.Or(b.editor, b.tracker.actor(from))
	}
	return b.tracker.actor(from)
}

// linkOf returns the link that a fact concerns, and makes it if there is work for it.
func (b *broker) linkOf(f fact) *link {
	if f.thread == nil {
		return nil
	}
	prompt := f.call != nil && prompts(f.call.method) && !f.thread.shut()
	if b.links[f.thread.id] == nil && (len(f.commands) > 0 || prompt) {
		b.links[f.thread.id] = &link{broker: b, thread: f.thread, id: f.thread.id, sent: map[string]string{}, told: map[string]string{}}
	}
	return b.links[f.thread.id]
}

func (ln *line) concerns(l *link) {
	if !slices.Contains(ln.links, l) {
		ln.links = append(ln.links, l)
		if ln.from == editorSide {
			l.editorWaits = true
		}
	}
}

// pass lets a line go on, whether or not its jobs are done.
func (b *broker) pass(ln *line) {
	if ln.gone {
		return
	}
	ln.gone = true
	defer close(ln.passed)
	var kept []string
	changed := false
	for _, p := range ln.parts {
		out := p.raw
		if p.verdict != nil {
			out = p.verdict()
		}
		if changed = changed || out != p.raw; out != "" {
			kept = append(kept, out)
		}
	}
	switch {
	case !changed:
		b.send(ln.from.other(), ln.raw)
	case len(kept) == 0:
	case ln.batch:
		b.send(ln.from.other(), "["+strings.Join(kept, ",")+"]\n")
	default:
		b.send(ln.from.other(), kept[0])
	}
	for _, act := range ln.afterwards {
		act()
	}
	for _, l := range ln.links {
		l.editorWaits = l.editorWaits && ln.from != editorSide
		l.actAhead(ln)
		l.reconcile()
	}
	ln.raw, ln.parts, ln.afterwards = "", nil, nil // Queued jobs still point here.
}

// tick ends the waits that have lasted too long.
func (b *broker) tick() {
	for _, l := range b.links {
		if len(l.prompts) > 0 || len(l.inFlight) > 0 {
			l.expireSets()
			l.reconcile()
		}
	}
}

// hangUp answers the agent's open requests before its input ends with the editor.
func (b *broker) hangUp() {
	for _, l := range b.links {
		l.abandonRequests()
	}
	b.mute = true
}

var errEnded = errors.New("the agent has ended")

// end answers all that is open, and queues the detachment of every session.
func (b *broker) end() {
	b.hangUp()
	for _, l := range b.links {
		for _, p := range slices.Clone(l.prompts) {
			l.refusePrompt(p, errEnded)
		}
		l.ended = true
		l.enqueue(&job{command: fsm.Detach{Reason: errEnded.Error()}, actor: b.actor(agentSide)})
	}
}
