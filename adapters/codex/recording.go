package codex

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/stdio"
)

// ErrMalformed means that a message of a recording is not one of this protocol.
var ErrMalformed = errors.New("not a message of Codex's app-server")

var clientActor = fsm.Actor{Kind: fsm.ActorUser, ID: "client"}

// Recording reads saved traffic, for an [fsm.Import]: both sides' messages or only the
// agent's, bare or as {"from", "message"}. It is not safe for concurrent use.
type Recording struct {
	threads map[string]*recordedThread
	calls   calls
	// requests holds the client's requests without a reply, and approvals Codex's, by id.
	requests  map[string]message
	approvals map[string]recordedApproval
	// asked counts the approvals, since their ids start again with each process.
	asked int
	// read holds the calls of the message that is being read.
	read []turnstile.Call
}

type recordedThread struct {
	inForce settings
}

type recordedApproval struct {
	approval
	thread string
}

// NewRecording returns a recording that has read nothing.
func NewRecording() *Recording {
	return &Recording{
		threads: map[string]*recordedThread{}, calls: newCalls(),
		requests: map[string]message{}, approvals: map[string]recordedApproval{},
	}
}

// Read takes the next object of a recording. It returns the message in it, and the calls
// that record what Codex confirmed.
func (r *Recording) Read(object []byte) (unwrapped []byte, calls []turnstile.Call, err error) {
	m, from := parseMessage(string(object)), ""
	if root := gjson.Parse(m.Raw); m.Method == "" && root.Get("message").IsObject() {
		m, from = parseMessage(root.Get("message").Raw), root.Get("from").Str
		if from != "client" && from != "agent" {
			return nil, nil, fmt.Errorf(`%w: "from" is %.40q; it must be "client" or "agent"`, ErrMalformed, from)
		}
	}
	if !gjson.Valid(m.Raw) || m.Method == "" && !m.Result.Exists() && !m.Error.Exists() {
		return nil, nil, fmt.Errorf("%w: it has no method, result or error", ErrMalformed)
	}
	r.read = nil
	if from == "client" || from == "" && r.sender(m) == clientSide {
		r.fromClient(m)
	} else {
		err = r.fromAgent(m)
	}
	return []byte(m.Raw), r.read, err
}

// sender tells the side from the message, since both count their ids from 0.
func (r *Recording) sender(m message) stdio.Side {
	_, clientAsked := r.requests[m.key()]
	_, agentAsked := r.approvals[m.key()]
	switch {
	case m.IsReply() && (rawjson.First(m.Result, "decision", "answers", "action", "permissions").Exists() || m.IsError() && agentAsked && !clientAsked):
		return clientSide
	case m.IsRequest() && !strings.HasPrefix(m.Method, "item/") && m.Method != methodElicitation:
		return clientSide
	}
	return agentSide
}

func (r *Recording) add(thread string, actor fsm.Actor, command fsm.Command) {
	r.read = append(r.read, turnstile.Call{Session: thread, Command: command, Actor: actor})
}

// meet opens a thread that the recording has not shown opened.
func (r *Recording) meet(id string) *recordedThread {
	if r.threads[id] == nil {
		r.threads[id] = &recordedThread{}
		r.add(id, agentActor, fsm.Open{Agent: agentName, Report: settings{}.opening()})
	}
	return r.threads[id]
}

func (r *Recording) fromClient(m message) {
	switch a, asked := r.approvals[m.key()]; {
	case m.IsReply() && asked:
		delete(r.approvals, m.key())
		r.add(a.thread, clientActor, a.readAnswer(m))
	case m.Method == methodInitialize:
		clear(r.threads)
		clear(r.requests)
		clear(r.approvals)
	case m.Method == methodInterrupt && r.threads[m.thread()] != nil:
		r.add(m.thread(), clientActor, fsm.CancelTurn{})
	}
	if m.IsRequest() {
		r.requests[m.key()] = m
	}
}

func (r *Recording) fromAgent(m message) error {
	a, isApproval := readApproval(m, r.calls)
	switch open, repeated := r.approvals[m.key()]; {
	case m.IsReply():
		request := r.requests[m.key()]
		delete(r.requests, m.key())
		r.replied(request, m.Result)
	case isApproval && m.thread() == "":
		return fmt.Errorf("%w: %s names no threadId", ErrMalformed, m.Method)
	case isApproval && repeated && open.thread == m.thread() && open.ask.ToolCall == a.ask.ToolCall:
	case isApproval:
		r.meet(m.thread())
		r.asked++
		a.ask.Key = strconv.Itoa(r.asked)
		r.approvals[m.key()] = recordedApproval{a, m.thread()}
		r.add(m.thread(), agentActor, a.ask)
	case m.thread() != "":
		r.notified(m)
	}
	return nil
}

func (r *Recording) replied(request message, result gjson.Result) {
	id := rawjson.Text(result.Get("thread.id"))
	switch asked := readRequested(request.Params); {
	case id != "" && result.Get("approvalPolicy").Exists():
		r.opened(id, request, result)
	case request.Method == methodTurn && result.Exists() && asked != settings{} && request.thread() != "":
		// Only a client of the experimental API is told what a turn has changed.
		r.report(request.thread(), asked)
	}
}

func (r *Recording) opened(id string, request message, result gjson.Result) {
	attach := readOpening(cmp.Or(request.Method, methodResume), request.thread(), result)
	if r.threads[id] != nil {
		attach.How = fsm.OpenedUnseen // It is loaded already, and its requests stay open.
	} else {
		r.threads[id] = &recordedThread{}
	}
	t := r.threads[id]
	t.inForce = readReported(result).over(t.inForce)
	r.add(id, agentActor, fsm.Open{Agent: agentName, Cwd: attach.Cwd, How: attach.How, Report: t.inForce.opening()})
}

func (r *Recording) report(id string, now settings) {
	t := r.meet(id)
	t.inForce = now.over(t.inForce)
	r.add(id, agentActor, t.inForce.report())
}

func (r *Recording) notified(m message) {
	switch id := m.thread(); m.Method {
	case methodUpdated:
		r.report(id, readReported(m.Params.Get("threadSettings")))
	case methodTurnStarted:
		r.meet(id)
		r.add(id, agentActor, fsm.StartTurn{Observed: true})
	case methodTurnCompleted:
		r.meet(id)
		r.add(id, agentActor, readEnd(m.Params))
	case methodItemStarted:
		r.calls.started(id, m.Params.Get("item"))
	case methodItemCompleted:
		r.calls.completed(id, m.Params.Get("item"))
	case methodResolved:
		key := rawjson.IDKey(m.Params.Get("requestId"))
		if a, open := r.approvals[key]; open {
			delete(r.approvals, key)
			r.add(a.thread, agentActor, fsm.Cancel{Key: a.ask.Key, Reason: "the agent called it resolved, and the recording has no answer"})
		}
	case methodArchived, methodDeleted:
		r.meet(id)
		r.add(id, agentActor, fsm.Close{})
		delete(r.threads, id)
	case methodClosed:
		delete(r.threads, id)
	}
}
