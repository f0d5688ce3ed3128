package acp

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/stdio"
)

// The methods that concern a session's state.
const (
	methodInitialize    = "initialize"
	methodNew           = "session/new"
	methodFork          = "session/fork"
	methodLoad          = "session/load"
	methodResume        = "session/resume"
	methodClose         = "session/close"
	methodDelete        = "session/delete"
	methodArchive       = "session/archive"
	methodSteer         = "_session/steering"
	methodPrompt        = "session/prompt"
	methodCancel        = "session/cancel"
	methodSetMode       = "session/set_mode"
	methodSetModel      = "session/set_model"
	methodSetOption     = "session/set_config_option"
	methodUpdate        = "session/update"
	methodPermission    = "session/request_permission"
	methodReadFile      = "fs/read_text_file"
	methodWriteFile     = "fs/write_text_file"
	methodTerminal      = "terminal/create"
	methodCancelRequest = "$/cancel_request"
)

// closes reports whether a method ends a session, and prompts whether it may start a turn.
func closes(method string) bool {
	return method == methodClose || method == methodDelete || method == methodArchive
}
func prompts(method string) bool { return method == methodPrompt || method == methodSteer }

// side is one end of a connection.
type side = stdio.Side

const (
	editorSide = stdio.Editor
	agentSide  = stdio.Agent
)

// message is one JSON-RPC message. It is read leniently, as agents write it: a
// field of the wrong type is a missing field.
type message struct {
	raw            string
	method         string
	id             gjson.Result
	params         gjson.Result
	result, failed gjson.Result
}

// parseMessages reads valid JSON: one message, or a batch.
func parseMessages(raw string) (messages []message, batch bool) {
	root := gjson.Parse(raw)
	if !root.IsArray() {
		return []message{parseMessage(raw)}, false
	}
	for _, item := range root.Array() {
		messages = append(messages, parseMessage(item.Raw))
	}
	return messages, true
}

func parseMessage(raw string) message {
	m := message{raw: raw}
	gjson.Parse(raw).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "method":
			m.method = value.Str
		case "id":
			m.id = value
		case "params":
			m.params = value
		case "result":
			m.result = value
		case "error":
			m.failed = value
		}
		return true
	})
	return m
}

func (m message) isReply() bool   { return m.method == "" && m.id.Exists() }
func (m message) isRequest() bool { return m.method != "" && m.id.Exists() }
func (m message) isError() bool   { return m.failed.Type != gjson.Null }
func (m message) session() string { return text(m.params.Get("sessionId")) }

// refusal returns the words of an error reply.
func (m message) refusal() string {
	words := "the agent refused"
	for _, path := range []string{"message", "data.details"} {
		if part := m.failed.Get(path).Str; part != "" {
			words += ": " + part
		}
	}
	return words
}

func (m message) trace() string {
	const longest = 256
	if trace := text(m.params.Get("_meta.traceparent")); len(trace) <= longest {
		return strings.ToValidUTF8(trace, "")
	}
	return ""
}

// text returns a string that does not keep its whole line in memory.
func text(value gjson.Result) string { return strings.Clone(value.Str) }

// scalar returns a string, number or boolean as text.
func scalar(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return ""
	}
	return strings.Clone(value.String())
}

// items returns the items of an array, and none for anything else.
func items(value gjson.Result) []gjson.Result {
	if !value.IsArray() {
		return nil
	}
	return value.Array()
}

// first returns the first of some fields that is there and not null.
func first(object gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if value := object.Get(path); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

// idKey is equal for ids that a peer takes for equal: 1 and 1.0, but not 1 and "1".
func idKey(id gjson.Result) string {
	switch {
	case id.Type == gjson.String:
		return `"` + id.Str
	case id.Type == gjson.Number && strings.ContainsAny(id.Raw, ".eE"):
		return strconv.FormatFloat(id.Num, 'f', -1, 64)
	}
	return strings.Clone(id.Raw)
}

// replaceField swaps the value of a field, and leaves every other byte alone.
func replaceField(object, field, value string) string {
	old := gjson.Get(object, field)
	if !old.Exists() {
		return object
	}
	return object[:old.Index] + value + object[old.Index+len(old.Raw):]
}

// asLine ends a message with a newline, which one from a batch lacks.
func asLine(message string) string { return strings.TrimSuffix(message, "\n") + "\n" }

// encode returns the JSON of one of this package's own values.
func encode[T any](value T) string {
	data, _ := plainjson.Marshal(value) // They hold nothing that could fail.
	return string(data)
}
