package codex

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/turnstile/turnstile/internal/plainjson"
	"github.com/turnstile/turnstile/internal/stdio"
)

// The client's requests that concern a session.
const (
	methodInitialize   = "initialize"
	methodStart        = "thread/start"
	methodResume       = "thread/resume"
	methodFork         = "thread/fork"
	methodUnsubscribe  = "thread/unsubscribe"
	methodUpdate       = "thread/settings/update"
	methodTurn         = "turn/start"
	methodUpdateTurn   = "turn/settings/update"
	methodSteer        = "turn/steer"
	methodInterrupt    = "turn/interrupt"
	methodListModels   = "model/list"
	methodListFeatures = "experimentalFeature/list"
	methodReadConfig   = "config/read"
	methodRequirements = "configRequirements/read"
	methodReadThread   = "thread/read"
	methodServerTool   = "mcpServer/tool/call"
)

// Codex's requests and notifications.
const (
	methodCommandApproval     = "item/commandExecution/requestApproval"
	methodFileApproval        = "item/fileChange/requestApproval"
	methodPermissionsApproval = "item/permissions/requestApproval"
	methodElicitation         = "mcpServer/elicitation/request"

	methodUpdated       = "thread/settings/updated"
	methodStatus        = "thread/status/changed"
	methodClosed        = "thread/closed"
	methodArchived      = "thread/archived"
	methodDeleted       = "thread/deleted"
	methodTurnStarted   = "turn/started"
	methodTurnCompleted = "turn/completed"
	methodItemStarted   = "item/started"
	methodItemCompleted = "item/completed"
	methodResolved      = "serverRequest/resolved"
	methodHookStarted   = "hook/started"
	methodHookCompleted = "hook/completed"
	methodWarning       = "warning"
)

const (
	clientSide = stdio.Editor
	agentSide  = stdio.Agent
)

// message is one JSON-RPC message. A field of the wrong type is a missing field.
type message struct {
	raw, method                string
	id, params, result, failed gjson.Result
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
func (m message) thread() string  { return text(m.params.Get("threadId")) }
func (m message) key() string     { return idKey(m.id) }

func (m message) opens() bool {
	return m.method == methodStart || m.method == methodResume || m.method == methodFork
}

// refusal returns the words of an error reply.
func (m message) refusal() string {
	return "Codex refused: " + cmp.Or(m.failed.Get("message").Str, "it gave no reason")
}

// idKey tells the id 1 from the id "1".
func idKey(id gjson.Result) string {
	if id.Type == gjson.String {
		return `"` + id.Str
	}
	return strings.Clone(id.Raw)
}

// text returns a string that does not keep its whole line in memory.
func text(value gjson.Result) string { return strings.Clone(value.Str) }

// items returns the items of an array, and none for anything else.
func items(value gjson.Result) []gjson.Result {
	if !value.IsArray() {
		return nil
	}
	return value.Array()
}

func texts(value gjson.Result) (all []string) {
	for _, item := range items(value) {
		all = append(all, text(item))
	}
	return all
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

// with sets a field of an object to JSON, and leaves the other fields as they are spelt.
func with(object, path, value string) string {
	changed, err := sjson.SetRaw(strings.TrimSpace(object), path, value)
	if err != nil {
		return object
	}
	return changed
}

// without removes fields of an object, however often it repeats them.
func without(object string, paths ...string) string {
	for _, path := range paths {
		for gjson.Get(object, path).Exists() {
			changed, err := sjson.Delete(object, path)
			if err != nil || changed == object {
				break
			}
			object = changed
		}
	}
	return object
}

// withParams returns a message with other params.
func (m message) withParams(params string) string {
	if params == m.params.Raw {
		return m.raw
	}
	return with(m.raw, "params", params)
}

// encode returns the JSON of one of this package's own values.
func encode[T any](value T) string {
	data, _ := plainjson.Marshal(value) // They hold nothing that could fail.
	return string(data)
}
