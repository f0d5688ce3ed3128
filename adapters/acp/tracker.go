package acp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/profile"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// maxIdleCalls bounds the unanswered requests that are remembered only so that
// their replies are not mistaken for another's.
const maxIdleCalls = 10_000

// maxClosed bounds the closed sessions that are remembered, so that their late messages
// do not open them again.
const maxClosed = 256

// Tracker follows one connection between an editor and an agent, and tells what
// its messages mean for their sessions. It is not safe for concurrent use.
type Tracker struct {
	profiles []profile.Profile
	profile  profile.Profile
	version  int64
	names    [2]string // of the editor and the agent

	sessions map[string]*trackedSession
	calls    [2]map[string]*call // unanswered requests, by sender and id
	arrivals int
	// closed holds the sessions that were closed last, oldest first.
	closed []*trackedSession
	// notices counts the sets that came as notifications.
	notices int
	// creating counts the unanswered requests for a new session.
	creating int
	tools    *toolCalls
}

// trackedSession is what a connection has shown of one session.
type trackedSession struct {
	id string
	// opened is set once the session has been opened, and unseen if that was not
	// by a result of session/new, load or resume.
	opened, unseen, closed bool
	// loading counts unanswered loads, during which history is replayed.
	loading int
	// early is what the agent reported before the result that names the session.
	early fsm.Report
	// announced is the newest update of the options during a load, as JSON.
	announced string
	// cwd is the directory that a load under way names, or the session's.
	cwd string

	// parent is the session that this one was forked from, or whose subagent it is.
	parent    string
	subagent  bool
	subagents []string

	// declined is not nil from a load until the next prompt, which is when an editor
	// sends its saved picks. It has the settings for which one was declined.
	declined map[string]bool

	// prompts counts the prompts that the agent is at work on. In version 2 the
	// agent says when it is running instead, as it does of a turn begun by steering.
	prompts, turn      int
	running, cancelled bool
	trace              string

	legacyModes bool
	options     string            // the newest configOptions, as JSON
	settings    map[string]string // by option id
	values      map[string]string // by setting
	sets        []*setCall
}

// call is a request that has had no reply yet.
type call struct {
	// id is the request's, as JSON.
	id, method string
	arrival    int
	tracked    *trackedSession
	cwd        string
	// parent is the session that a fork copies.
	parent string
	set    *setCall
	// turn is the session's turn that a prompt belongs to.
	turn int
}

// fact is what one message means.
type fact struct {
	tracked  *trackedSession
	commands []fsm.Command
	trace    string
	// call is the request that the message is, or that it answers or withdraws.
	call *call
	// set is what the editor asks for with the message.
	set *setCall
	// unasked is a tool call that the message ends, and that had no request. Only a
	// proxy records it.
	unasked *fsm.RecordCall
	// closedWith holds the sessions of sub-agents that a close has ended too.
	closedWith []*trackedSession
}

// NewTracker returns a tracker that tries the given profiles before the built-in ones.
func NewTracker(profiles ...Profile) *Tracker {
	t := &Tracker{version: 1, sessions: map[string]*trackedSession{}, calls: [2]map[string]*call{{}, {}}, tools: newToolCalls()}
	for _, p := range profiles {
		t.profiles = append(t.profiles, profile.Profile(p))
	}
	t.profile = profile.For("", t.profiles)
	return t
}

func (t *Tracker) actor(from side) fsm.Actor {
	if from == agentSide {
		return fsm.Actor{Kind: fsm.ActorAgent, ID: cmp.Or(t.names[from], "agent")}
	}
	return fsm.Actor{Kind: fsm.ActorUser, ID: cmp.Or(t.names[from], "editor")}
}

func (t *Tracker) tracked(session string) *trackedSession {
	if t.sessions[session] == nil {
		t.sessions[session] = &trackedSession{id: session, values: map[string]string{}}
	}
	return t.sessions[session]
}

func (ts *trackedSession) inTurn() bool { return ts.prompts > 0 || ts.running }

// shut reports whether the session is closed, and no load is about to reopen it.
func (ts *trackedSession) shut() bool { return ts.closed && ts.loading == 0 }

func (c *call) key() string { return strconv.Itoa(c.arrival) }

// observe takes the next message.
func (t *Tracker) observe(from side, m message) fact {
	if m.IsReply() {
		c := t.forget(from.Other(), rawjson.IDKey(m.ID))
		if c == nil {
			return fact{}
		}
		f := fact{tracked: c.tracked, call: c}
		if from == agentSide {
			t.agentReplied(&f, m)
		} else if c.method == methodPermission && c.tracked != nil && !c.tracked.closed {
			f.add(readAnswer(c.key(), m))
		}
		return f
	}
	var f fact
	if m.IsRequest() {
		t.arrivals++
		f.call = &call{id: strings.Clone(m.ID.Raw), method: strings.Clone(m.Method), arrival: t.arrivals}
	}
	switch {
	case m.Method == methodCancelRequest:
		return t.withdrawn(from, m)
	case from == agentSide:
		t.agentSent(&f, m)
	default:
		t.editorSent(&f, m)
	}
	if c := f.call; c != nil {
		c.tracked = f.tracked
		if c.tracked != nil || c.creates() || len(t.calls[from]) < maxIdleCalls {
			t.calls[from][rawjson.IDKey(m.ID)] = c
		}
	}
	if f.tracked != nil {
		f.trace = cmp.Or(m.trace(), f.tracked.trace)
	}
	return f
}

func (c *call) creates() bool { return c.method == methodNew || c.method == methodFork }
func (c *call) loads() bool   { return c.method == methodLoad || c.method == methodResume }

func (f *fact) add(command fsm.Command) { f.commands = append(f.commands, command) }

// forget takes a request off the books, as its reply does.
func (t *Tracker) forget(sender side, id string) *call {
	c := t.calls[sender][id]
	delete(t.calls[sender], id)
	return c
}

// expect notes a set that the proxy sends, so that its reply is read like any other.
func (t *Tracker) expect(ts *trackedSession, id, method string, set *setCall) {
	t.calls[editorSide][id], ts.sets = &call{method: method, tracked: ts, set: set}, append(ts.sets, set)
}

// meet opens a session that the connection has not seen opened.
func (t *Tracker) meet(f *fact) {
	if ts := f.tracked; !ts.opened && !ts.shut() {
		ts.opened, ts.unseen, ts.closed = true, true, false
		f.add(fsm.Open{Agent: t.names[agentSide], Cwd: ts.cwd, Report: ts.early})
	}
}

func (t *Tracker) editorSent(f *fact, m message) {
	if f.call != nil {
		f.call.cwd = rawjson.Text(m.Params.Get("cwd"))
		if f.call.creates() {
			t.creating++
			if m.Method == methodFork {
				f.call.parent = m.session()
			}
			return
		}
	}
	if m.Method == methodInitialize {
		t.names[editorSide] = name(rawjson.First(m.Params, "clientInfo.name", "info.name"))
	}
	others := []string{methodLoad, methodResume, methodCancel, methodSetMode, methodSetModel, methodSetOption}
	if !closes(m.Method) && !prompts(m.Method) && !slices.Contains(others, m.Method) || m.session() == "" {
		return
	}
	ts := t.tracked(m.session())
	f.tracked = ts
	switch m.Method {
	case methodLoad, methodResume:
		if f.call != nil {
			ts.loading++
			ts.unseen, ts.cwd, ts.declined = false, cmp.Or(f.call.cwd, ts.cwd), map[string]bool{}
		}
	case methodCancel, methodClose, methodDelete, methodArchive:
		// An agent may wait for its requests before it answers a close.
		t.cancel(f)
	case methodPrompt, methodSteer:
		ts.trace, ts.declined = m.trace(), nil
		if ts.loading == 0 {
			t.meet(f)
		}
	default:
		t.editorSet(f, m)
	}
}

func (t *Tracker) editorSet(f *fact, m message) {
	ts := f.tracked
	if ts.shut() {
		return
	}
	t.meet(f)
	set := t.readSet(ts, m)
	if f.call != nil {
		f.call.set, set.wish, ts.sets = set, "e"+f.call.key(), append(ts.sets, set)
	} else {
		t.notices++
		set.wish = "n" + strconv.Itoa(t.notices)
	}
	f.set = set
	f.add(fsm.RelaySet{
		Setting: set.setting, Value: set.value, Level: t.profile.Level(set.value), Wish: set.wish,
		Unanswered: f.call == nil, Saved: ts.declined != nil && !ts.declined[set.setting],
	})
}

func (t *Tracker) cancel(f *fact) {
	if ts := f.tracked; ts.opened {
		ts.cancelled = ts.inTurn()
		f.add(fsm.CancelTurn{Reason: "the editor cancelled it"})
	}
}

// prompted notes that a prompt has reached the agent, and reports whether that
// starts a turn.
func (t *Tracker) prompted(ts *trackedSession, c *call) bool {
	if t.version < 2 && (ts.cancelled || ts.prompts == 0) {
		ts.nextTurn()
	}
	ts.prompts++
	if c != nil {
		c.turn = ts.turn
	}
	return t.version < 2
}

// nextTurn leaves earlier prompts behind. A cancelled one may be answered late, or never.
func (ts *trackedSession) nextTurn() {
	ts.turn, ts.prompts, ts.running, ts.cancelled = ts.turn+1, 0, ts.running && !ts.cancelled, false
}

func (t *Tracker) withdrawn(from side, m message) fact {
	c := t.calls[from][rawjson.IDKey(m.Params.Get("requestId"))]
	if c == nil || c.tracked == nil || !c.tracked.opened {
		return fact{}
	}
	f := fact{tracked: c.tracked, call: c}
	switch {
	case from == agentSide && c.method == methodPermission:
		f.add(fsm.Cancel{Key: c.key(), Reason: "the agent withdrew it"})
	case from == editorSide && c.method == methodPrompt && c.tracked.prompts == 1:
		t.cancel(&f)
	}
	return f
}

func (t *Tracker) agentReplied(f *fact, m message) {
	switch c := f.call; {
	case c.method == methodInitialize && !m.IsError():
		t.initialized(m.Result)
	case c.creates():
		t.creating--
		if session := rawjson.Text(m.Result.Get("sessionId")); session != "" {
			f.tracked = t.tracked(session)
			f.tracked.parent, f.tracked.subagent, f.tracked.declined = c.parent, false, nil
			if c.parent != "" {
				f.tracked.declined = map[string]bool{}
			}
			t.opened(f, fsm.OpenedNew, m.Result)
		}
	case f.tracked == nil:
	case c.loads():
		t.loadReplied(f, m)
	case f.tracked.closed:
	case c.method == methodPrompt:
		t.promptReplied(f, m)
	case c.method == methodSteer:
		t.steeringReplied(f, m)
	case c.set != nil:
		f.add(t.setResult(f.tracked, c.set, m))
	case closes(c.method) && !m.IsError():
		f.closedWith = t.close(f.tracked)[1:]
		f.add(fsm.Close{})
	}
}

// close clears a session and those of its sub-agents, and returns them. Of the closed
// ones only the newest are remembered.
func (t *Tracker) close(ts *trackedSession) []*trackedSession {
	closed, subagents := []*trackedSession{ts}, ts.subagents
	*ts = trackedSession{id: ts.id, closed: true, loading: ts.loading, declined: ts.declined, turn: ts.turn + 1, values: map[string]string{}}
	t.closed = append(t.closed, ts)
	for _, id := range subagents {
		if child := t.sessions[id]; child != nil && child.subagent && child.parent == ts.id {
			closed = append(closed, t.close(child)...)
		}
	}
	for ; len(t.closed) > maxClosed; t.closed = t.closed[1:] {
		if oldest := t.closed[0]; oldest.shut() && t.sessions[oldest.id] == oldest {
			delete(t.sessions, oldest.id)
		}
	}
	return closed
}

// loadReplied counts the options that were announced during the load, if its result
// has none. Other updates before the result are history.
func (t *Tracker) loadReplied(f *fact, m message) {
	ts, announced := f.tracked, f.tracked.announced
	ts.loading, ts.announced = max(0, ts.loading-1), ""
	if m.IsError() {
		return
	}
	if announced != "" && len(rawjson.Items(m.Result.Get("configOptions"))) == 0 {
		ts.early = ts.early.Then(t.readOptions(ts, gjson.Parse(announced)))
		m.Result = gjson.Parse(replaceField(m.Result.Raw, "configOptions", "null"))
	}
	ts.parent, ts.subagent = "", false
	t.opened(f, fsm.OpenedAgain, m.Result)
}

// steeringReplied starts a turn that has no prompt. Unless the agent tells of its
// end, it lasts until that of the next prompt.
func (t *Tracker) steeringReplied(f *fact, m message) {
	if ts := f.tracked; t.version < 2 && m.Result.Get("outcome").Str == "startedNewTurn" {
		if ts.cancelled {
			ts.nextTurn()
		}
		ts.running = true
		f.add(fsm.StartTurn{Observed: true})
	}
}

func (t *Tracker) initialized(result gjson.Result) {
	t.version = max(1, result.Get("protocolVersion").Int())
	t.names[agentSide] = name(rawjson.First(result, "agentInfo.name", "info.name"))
	t.profile = profile.For(t.names[agentSide], t.profiles)
}

func name(value gjson.Result) string {
	const longest = 200
	return strings.ToValidUTF8(strings.Clone(value.Str[:min(longest, len(value.Str))]), "")
}

func (t *Tracker) opened(f *fact, how fsm.Opening, result gjson.Result) {
	ts := f.tracked
	report := ts.early.Then(t.readSettings(ts, result))
	ts.remember(report)
	if !ts.unseen {
		ts.prompts, ts.running, ts.cancelled = 0, false, false
	}
	ts.opened, ts.closed, ts.early, ts.cwd = true, false, fsm.Report{}, cmp.Or(f.call.cwd, ts.cwd)
	f.add(fsm.Open{Agent: t.names[agentSide], Cwd: f.call.cwd, How: how, Report: report})
}

func (t *Tracker) promptReplied(f *fact, m message) {
	ts := f.tracked
	if t.version >= 2 {
		// The result only acknowledges, and the turn ends when the agent is idle.
		if m.IsError() {
			ts.prompts = max(0, ts.prompts-1)
		}
		return
	}
	if f.call.turn != ts.turn {
		return
	}
	ts.prompts = max(0, ts.prompts-1)
	if (ts.prompts > 0 || ts.running && m.IsError()) && !ts.cancelled {
		return // Prompts that overlap make one turn.
	}
	reason := rawjson.Text(m.Result.Get("stopReason"))
	if m.IsError() {
		reason = "error"
	}
	ts.running, ts.cancelled, f.trace = false, false, ts.trace
	f.add(fsm.EndTurn{Reason: reason, Refused: m.IsError()})
	if ts.prompts > 0 {
		f.add(fsm.StartTurn{Observed: true})
	}
}
