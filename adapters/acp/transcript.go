package acp

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// ErrMalformed means that a message of a transcript is not one of ACP.
var ErrMalformed = errors.New("not an ACP message")

// Track takes the next message of a transcript, and returns the commands that
// record what the agent confirmed, for an [fsm.Import]. Requests are keyed by
// their number of arrival.
//
// The message is {"from": "client" or "agent", "message": ...}, or a bare JSON-RPC
// message or batch, whose direction follows from its method or its id. A
// [Recording] also reads the shapes in which other tools save traffic.
func (t *Tracker) Track(data []byte) ([]turnstile.Call, error) {
	if !json.Valid(data) {
		return nil, fmt.Errorf("%w: it is not JSON", ErrMalformed)
	}
	raw, sender := string(data), ""
	if root := gjson.Parse(raw); root.Get("message").Exists() && !root.Get("jsonrpc").Exists() {
		raw, sender = root.Get("message").Raw, root.Get("from").String()
		if sender != "client" && sender != "agent" {
			return nil, errSender(sender)
		}
	}
	messages, _ := parseMessages(raw)
	for _, m := range messages {
		if err := m.check(); err != nil {
			return nil, err
		}
	}
	var calls []turnstile.Call
	for _, m := range messages {
		from := agentSide
		if sender == "client" || sender == "" && t.guessSender(m) == editorSide {
			from = editorSide
		}
		calls = append(calls, t.record(from, m)...)
	}
	return calls, nil
}

// record returns the calls that record one message.
func (t *Tracker) record(from side, m message) (calls []turnstile.Call) {
	f := t.observe(from, m)
	for _, command := range t.confirmed(from, m, f) {
		calls = append(calls, turnstile.Call{Session: f.tracked.id, Command: command, Actor: t.actor(from), Trace: f.trace})
	}
	return calls
}

func errSender(word string) error {
	return fmt.Errorf(`%w: "from" is %.40q; it must be "client" or "agent"`, ErrMalformed, word)
}

func (m message) check() error {
	switch {
	case m.Method == "" && !m.Result.Exists() && !m.Error.Exists():
		return fmt.Errorf("%w: it has no method, result or error", ErrMalformed)
	case (m.Method == methodPermission || m.Method == methodUpdate) && m.session() == "":
		return fmt.Errorf("%w: %s names no sessionId", ErrMalformed, m.Method)
	}
	return nil
}

// confirmed turns the commands of a live link into those of a record.
func (t *Tracker) confirmed(from side, m message, f fact) []fsm.Command {
	ts := f.tracked
	if ts == nil {
		return nil
	}
	var commands []fsm.Command
	for _, command := range f.commands {
		switch c := command.(type) {
		case fsm.RelaySet:
		case fsm.SetResult:
			if !isEmpty(c.Report) {
				commands = append(commands, c.Report)
			}
		case fsm.Close:
			commands = append(commands, fsm.Open{Agent: t.names[agentSide]}, c)
		case fsm.Open:
			if c.How != fsm.OpenedUnseen && ts.unseen {
				// What the agent asked before this result belongs to the session that it opens.
				c.How, ts.unseen = fsm.OpenedUnseen, false
			}
			commands = append(commands, c)
		default:
			commands = append(commands, c)
		}
	}
	switch {
	case from == agentSide || ts.closed:
	case (m.Method == methodLoad || m.Method == methodResume) && !ts.opened:
		// A load shows that the session exists, even if it is refused.
		commands = append(commands, fsm.Open{Agent: t.names[agentSide], Cwd: rawjson.Text(m.Params.Get("cwd"))})
	case m.Method == methodPrompt && t.prompted(ts, f.call):
		commands = append(commands, fsm.StartTurn{Observed: true})
	}
	return commands
}

// sender returns the only side that can have sent a message, if there is one.
func (m message) sender() (side, bool) {
	has := func(prefix string) bool { return strings.HasPrefix(m.Method, prefix) }
	switch {
	case m.Method == "" && m.Result.Get("outcome").Type == gjson.String: // That of steering.
		return agentSide, false
	case m.Method == "" && m.Result.Get("outcome").Exists():
		return editorSide, true
	case m.Method == "":
		return agentSide, introducesAgent(m) || rawjson.First(m.Result, "sessionId", "stopReason", "configOptions", "modes", "models").Exists()
	case m.Method == methodUpdate, m.Method == methodPermission, has("fs/"), has("terminal/"), has("elicitation/"):
		return agentSide, true
	}
	return editorSide, m.Method == methodInitialize || m.Method == methodSteer || has("session/")
}

func (t *Tracker) guessSender(m message) side {
	from, sure := m.sender()
	switch {
	case sure:
		return from
	case m.Method == methodCancelRequest:
		return t.newestSender(m.Params.Get("requestId"))
	case m.Method == "":
		return t.newestSender(m.ID).Other()
	}
	// An extension could be either's. Taking it for the editor's must not displace
	// a request of the editor's that is open under the same id.
	if _, taken := t.calls[editorSide][rawjson.IDKey(m.ID)]; taken {
		return agentSide
	}
	return editorSide
}

// newestSender returns who sent the newest open request with an id.
func (t *Tracker) newestSender(id gjson.Result) side {
	editors, agents := t.calls[editorSide][rawjson.IDKey(id)], t.calls[agentSide][rawjson.IDKey(id)]
	if agents != nil && (editors == nil || agents.arrival > editors.arrival) {
		return agentSide
	}
	return editorSide
}

// awaits reports whether a side has a request open under a reply's id.
func (t *Tracker) awaits(sender side, reply message) bool {
	return t.calls[sender][rawjson.IDKey(reply.ID)] != nil
}
