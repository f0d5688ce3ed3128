package taskstream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// Errors of a [Reader].
var (
	// ErrMalformed means that a line is not JSON, or lacks what its type needs.
	ErrMalformed = errors.New("malformed line")
	// ErrNoTask means that a line has no taskId, and the stream has not had
	// exactly one task.
	ErrNoTask = errors.New("the line has no taskId")
	// ErrVersion means that a model state update is of a later version.
	ErrVersion = errors.New("unsupported version")
)

// Reader turns the lines of one stream into commands. It is not safe for
// concurrent use.
type Reader struct {
	platform string
	// live ignores the fields that a Writer adds, so that no agent can choose the
	// levels and kinds that policy judges it by.
	live bool

	firstTask string
	several   bool
}

// NewReader returns a reader. The platform, which may be empty, is passed to
// [fsm.LevelOf].
func NewReader(platform string) *Reader { return &Reader{platform: platform} }

// Read translates one line. A line of a known type gives [fsm.Open] and then
// what it says; a line of another type gives nothing. The reader can go on
// after an error.
func (r *Reader) Read(message []byte) ([]turnstile.Call, error) {
	line, err := parse(message)
	if err != nil {
		return nil, err
	}
	r.notice(line.Get("taskId").Str)
	name := typeOf(line)
	if name == "" {
		return nil, fmt.Errorf("%w: it has neither a type nor a kind", ErrMalformed)
	}
	read := r.readerOf(name)
	if read == nil {
		return nil, nil
	}
	head, err := r.headerOf(line)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	commands, err := read(line)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	actor := streamAgent()
	if name == typeResponse {
		actor = streamUser()
	}
	var calls []turnstile.Call
	for _, command := range append([]fsm.Command{fsm.Open{}}, commands...) {
		calls = append(calls, turnstile.Call{Session: head.Task, Command: command, Actor: actor, Trace: head.Trace})
	}
	return calls, nil
}

func parse(message []byte) (gjson.Result, error) {
	message = bytes.TrimPrefix(message, []byte("\uFEFF"))
	if !json.Valid(message) {
		return gjson.Result{}, fmt.Errorf("%w: %w", ErrMalformed, json.Unmarshal(message, new(json.RawMessage)))
	}
	line := gjson.ParseBytes(message)
	if !line.IsObject() {
		return gjson.Result{}, fmt.Errorf("%w: it is not a JSON object", ErrMalformed)
	}
	return line, nil
}

func typeOf(line gjson.Result) string {
	if name := line.Get("type").Str; name != "" {
		return name
	}
	return line.Get("kind").Str
}

func (r *Reader) readerOf(name string) func(gjson.Result) ([]fsm.Command, error) {
	switch name {
	case typeRequest:
		return r.readRequest
	case typeResponse:
		return readResponse
	case typeToolCall:
		return readToolCall
	case typeFullAccess:
		return readFullAccess
	case typeMode:
		return r.readMode
	case typeModelState, "glm_" + typeModelState, "zcode_" + typeModelState:
		return readModelState
	case kindActivity:
		return readActivity
	}
	return nil
}

// notice counts a task even if its line is skipped, since a later line without
// a taskId could be that task's.
func (r *Reader) notice(task string) {
	if r.firstTask == "" {
		r.firstTask = strings.Clone(task)
	}
	r.several = r.several || task != "" && task != r.firstTask
}

func (r *Reader) headerOf(line gjson.Result) (header, error) {
	task := line.Get("taskId")
	switch {
	case task.Type != gjson.String && task.Type != gjson.Null:
		return header{}, fmt.Errorf("%w: taskId must be a string", ErrMalformed)
	case task.Str != "":
	case r.several:
		return header{}, fmt.Errorf("%w, and the stream has several tasks; add one", ErrNoTask)
	case r.firstTask == "":
		return header{}, fmt.Errorf("%w, and no line before it names a task; add one", ErrNoTask)
	}
	return header{Task: strings.Clone(cmp.Or(task.Str, r.firstTask)), Trace: rawjson.Text(line.Get("traceId"))}, nil
}

// decode fills a line's struct, and words a mismatch in the stream's terms.
func decode[T any](line gjson.Result) (T, error) {
	var value T
	err := json.Unmarshal([]byte(line.Raw), &value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, fmt.Errorf("%w: %s cannot be a JSON %.40s", ErrMalformed, strings.TrimPrefix(mismatch.Field, "header."), mismatch.Value)
	}
	return value, err
}

func readActivity(line gjson.Result) ([]fsm.Command, error) {
	if activity, ok := activityOf(line); ok {
		return []fsm.Command{activity}, nil
	}
	return nil, nil
}

// readToolCall ignores the status, which does not show a request's outcome.
func readToolCall(line gjson.Result) ([]fsm.Command, error) {
	var commands []fsm.Command
	for _, content := range line.Get("content").Array() {
		if content.Get("kind").Str != kindActivity {
			continue
		}
		if activity, ok := activityOf(content); ok {
			activity.ToolCall = rawjson.Text(line.Get("toolId"))
			commands = append(commands, activity)
		}
	}
	return commands, nil
}
