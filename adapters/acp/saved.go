package acp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
)

// Recording reads one file of saved traffic, whichever tool saved it. A message is
// a line itself, or lies under one key of the line, as JSON or as a string of JSON.
// The file may hold only what the agent wrote. It is not safe for concurrent use.
type Recording struct {
	tracker    *Tracker
	directions directions
	gaps       *gaps
	agents     []string

	lines, messages int
	// foreign is set once the file has shown a header or a wrapping of another tool's.
	// Only then can a later line be a recorder's note, rather than damage.
	foreign bool
	// holder is the key under which the newest message lay.
	holder string
	// named has the sides that a "from" has named, and spoke those that sent anything.
	named, spoke [2]bool
	understood   bool
	// firstReaction is the line at which the editor first acted on the agent's word.
	firstReaction int
}

// RecordedMessage is one message of a [Recording].
type RecordedMessage struct {
	// JSON is the message without its wrapping.
	JSON []byte
	// Calls record what the agent confirmed, as those of [Tracker.Track] do.
	Calls []turnstile.Call
}

// NewRecording returns a recording that tries the given profiles before the built-in ones.
func NewRecording(profiles ...Profile) *Recording {
	tracker := NewTracker(profiles...)
	return &Recording{tracker: tracker, directions: directions{}, gaps: newGaps(tracker)}
}

// Read takes the next JSON value of the file, and the line that it starts on. A
// header or a line of stderr has no messages. With an error come the messages
// before the bad one.
func (r *Recording) Read(data []byte, line int) ([]RecordedMessage, error) {
	if !json.Valid(data) {
		return nil, fmt.Errorf("%w: it is not JSON", ErrMalformed)
	}
	r.lines++
	found, err := r.messagesOf(gjson.ParseBytes(data))
	if err != nil {
		return nil, err
	}
	var read []RecordedMessage
	for _, saved := range found {
		calls, err := r.take(saved, line)
		if err != nil {
			return read, err
		}
		read = append(read, RecordedMessage{JSON: []byte(saved.raw), Calls: calls})
	}
	return read, nil
}

// End says why the state that was read may not be the true one, and from which line
// on. The line is 0 if nothing in the file was ACP.
func (r *Recording) End() (line int, err error) {
	switch {
	case !r.understood:
		return 0, errors.New("no message has a method or a result of ACP")
	case !r.spoke[agentSide] && r.firstReaction > 0:
		return r.firstReaction, errors.New("the file holds only the editor's messages, and the state is in the agent's; " + remedyBoth)
	}
	return r.gaps.doubt()
}

// Agents returns the names that profiles were looked up by. An agent that gave none
// has the empty name.
func (r *Recording) Agents() []string { return slices.Clone(r.agents) }

func (r *Recording) messagesOf(value gjson.Result) ([]wrapped, error) {
	from, body := value.Get("from"), value.Get("message")
	_, plain := plainSender(from.Str)
	switch {
	case hasVersion(value):
	case plain && body.Type == gjson.JSON:
		// Whatever a transcript of Turnstile's own form has here must be a message.
		var found []wrapped
		messages, _ := parseMessages(body.Raw)
		for _, m := range messages {
			found = append(found, wrapped{m.Raw, []label{{"from", from.Str}}})
		}
		return found, nil
	case !plain && body.Type == gjson.JSON && from.Str != "stderr" && r.named == [2]bool{true, true}:
		return nil, errSender(from.String())
	}
	found, err := unwrap(value, nil, 0)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, r.checkNote(value)
	}
	r.foreign = r.foreign || found[0].raw != value.Raw
	for _, l := range found[0].labels {
		if l.field == holderField {
			r.holder = strings.Clone(l.word)
		}
	}
	return found, nil
}

func plainSender(word string) (side, bool) {
	if word == "agent" {
		return agentSide, true
	}
	return editorSide, word == "client"
}

// checkNote passes a line without a message only if it cannot stand for one.
func (r *Recording) checkNote(value gjson.Result) error {
	labels := labelsOf(value, 0)
	_, plain := plainSender(value.Get("from").Str)
	directed := plain || len(r.directions.senders(labels)) > 0
	holder := cmp.Or(r.holder, "message")
	switch {
	case isStderr(labels):
		return nil
	case directed && value.Get(gjson.Escape(holder)).Exists():
		return fmt.Errorf("%w: what lies under %.40q has no method, result or error; mend or remove the line", ErrMalformed, holder)
	case holdsFragment(value) && (r.lines > 1 || strings.Contains(value.Raw, `\"jsonrpc\"`)):
		return errFragment // A header may sum the recording up in the words of ACP.
	case r.messages > 0 && !r.foreign:
		return fmt.Errorf("%w: it has no method, result or error", ErrMalformed)
	}
	r.foreign = true
	return nil
}

func (r *Recording) take(saved wrapped, line int) ([]turnstile.Call, error) {
	r.messages++
	m := parseMessage(saved.raw)
	if err := m.check(); err != nil {
		return nil, err
	}
	from, err := r.senderOf(m, saved.labels)
	if err != nil {
		return nil, err
	}
	r.spoke[from] = true
	r.understood = r.understood || isACP(m)
	if r.firstReaction == 0 && (m.Result.Get("outcome").Exists() || m.session() != "" && r.tracker.creating > 0) {
		r.firstReaction = line
	}
	calls, err := r.gaps.record(from, m, line)
	agent := r.tracker.names[agentSide]
	if (agent != "" || len(calls) > 0) && !slices.Contains(r.agents, agent) {
		r.agents = append(r.agents, agent)
	}
	return calls, err
}

// isACP tells ACP from the other protocols that use JSON-RPC, whose versions are text.
func isACP(m message) bool {
	_, sure := m.sender()
	switch version := m.Result.Get("protocolVersion"); {
	case m.Method == methodInitialize:
		return m.Params.Get("protocolVersion").Type == gjson.Number
	case version.Exists():
		return version.Type == gjson.Number
	}
	return sure && (m.Method == "" || m.Params.Exists())
}

func (r *Recording) senderOf(m message, labels []label) (side, error) {
	for _, l := range labels {
		if from, plain := plainSender(l.word); plain && l.field == "from" {
			r.named[from] = true
			r.directions.learn(from, labels)
			return from, nil
		}
	}
	if from, sure := m.sender(); sure {
		r.directions.learn(from, labels)
		return from, nil
	}
	switch named := r.directions.senders(labels); {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1 && m.IsReply() && r.tracker.awaits(editorSide, m) && r.tracker.awaits(agentSide, m):
		return 0, errors.New(`either side may have sent this reply; add "from": "client" or "agent" to the line`)
	case !r.spoke[editorSide] && (r.gaps.supplied || m.Method != "" && !m.IsRequest()):
		return agentSide, nil // So far the file holds the agent's output alone.
	}
	return r.tracker.guessSender(m), nil
}
