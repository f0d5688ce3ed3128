package codex

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// steerPatience is for Codex to take a deny's reason, before it gets the deny without.
const steerPatience = 500 * time.Millisecond

// request is an approval that Codex has yet to call resolved. The client sees it under
// Codex's own id, so that Codex's own notification closes its dialog.
type request struct {
	thread   *thread
	approval approval
	message  message
	// shown says that the client has had it, and settled that Codex takes no reply any more.
	shown, settled bool
	// answer is the client's, and result what it replied.
	answer *turnstile.Fact
	result string
}

// asked takes a request of Codex's.
func (c *connection) asked(m message) string {
	a, isApproval := readApproval(m, c.calls)
	switch open := c.approvals[m.key()]; {
	case !isApproval:
		c.questions[m.key()] = true
		return m.Raw
	case m.thread() == "":
		c.conn.Send(agentSide, errorLine(m.ID.Raw, errors.New("the request names no thread")))
		return ""
	case open != nil && c.dialogs[m.key()] != nil && open.approval.ask.Same(a.ask):
		return m.Raw // Codex repeats what is pending when a thread is resumed.
	case open != nil:
		return ""
	}
	a.ask.Key = "request " + m.ID.Raw
	r := &request{thread: c.meet(m.thread()), approval: a, message: m}
	c.approvals[m.key()] = r
	c.calls.markAsked(r.thread.id, a.ask.ToolCall)
	r.thread.whenAttached(r.raise)
	return ""
}

func (r *request) raise(failure error) {
	t := r.thread
	switch {
	case r.settled:
	case failure != nil:
		r.send(r.approval.results[optionDecline])
	case t.session.AllowedAtGate(r.approval.ask, sameCall):
		r.send(r.approval.results[optionAccept])
	default:
		t.session.Ask(r.approval.ask, r)
	}
}

// sameCall is false for a request for more than the gate has seen, such as a host or another directory.
func sameCall(call, request fsm.Ask) bool {
	switch {
	case call.Kind != request.Kind:
		return false
	case request.Kind == fsm.KindEdit:
		return samePaths(call.Paths, request.Paths)
	}
	return call.Same(request)
}

// Show implements [proxy.Request].
func (r *request) Show() bool {
	if c := r.thread.connection; !r.settled {
		r.shown, c.dialogs[r.message.key()] = true, r
		c.conn.Send(clientSide, r.message.Raw)
	}
	return r.shown
}

// WaitsForOthers implements [proxy.Notifier].
func (r *request) WaitsForOthers(pending fsm.Request) { r.thread.warnOfWait(pending) }

func (t *thread) warnOfWait(pending fsm.Request) {
	t.warn(fmt.Sprintf("request %s waits for %s.", pending.ID, pending.WaitsFor()))
}

func (r *request) answered(reply message) {
	r.result = reply.Result.Raw
	r.answer = r.thread.session.Answer(r.approval.readAnswer(reply))
}

// Withdraw implements [proxy.Request]. The reply has Codex close the dialog.
func (r *request) Withdraw() { delete(r.thread.connection.dialogs, r.message.key()) }

// Reply implements [proxy.Request].
func (r *request) Reply(resolution fsm.Resolution) {
	t, results := r.thread, r.approval.results
	result := results[resolution.Option]
	switch {
	case r.settled:
	case resolution.Allowed() && r.approval.method == methodPermissionsApproval && proxy.Won(r.answer):
		// The client may grant a part, and Codex takes no more than it asked for.
		r.send(rawjson.With(r.result, "scope", gjson.Get(result, "scope").Raw))
	case resolution.Allowed():
		r.send(result)
	case stops(resolution) && !t.turn.interrupted && results[optionCancel] != "":
		r.send(results[optionCancel])
	case resolution.Reason == "" || stops(resolution) || resolution.Option == optionCancel || t.turn.id == "":
		r.send(cmp.Or(result, results[optionDecline]))
	default:
		r.explain(resolution, cmp.Or(result, results[optionDecline]))
	}
}

func stops(r fsm.Resolution) bool { return r.Outcome == fsm.Cancelled || r.Outcome == fsm.Abandoned }

// explain gives the model the reason for a deny, which no decision can carry.
func (r *request) explain(resolution fsm.Resolution, result string) {
	t := r.thread
	words := "Turnstile refused the call that was waiting for approval: " + proxy.Refusal(resolution)
	params := rawjson.Encode(threadParams{Thread: t.id, ExpectedTurn: t.turn.id, Input: []textInput{{"text", words}}})
	t.connection.call(methodSteer, params, steerPatience, func(message) { r.send(result) })
}

func (r *request) send(result string) {
	if !r.settled {
		r.settled = true
		r.thread.connection.conn.Send(agentSide, resultLine(r.message.ID.Raw, result))
	}
}

// resolved takes the end of a request of Codex's, and reports whether the client knows of it.
func (c *connection) resolved(key string) bool {
	r := c.approvals[key]
	if r == nil {
		return true
	}
	delete(c.approvals, key)
	delete(c.dialogs, key)
	if !r.settled && r.thread.session != nil {
		r.settled = true
		r.thread.session.Cancel(agentSide, r.approval.ask.Key, "the agent withdrew it")
	}
	r.settled = true
	return r.shown
}

func samePaths(a, b []string) bool {
	cleaned := func(paths []string) (set []string) {
		for _, path := range paths {
			set = append(set, filepath.Clean(path))
		}
		slices.Sort(set)
		return slices.Compact(set)
	}
	return slices.Equal(cleaned(a), cleaned(b))
}
