package acp

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/rawjson"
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

// message is one message of either side.
type message struct{ rawjson.RPC }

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

func parseMessage(raw string) message { return message{rawjson.ParseRPC(raw)} }

func (m message) session() string { return rawjson.Text(m.Params.Get("sessionId")) }

// refusal returns the words of an error reply.
func (m message) refusal() string {
	words := "the agent refused"
	for _, path := range []string{"message", "data.details"} {
		if part := m.Error.Get(path).Str; part != "" {
			words += ": " + part
		}
	}
	return words
}

func (m message) trace() string {
	const longest = 256
	if trace := rawjson.Text(m.Params.Get("_meta.traceparent")); len(trace) <= longest {
		return strings.ToValidUTF8(trace, "")
	}
	return ""
}

// scalar returns a string, number or boolean as text.
func scalar(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return ""
	}
	return strings.Clone(value.String())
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
