package codex

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// turn is a thread's turn under way, or the zero turn.
type turn struct {
	// running is set once its start is on record, and id once Codex has started it.
	running bool
	id      string
	// accepted is the id in Codex's reply to the prompt, which may come before the start.
	accepted string
	// mode is the one that it began in, and keeps.
	mode mode
	// interrupted says that Codex has been told to stop, or is to be once the id is known.
	interrupted bool
}

func (t *thread) turnStarted(id string) {
	if t.turn.id != "" && t.turn.id != id {
		t.turnEnded(fsm.EndTurn{})
	}
	t.turn.id, t.turn.mode = id, t.inForce.mode
	if t.turn.interrupted {
		t.sendInterrupt()
	}
	if !t.turn.running && t.session != nil {
		t.observeTurn()
	}
}

// observeTurn records a turn that no turn/start began.
func (t *thread) observeTurn() {
	t.turn.running = true
	t.record(fsm.StartTurn{Observed: true})
	t.followAncestors()
	t.stopIfUngated()
}

func (t *thread) turnEnded(end fsm.EndTurn) {
	t.turn = turn{}
	t.record(end)
}

func readEnd(params gjson.Result) fsm.EndTurn {
	switch status := rawjson.Text(params.Get("turn.status")); status {
	case "completed":
		return fsm.EndTurn{}
	case "interrupted":
		return fsm.EndTurn{Reason: "cancelled"}
	default:
		return fsm.EndTurn{Reason: status}
	}
}

// Cancel implements [proxy.Agent].
func (t *thread) Cancel() {
	if t.turn.running && !t.turn.interrupted {
		t.turn.interrupted = true
		t.sendInterrupt()
	}
}

func (t *thread) sendInterrupt() {
	c, id := t.connection, t.turn.id
	if id == "" {
		return
	}
	c.call(methodInterrupt, rawjson.With(t.params(), "turnId", rawjson.Encode(id)), probePatience, func(reply message) {
		// A review starts under another id than it runs under. Without one, any turn is meant.
		if reply.IsError() && t.turn.id == id {
			c.call(methodInterrupt, rawjson.With(t.params(), "turnId", `""`), probePatience, func(message) {})
		}
	})
}

// interruptRequested sends the client's interrupt ahead of the replies that it calls for.
func (t *thread) interruptRequested(m message) string {
	if id := m.Params.Get("turnId").Str; id != "" && t.turn.id != "" && id != t.turn.id {
		return m.Raw
	}
	t.connection.conn.Send(agentSide, m.Raw)
	t.turn.interrupted = t.turn.running
	t.dropPrompts(errInterrupted)
	if t.session != nil {
		t.session.Record(clientSide, fsm.CancelTurn{})
	}
	return ""
}

// turnUpdateRequested holds a change of the reviewer for one turn to the ceiling. It is no
// setting of the thread's, so nothing is recorded.
func (t *thread) turnUpdateRequested(m message) string {
	asked := mode{reviewer: readReviewer(m.Params.Get("approvalsReviewer"))}.over(cmp.Or(t.turn.mode, t.inForce.mode))
	if t.session == nil || asked.reviewer == reviewerUser {
		return m.Raw
	}
	if err := t.session.State().CheckMode(asked.rated()); err != nil {
		t.connection.refuse(m, err)
		return ""
	}
	return m.Raw
}
