package acp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// dialogs holds the requests that the editor is showing, by the id that it has.
type dialogs map[string]*request

// request is a permission request that the agent has had no reply to. It is also its
// own gate: it reaches the editor once it is known to wait for a person.
type request struct {
	session *session
	call    *call
	ask     fsm.Ask
	trace   string
	// rpcID is the agent's id, as JSON, and idKey its key in the tracker.
	rpcID, idKey string
	// dialog is the id that the editor has, while it is showing the request.
	dialog string
	// withheld is the request's message, if its line has passed without it.
	withheld string
	answer   *turnstile.Fact
	// waiting says that it waits for the editor's user, and forOthers that it waits for others.
	waiting, forOthers, replied bool
}

// asked takes the agent's request.
func (b *broker) asked(ln *line, s *session, m message, f fact) gate {
	if len(f.commands) == 0 {
		b.logger.Warn("a permission request was cancelled, since it names no open session", "session", m.session())
		b.tracker.forget(agentSide, rawjson.IDKey(m.ID))
		b.courier.send(agentSide, outcomeLine(m.ID.Raw, ""))
		return dropped{}
	}
	s.recordLast(ln, f)
	r := &request{
		session: s, call: f.call, ask: f.commands[len(f.commands)-1].(fsm.Ask), trace: f.trace,
		rpcID: strings.Clone(m.ID.Raw), idKey: rawjson.IDKey(m.ID),
	}
	s.requests = append(s.requests, r)
	return r
}

// request returns an open request, or nil.
func (s *session) request(key string) *request {
	if i := slices.IndexFunc(s.requests, func(r *request) bool { return r.ask.Key == key }); i >= 0 {
		return s.requests[i]
	}
	return nil
}

func (r *request) open() bool {
	return r.waiting || r.forOthers || r.replied || r.session.mute || r.session.link.Late()
}

func (r *request) out(raw string) string {
	if r.waiting && !r.replied {
		return r.show(raw)
	}
	r.withheld = raw
	return ""
}

// announce puts the request to the editor, or if its user could not settle it alone, says
// what it waits for.
func (r *request) announce() {
	s := r.session
	if pending, forOthers := proxy.ForOthers(s.link.State(), r.ask.Key, s.actor(editorSide)); forOthers {
		r.forOthers = true
		s.courier.send(editorSide, noticeLine(s.tracked.id, s.courier.newID(), s.tracker.version, waitNotice(pending)))
		return
	}
	if s.remoteOnly {
		r.forOthers = true
		return
	}
	r.waiting = true
	if r.withheld != "" {
		r.session.courier.send(editorSide, asLine(r.show(r.withheld)))
	}
}

// waitNotice leaves out the agent's own words, since editors read chat as Markdown.
func waitNotice(r fsm.Request) string {
	return fmt.Sprintf("\n\nTurnstile: request %s waits for `%s`.\n\n", r.ID, strings.ReplaceAll(r.WaitsFor(), "`", "'"))
}

// show returns the request's message as the editor gets it.
func (r *request) show(raw string) string {
	r.dialog, r.withheld = r.session.courier.newID(), ""
	r.session.dialogs[r.dialog] = r
	return replaceField(raw, "id", rawjson.Encode(r.dialog))
}

func (r *request) closeDialog() {
	delete(r.session.dialogs, r.dialog)
	r.dialog = ""
}

// answered takes the editor's reply.
func (r *request) answered(m message) gate {
	r.closeDialog()
	r.answer = new(r.session.link.Record(readAnswer(r.ask.Key, m), r.session.as(editorSide), turnstile.Trace(r.trace)))
	return answer{r}
}

// answer is the gate of the editor's reply. It waits for the agent's, so that later
// lines do not overtake an allow while the log is well.
type answer struct {
	to *request
}

func (a answer) open() bool {
	return a.to.replied || a.to.session.link.Late() || proxy.IsDone(*a.to.answer) && proxy.Verdict(*a.to.answer) != nil
}

func (answer) out(string) string { return "" }

// reply gives the agent its one reply: an option, or else "cancelled".
func (r *request) reply(resolution fsm.Resolution) {
	s := r.session
	r.replied = true
	s.requests = slices.DeleteFunc(s.requests, func(other *request) bool { return other == r })
	if r.dialog != "" {
		s.courier.sendInTurn(editorSide, s, withdrawalLine(r.dialog))
		r.closeDialog()
	}
	if s.tracker.calls[agentSide][r.idKey] == r.call {
		s.tracker.forget(agentSide, r.idKey)
	}
	text := outcomeLine(r.rpcID, resolution.Option)
	if !resolution.Allowed() {
		s.courier.sendInTurn(agentSide, s, text)
		return
	}
	s.allowed = s.allowed.WithRequest(r.ask, s.link.State())
	s.courier.send(agentSide, text) // It was released before whatever the editor has said since.
}
