package taskstream

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/turnstile/turnstile/fsm"
)

// ErrGap means that a [Writer] was not given a session's events in order from
// the first.
var ErrGap = errors.New("the events are not in order from version 1")

// Writer turns events into lines of the first variant. It follows the state of
// each session that it is given, since a line says more than one event does. It
// is not safe for concurrent use.
type Writer struct {
	tasks map[string]*task
}

// NewWriter returns a writer for any number of sessions.
func NewWriter() *Writer { return &Writer{tasks: map[string]*task{}} }

// Lines returns the lines that an event causes, without newlines. Most cause
// none, and a commit's changes of settings come with its last event. The writer
// needs every event of a session: to start later, drop the earlier lines.
func (w *Writer) Lines(event fsm.Event) ([][]byte, error) {
	if _, erased := event.Data.(fsm.SessionErased); erased {
		delete(w.tasks, event.Session)
		return nil, nil
	}
	t := w.tasks[event.Session]
	if t == nil {
		t = &task{requests: map[string]writtenRequest{}}
	}
	if event.Version != t.state.Version+1 {
		return nil, fmt.Errorf("%w: in session %q, version %d follows %d", ErrGap, event.Session, event.Version, t.state.Version)
	}
	w.tasks[event.Session] = t
	t.state = fsm.Evolve(t.state, event)

	head := header{Task: event.Session, Trace: event.Trace}
	if head.Trace == "" {
		head.Trace = ownTrace(event.Session)
	}
	lines := t.translate(head, event)
	if len(lines) > 0 || event.Last {
		lines = append(t.settings(head), lines...)
	}
	return lines, nil
}

// ownTrace is the trace id of a session's lines that have no other.
func ownTrace(session string) string {
	sum := sha256.Sum256([]byte(session))
	return hex.EncodeToString(sum[:16])
}

// task is what a writer knows of one session.
type task struct {
	state fsm.State
	// requests holds the pending requests, by permission id.
	requests map[string]writtenRequest
	// model is what was last written, and the flags are what has yet to be.
	model                   modelState
	modeChanged, fullAccess bool
}

type writtenRequest struct {
	id, trace string
	options   []fsm.Option
}

func (t *task) translate(head header, event fsm.Event) [][]byte {
	switch data := event.Data.(type) {
	case fsm.ModeChanged:
		t.modeChanged = true
	case fsm.CatalogChanged:
		t.modeChanged = t.modeChanged || data.Setting == fsm.SettingMode
	case fsm.FullAccessEntered:
		t.fullAccess = true
	case fsm.ActivityReported:
		return [][]byte{encode(activityLine{Kind: kindActivity, header: head, Content: data.Content, Thought: data.Thought})}
	case fsm.PermissionRequested:
		id, fromStream := data.ID, event.Actor == streamAgent()
		if fromStream {
			id = cmp.Or(data.Key, id)
		}
		t.requests[data.ID] = writtenRequest{id: id, trace: head.Trace, options: data.Options}
		return [][]byte{writeRequest(head, id, data.Request, fromStream)}
	case fsm.PermissionResolved:
		return t.resolve(head, event, data.Resolution)
	}
	return nil
}

func (t *task) resolve(head header, event fsm.Event, resolution fsm.Resolution) [][]byte {
	request := t.requests[resolution.Permission]
	delete(t.requests, resolution.Permission)
	if event.Actor != streamUser() || event.Trace == "" {
		head.Trace = request.trace
	}
	end := reply{head: head, request: request.id, toolCall: resolution.ToolCall, outcome: resolution.Outcome}
	if i := slices.IndexFunc(request.options, func(o fsm.Option) bool { return o.ID == resolution.Option }); i >= 0 {
		end.option = optionNames(request.options)[i]
	}
	return end.lines()
}

// settings returns the lines for what has changed since it was last called.
func (t *task) settings(head header) [][]byte {
	var lines [][]byte
	if now := modelStateOf(t.state); now != t.model {
		said := now
		// The stream cannot say that the thought level is gone, only that it is off.
		said.hasThought = now.hasThought || t.model.hasThought
		lines = append(lines, writeModelState(head, now.reasonAfter(t.model), said))
		t.model = now
	}
	if t.modeChanged && t.state.Mode != "" {
		mode := fsm.Mode{ID: t.state.Mode, Level: t.state.Level}
		lines = append(lines, writeMode(head, mode, t.state.Setting(fsm.SettingMode).Catalog.Choices))
	}
	if t.fullAccess && t.state.Level == fsm.LevelBypass {
		lines = append(lines, encode(head.as(typeFullAccess)))
	}
	t.modeChanged, t.fullAccess = false, false
	return lines
}
