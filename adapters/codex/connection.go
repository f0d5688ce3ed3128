package codex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/stdio"
)

const (
	// probePatience is for Codex to answer what the proxy asks for its own use.
	probePatience = 10 * time.Second
	// maxBacklog bounds the client's lines that wait behind one that is being judged.
	maxBacklog = 1024
)

var errBacklog = errors.New("too many messages wait for Codex; try again")

// connection routes the lines of one client and one app-server. It runs under the lock of conn.
type connection struct {
	conn  *proxy.Conn
	terms proxy.Terms
	// running holds the goroutines that judge an act.
	running sync.WaitGroup

	threads map[string]*thread
	// latest is the thread that the client has last opened or prompted.
	latest *thread
	calls  calls
	models models
	// hidden has the notifications that the client does not want.
	hidden map[string]bool

	socket *gateSocket
	hooks  hooks
	// ungated says why no thread has the gate.
	ungated string
	// surveyed is set once Codex has been asked how it was launched.
	surveyed bool

	// awaited holds who reads the reply to a request to Codex, by its id. What it returns
	// goes to the client.
	awaited map[string]func(reply message) string
	// dialogs holds what the client may answer through the proxy, and questions the ids of
	// Codex's requests that it answers directly.
	dialogs   map[string]dialog
	questions map[string]bool
	// approvals holds Codex's requests for permission until it calls them resolved.
	approvals map[string]*request

	// stalls counts what the client's requests wait for, in backlog, so that they stay in order.
	stalls  int
	backlog []message
}

// dialog takes the client's reply to a request that it was shown.
type dialog interface {
	answered(reply message)
}

func newConnection(terms proxy.Terms) *connection {
	return &connection{
		terms: terms, threads: map[string]*thread{}, calls: newCalls(), hidden: map[string]bool{},
		awaited: map[string]func(message) string{}, dialogs: map[string]dialog{},
		questions: map[string]bool{}, approvals: map[string]*request{},
	}
}

func (c *connection) close() {
	if c.socket != nil {
		c.socket.close()
	}
	c.running.Wait()
}

// Chatter picks out the pieces of text that make up most of the traffic.
func (c *connection) Chatter(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte(`{"method":"`))
	method, _, _ := bytes.Cut(rest, []byte(`"`))
	return ok && (bytes.HasSuffix(method, []byte("/delta")) || bytes.HasSuffix(method, []byte("Delta")))
}

// Drained implements [proxy.Protocol].
func (c *connection) Drained() bool { return c.stalls == 0 }

// Stopped implements [proxy.Protocol]. It ends, in Codex's place, the dialogs, prompts and
// turns that the client has open.
func (c *connection) Stopped(cause error) {
	for _, m := range c.backlog {
		c.refuse(m, cause)
	}
	for _, r := range c.approvals {
		if r.shown && !c.hidden[methodResolved] {
			params := rawjson.With(r.thread.params(), "requestId", r.message.ID.Raw)
			c.conn.Send(clientSide, notificationLine(methodResolved, params))
		}
	}
	for _, t := range c.threads {
		for _, p := range t.unanswered {
			c.refuse(p.request, cause)
		}
		t.dropPrompts(cause)
		if id := cmp.Or(t.turn.id, t.turn.accepted); id != "" {
			c.conn.Send(clientSide, failedTurnLine(t.id, id, cause))
		}
	}
}

// Line implements [proxy.Protocol].
func (c *connection) Line(from stdio.Side, line string) string {
	m := parseMessage(line)
	switch {
	case from == agentSide:
		return c.fromAgent(m)
	case m.IsReply():
		return c.clientReplied(m)
	case c.stalls == 0:
		return c.fromClient(m)
	case len(c.backlog) < maxBacklog:
		c.backlog = append(c.backlog, m)
	default:
		c.refuse(m, errBacklog)
	}
	return ""
}

// fromClient returns what goes to Codex at once for a request or a notification.
func (c *connection) fromClient(m message) string {
	if !m.IsRequest() {
		return m.Raw // Codex acts on no notification.
	}
	if acts := readActs(m); len(acts) > 0 {
		return c.acted(m, acts)
	}
	switch {
	case m.Method == methodInitialize:
		return c.initialize(m)
	case m.opens():
		return c.open(m)
	case m.thread() == "":
	case m.Method == methodUpdate:
		return c.updateRequested(m)
	case prompts(m):
		return c.prompted(m)
	case m.Method == methodServerTool:
		return c.serverToolCalled(m)
	case c.threads[m.thread()] == nil:
	case m.Method == methodInterrupt:
		return c.threads[m.thread()].interruptRequested(m)
	case m.Method == methodUpdateTurn:
		return c.threads[m.thread()].turnUpdateRequested(m)
	case m.Method == methodUnsubscribe:
		c.await(m, c.threads[m.thread()].unsubscribed)
	}
	return m.Raw
}

// clientReplied passes only the replies to what the client was asked directly. Any other
// could be an answer to an approval that is on no record.
func (c *connection) clientReplied(m message) string {
	if shown := c.dialogs[m.key()]; shown != nil {
		delete(c.dialogs, m.key())
		shown.answered(m)
		return ""
	}
	if !c.questions[m.key()] {
		return ""
	}
	delete(c.questions, m.key())
	return m.Raw
}

// fromAgent returns what goes to the client.
func (c *connection) fromAgent(m message) string {
	switch {
	case m.IsReply():
		return c.agentReplied(m)
	case m.IsRequest():
		return c.asked(m)
	case c.notified(m) && !c.hidden[m.Method]:
		return m.Raw
	}
	return ""
}

func (c *connection) agentReplied(m message) string {
	if read := c.awaited[m.key()]; read != nil {
		delete(c.awaited, m.key())
		return read(m)
	}
	if c.conn.Owns(m.ID.Str) {
		return ""
	}
	return m.Raw
}

// notified records a notification, and reports whether the client should have it.
func (c *connection) notified(m message) bool {
	switch t := c.threads[m.thread()]; {
	case m.Method == methodResolved:
		return c.resolved(rawjson.IDKey(m.Params.Get("requestId")))
	case m.Method == methodHookStarted || m.Method == methodHookCompleted:
		return !isGateRun(m.Params)
	case m.Method == methodTurnStarted && m.thread() != "":
		c.meet(m.thread()).turnStarted(rawjson.Text(m.Params.Get("turn.id")))
	case t != nil:
		t.notified(m)
	}
	return true
}

// await has the reply to a request of the client's read on its way back.
func (c *connection) await(m message, read func(reply message) string) {
	c.awaited[m.key()] = read
}

// call sends a request of the proxy's own. If Codex takes longer than patience, read gets an error.
func (c *connection) call(method, params string, patience time.Duration, read func(reply message)) {
	id := rawjson.Encode(c.conn.NewID())
	late := parseMessage(errorLine(id, fmt.Errorf("there was no answer to %s within %s", method, patience)))
	timer := time.AfterFunc(patience, func() { c.conn.Do(func() { c.agentReplied(late) }) })
	c.awaited[late.key()] = func(reply message) string {
		timer.Stop()
		read(reply)
		return ""
	}
	c.conn.Send(agentSide, requestLine(id, method, params))
}

// refuse answers a request of the client's in Codex's place.
func (c *connection) refuse(m message, cause error) {
	if m.IsRequest() {
		c.conn.Send(clientSide, errorLine(m.ID.Raw, cause))
	}
}

// unstall ends one wait of the client's requests.
func (c *connection) unstall() {
	c.stalls--
	for c.stalls == 0 && len(c.backlog) > 0 {
		next := c.backlog[0]
		c.backlog = c.backlog[1:]
		c.conn.Send(agentSide, c.fromClient(next))
	}
}

// TooLong answers whoever waits on a dropped line, if its start shows an id.
func (c *connection) TooLong(from stdio.Side, start string) {
	id := gjson.Get(start, "id")
	switch {
	case id.Type != gjson.Number && id.Type != gjson.String || !json.Valid([]byte(id.Raw)):
	case gjson.Get(start, "method").Exists() || gjson.Get(start, "params").Exists():
		c.conn.Send(from, errorLine(id.Raw, proxy.ErrTooLong))
	default:
		c.conn.Send(from.Other(), c.Line(from, errorLine(id.Raw, proxy.ErrTooLong)))
	}
}
