package codex

import (
	"errors"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

var errNotLoaded = errors.New("the thread is not loaded; resume it first")

// thread translates between one thread's messages and its session.
type thread struct {
	connection *connection
	id         string
	// session is nil until it is known how the thread came to be. What needs it is waiting.
	session    *proxy.Session
	attachment string
	waiting    []func(failure error)
	// loads counts the resumes under way, and asking says that Codex is asked about the thread.
	loads  int
	asking bool
	// subscribed says that Codex reports the thread's turns and settings.
	subscribed bool
	parent     *thread

	inForce settings
	// offered is the model whose efforts are on record.
	offered string
	habits  habits
	// relays counts the client's changes that the link is judging, before they are updates.
	relays  int
	updates []*update

	turn turn
	// prompts wait to be sent, and unanswered holds each turn/start that Codex has yet to reply to.
	prompts, unanswered []*prompt
	gate                gateState
	// warned is the last thing that the client's user was told.
	warned string
}

// thread returns a thread, which may be new to the connection.
func (c *connection) thread(id string) *thread {
	if c.threads[id] == nil {
		c.threads[id] = &thread{connection: c, id: id}
	}
	return c.threads[id]
}

// meet returns a thread, and asks Codex about one that no request has opened, such as a sub-agent's.
func (c *connection) meet(id string) *thread {
	t := c.thread(id)
	if t.session == nil && t.loads == 0 && !t.asking {
		t.asking = true
		c.call(methodReadThread, t.params(), probePatience, t.described)
	}
	return t
}

func (t *thread) params() string { return rawjson.Encode(threadParams{Thread: t.id}) }

func (t *thread) described(reply message) {
	c := t.connection
	t.asking = false
	switch unloaded := reply.IsError() || reply.Result.Get("thread.status.type").Str == "notLoaded"; {
	case t.session != nil || t.loads > 0 || c.threads[t.id] != t:
	case unloaded && t.turn.id == "":
		t.forget(errNotLoaded)
	default:
		attach := readOpening(methodReadThread, "", reply.Result)
		t.adoptedBy(c.threads[attach.Parent])
		t.inForce, t.subscribed = t.inForce.over(readReported(reply.Result.Get("thread"))), true
		attach.Report = t.inForce.opening()
		t.attach(attach)
		t.runWaiting(nil)
	}
}

// attach goes on with the attachment of a thread that is loaded already, whose requests stay open.
func (t *thread) attach(attach fsm.Attach) {
	c := t.connection
	fresh := t.session == nil
	if fresh {
		t.session, t.attachment = c.conn.Open(t.id, t), c.conn.NewID()
	}
	attach.ID, t.offered = t.attachment, ""
	attach.Report.Catalogs = append(attach.Report.Catalogs, t.newOffer()...)
	t.session.Attach(attach)
	if fresh && t.turn.id != "" {
		t.observeTurn()
	}
}

// whenAttached does something once the thread has a session, or is known to get none.
func (t *thread) whenAttached(then func(failure error)) {
	t.waiting = append(t.waiting, then)
	if t.session != nil {
		t.runWaiting(nil)
	}
}

func (t *thread) runWaiting(failure error) {
	for len(t.waiting) > 0 {
		next := t.waiting[0]
		t.waiting = t.waiting[1:]
		next(failure)
	}
}

func (t *thread) beginLoad() {
	t.loads++
	if t.session != nil {
		t.session.Pause(true)
	}
}

// endLoad takes why the load has failed, if it turns out to have.
func (t *thread) endLoad(failure error) {
	t.loads--
	switch {
	case t.session != nil:
		t.session.Pause(t.loads > 0)
	case t.loads > 0:
	case t.turn.id != "":
		t.connection.meet(t.id)
	default:
		t.forget(failure)
	}
}

// forget ends a thread that Codex no longer has.
func (t *thread) forget(cause error) {
	c := t.connection
	if c.threads[t.id] == t {
		delete(c.threads, t.id)
	}
	t.runWaiting(cause)
	t.dropPrompts(cause)
	if t.session != nil {
		t.session.End()
	}
	if c.latest == t {
		c.latest = nil
	}
}

func (t *thread) notified(m message) {
	switch m.Method {
	case methodUpdated:
		t.reported(readReported(m.Params.Get("threadSettings")))
	case methodTurnCompleted:
		t.turnEnded(readEnd(m.Params))
	case methodItemStarted:
		t.connection.calls.started(t.id, m.Params.Get("item"))
		if m.Params.Get("item.type").Str == "userMessage" {
			t.expectGate(m.Params.Get("turnId").Str)
		}
	case methodItemCompleted:
		if record, unasked := t.connection.calls.completed(t.id, m.Params.Get("item")); unasked && t.session != nil {
			t.session.Note(record)
		}
	case methodStatus:
		if !t.subscribed && t.turn.running && m.Params.Get("status.type").Str != "active" {
			t.turnEnded(fsm.EndTurn{})
		}
	case methodArchived, methodDeleted:
		t.record(fsm.Close{})
		t.forget(errNotLoaded)
	case methodClosed:
		if t.loads == 0 {
			t.forget(errNotLoaded)
		}
	}
}

// record takes a fact of Codex's. The attachment of a thread without a session will cover it.
func (t *thread) record(command fsm.Command) {
	if t.session != nil {
		t.session.Record(agentSide, command)
	}
}

// unsubscribed keeps the session, since Codex keeps the thread and its turn for a while.
func (t *thread) unsubscribed(reply message) string {
	t.subscribed = t.subscribed && reply.IsError()
	return reply.Raw
}

func (t *thread) reported(now settings) {
	t.inForce = now.over(t.inForce)
	if t.session != nil {
		t.session.Record(agentSide, t.report())
		t.moveUpdates()
		for _, other := range t.connection.threads {
			other.followAncestors()
		}
	}
}

func (t *thread) report() fsm.Report {
	report := t.inForce.report()
	report.Catalogs = t.newOffer()
	return report
}

func (t *thread) newOffer() []fsm.Catalog {
	if len(t.connection.models) == 0 || t.offered == t.inForce.model {
		return nil
	}
	t.offered = t.inForce.model
	return t.connection.models.catalogs(t.offered)
}

func (t *thread) offerModels() {
	if t.session != nil {
		t.record(fsm.Report{Catalogs: t.newOffer()})
	}
}

// warn tells the client's user something, unless that was the last thing told.
func (t *thread) warn(words string) {
	if t.warned != words && !t.connection.hidden[methodWarning] {
		t.warned = words
		t.connection.conn.Send(clientSide, notificationLine(methodWarning, rawjson.Encode(threadParams{Thread: t.id, Message: "Turnstile: " + words})))
	}
}
