package acp

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

const remedyBoth = "import a recording of both directions"

// gaps gives a tracker the editor's requests that a file lacks. The shape of a
// result tells its method, and what the agent said before it tells its session.
type gaps struct {
	tracker *Tracker
	// supplied is set once a request was missing, and requested once one was there.
	supplied, requested bool
	initialized         bool
	// answered has recent ids of the editor's, since a repeated result lacks no request.
	answered map[string]bool

	// sessions are those that the agent has named since it started.
	sessions map[string]presence
	// working has the sessions in which the agent is at work, with their open requests.
	working map[string]int
	// held is a result that waits for the next message to name its session.
	held     message
	heldLine int

	doubts doubts
}

// presence is how a session came to be known.
type presence int

const (
	sessionNamed presence = iota + 1
	sessionReplayed
	sessionOpened
)

func newGaps(tracker *Tracker) *gaps {
	return &gaps{
		tracker: tracker, answered: map[string]bool{},
		sessions: map[string]presence{}, working: map[string]int{}, doubts: newDoubts(),
	}
}

// record returns the calls of a message, after those of the request that it implies.
func (g *gaps) record(from side, m message, line int) (calls []turnstile.Call, err error) {
	switch id := rawjson.IDKey(m.ID); {
	case from == editorSide && m.IsRequest():
		g.requested = true
	case from == editorSide || !m.IsReply():
	case g.tracker.awaits(editorSide, m):
		if len(g.answered) >= maxIdleCalls {
			clear(g.answered)
		}
		g.answered[id] = true
	case !g.answered[id]:
		calls, err = g.supply(m, line)
		if err != nil {
			return nil, err
		}
	}
	if session := m.session(); session != "" {
		calls = append(calls, g.release(session)...)
		g.notice(session, m)
	}
	return append(calls, g.pass(from, m)...), nil
}

// supply sends the tracker the request that a result answers.
func (g *gaps) supply(m message, line int) ([]turnstile.Call, error) {
	has := func(field string) bool { return m.Result.Get(field).Type != gjson.Null }
	switch session := rawjson.Text(m.Result.Get("sessionId")); {
	case m.IsError():
		if !g.requested && g.tracker.version < 2 {
			g.doubts.failed(g.asking(), line)
		}
		return nil, nil
	case introducesAgent(m):
		return g.request(m, methodInitialize, ""), nil
	case has("stopReason"):
		return g.supplyPrompt(m)
	case session != "":
		return g.supplyOpening(m, session), nil
	case has("modes"), has("models"), has("configOptions"):
		return g.supplySettings(m, line)
	case !isAcknowledgement(m.Result):
		return nil, nil
	}
	if replayed := g.known(sessionReplayed); len(replayed) == 1 {
		return g.request(m, methodLoad, replayed[0]), nil
	}
	// In version 2 this acknowledges a prompt, and a set lists its options.
	if !g.requested && g.tracker.version < 2 {
		g.doubts.confirmed(g.known(sessionNamed, sessionReplayed, sessionOpened), line)
	}
	return nil, nil
}

func introducesAgent(m message) bool {
	return rawjson.First(m.Result, "protocolVersion", "agentInfo", "agentCapabilities").Exists()
}

// isAcknowledgement reports whether a result is empty, or repeats what was set. ACP
// gives such a repetition no meaning, so it is not taken for the state.
func isAcknowledgement(result gjson.Result) bool {
	fields := result.Map()
	delete(fields, "_meta")
	return len(fields) == 0 || rawjson.First(result, "modeId", "currentModeId", "modelId", "currentModelId").Exists()
}

// supplyOpening takes a result that names its session for a load's, since some
// agents name it there too. For a session that is new, both come to the same.
func (g *gaps) supplyOpening(m message, session string) []turnstile.Call {
	if g.sessions[session] == sessionNamed {
		return g.request(m, methodNew, "") // A load would abandon what was asked early.
	}
	return g.request(m, methodLoad, session)
}

func (g *gaps) supplyPrompt(m message) ([]turnstile.Call, error) {
	candidates := slices.Sorted(maps.Keys(g.working))
	if len(candidates) == 0 && len(g.sessions) == 1 {
		candidates = slices.Collect(maps.Keys(g.sessions))
	}
	// A turn whose prompt is in the file ends with that prompt's result.
	candidates = slices.DeleteFunc(candidates, func(session string) bool { return g.tracker.tracked(session).inTurn() })
	switch {
	case g.tracker.version >= 2 || len(candidates) == 0:
		return nil, nil
	case len(candidates) == 1:
		return g.request(m, methodPrompt, candidates[0]), nil
	}
	// Without an open request, each session is idle whichever turn has ended.
	for _, session := range candidates {
		if g.working[session] > 0 {
			return nil, errUnattributed(candidates)
		}
	}
	for _, session := range candidates {
		delete(g.working, session)
	}
	return nil, nil
}

// supplySettings serves the result of a load, a resume or a set of an option.
func (g *gaps) supplySettings(m message, line int) ([]turnstile.Call, error) {
	method, candidates := methodLoad, g.known(sessionReplayed)
	switch {
	case len(candidates) > 0:
	case opensSession(m):
		candidates = g.known(sessionNamed)
	default:
		method, candidates = methodSetOption, g.known(sessionNamed, sessionOpened)
	}
	if len(candidates) == 0 && opensSession(m) {
		candidates = slices.Sorted(maps.Keys(g.working)) // An open session is being replayed.
	}
	switch {
	case len(candidates) == 1:
		return g.request(m, method, candidates[0]), nil
	case len(candidates) > 1 || g.heldLine > 0:
		return nil, errUnattributed(candidates)
	}
	g.held, g.heldLine, g.supplied = m, line, true
	return nil, nil
}

// opensSession reports whether a result has what that of a set never has.
func opensSession(m message) bool { return rawjson.First(m.Result, "modes", "models").Exists() }

// release gives the held result to a session that appears without having been opened.
func (g *gaps) release(session string) []turnstile.Call {
	if g.heldLine == 0 || g.sessions[session] != 0 {
		return nil
	}
	m, method := g.held, methodSetOption
	g.held, g.heldLine = message{}, 0
	if g.initialized || opensSession(m) {
		method = methodLoad
	}
	calls := g.request(m, method, session)
	return append(calls, g.pass(agentSide, m)...)
}

func errUnattributed(candidates []string) error {
	const cause = "the request for this result is missing, so the file does not tell which session it is for"
	if len(candidates) == 0 {
		return fmt.Errorf("%s; %s", cause, remedyBoth)
	}
	return fmt.Errorf("%s, such as %.80q or %.80q; %s", cause, candidates[0], candidates[1], remedyBoth)
}

func (g *gaps) request(reply message, method, session string) []turnstile.Call {
	g.supplied = true
	request := envelope{ID: json.RawMessage(reply.ID.Raw), Method: method, Params: rawJSON(sessionParams{Session: session})}
	return g.tracker.record(editorSide, parseMessage(request.line()))
}

// notice keeps what a message shows of the session that it names.
func (g *gaps) notice(session string, m message) {
	kind := m.Params.Get("update.sessionUpdate").Str
	switch known := g.sessions[session]; {
	case known == sessionOpened:
	case kind == "user_message_chunk":
		g.sessions[session] = sessionReplayed
	case known == 0 || m.Method == methodPermission:
		g.sessions[session] = sessionNamed // History holds no requests.
	}
	_, working := g.working[session]
	if !working && (strings.HasSuffix(kind, "_chunk") || strings.HasPrefix(kind, updateToolCall) || kind == "plan") {
		g.working[session] = 0
	}
}

// pass gives a message to the tracker, and follows what comes of it.
func (g *gaps) pass(from side, m message) []turnstile.Call {
	if from == agentSide && introducesAgent(m) {
		g.initialized = true
		clear(g.sessions)
		clear(g.working)
	}
	calls := g.tracker.record(from, m)
	for _, call := range calls {
		switch call.Command.(type) {
		case fsm.Open:
			if m.IsReply() {
				g.sessions[call.Session] = sessionOpened
				delete(g.working, call.Session)
			}
		case fsm.Ask:
			g.working[call.Session]++
		case fsm.Answer, fsm.Cancel:
			if g.working[call.Session] > 0 {
				g.working[call.Session]--
			}
		case fsm.EndTurn:
			delete(g.working, call.Session)
		case fsm.Close:
			delete(g.sessions, call.Session)
		}
	}
	g.doubts.follow(m, calls)
	return calls
}

func (g *gaps) known(ways ...presence) (sessions []string) {
	for session, way := range g.sessions {
		if slices.Contains(ways, way) {
			sessions = append(sessions, session)
		}
	}
	slices.Sort(sessions)
	return sessions
}

// asking returns the sessions that have a request open.
func (g *gaps) asking() (sessions []string) {
	for session, requests := range g.working {
		if requests > 0 {
			sessions = append(sessions, session)
		}
	}
	return sessions
}

// doubt returns a result whose meaning the whole file has left open.
func (g *gaps) doubt() (line int, err error) {
	if g.heldLine > 0 {
		return g.heldLine, errUnattributed(nil)
	}
	return g.doubts.first()
}
