package claude

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// The types of message, and their subtypes.
const (
	typeRequest  = "control_request"
	typeResponse = "control_response"
	typeCancel   = "control_cancel_request"
	typeUser     = "user"
	typeSystem   = "system"
	typeResult   = "result"

	systemState = "session_state_changed"

	controlInitialize = "initialize"
	controlInterrupt  = "interrupt"
	controlMode       = "set_permission_mode"
	controlModel      = "set_model"
	controlSettings   = "apply_flag_settings"
	controlRead       = "get_settings"
	controlStatus     = "get_status"
	controlHooks      = "get_hooks_listing"
	controlReadFile   = "read_file"
	controlServerTool = "mcp_call"
	controlPermission = "can_use_tool"
	controlHook       = "hook_callback"
)

// message is one line of either side.
type message struct {
	raw           string
	kind, subtype string
	// id is that of a control. The body is a control's request, a response's result, or else the whole message.
	id   string
	body gjson.Result
	// refusal is set on a response that is an error.
	refusal string
}

func parse(raw string) message {
	root := gjson.Parse(raw)
	m := message{raw: raw, kind: root.Get("type").Str, body: root}
	switch m.kind {
	case typeRequest, typeCancel:
		m.id, m.body = text(root.Get("request_id")), root.Get("request")
	case typeResponse:
		response := root.Get("response")
		m.id, m.body = text(response.Get("request_id")), response.Get("response")
		if response.Get("subtype").Str != "success" {
			m.refusal = cmp.Or(text(response.Get("error")), "it failed")
		}
	}
	m.subtype = m.body.Get("subtype").Str
	return m
}

// text returns a string that does not keep its whole line in memory.
func text(value gjson.Result) string { return strings.Clone(value.Str) }

func encode[T any](value T) string {
	data, _ := plainjson.Marshal(value) // This package's values hold nothing that could fail.
	return string(data)
}

// with returns an object with JSON at a path, and otherwise as it was.
func with(object, path, value string) string {
	changed, _ := sjson.SetRaw(object, path, value) // Only a malformed path fails.
	return changed
}

func without(object, path string) string {
	changed, _ := sjson.Delete(object, path) // Only a malformed path fails.
	return changed
}

// control returns the body of a control with no fields yet.
func control(subtype string) string { return `{"subtype":` + encode(subtype) + `}` }

func requestLine(id, body string) string {
	return `{"type":"control_request","request_id":` + encode(id) + `,"request":` + body + `}`
}

func responseLine(id, body string) string {
	return `{"type":"control_response","response":{"subtype":"success","request_id":` + encode(id) + `,"response":` + body + `}}`
}

func errorLine(id string, cause error) string {
	return `{"type":"control_response","response":{"subtype":"error","request_id":` + encode(id) + `,"error":` + encode(cause.Error()) + `}}`
}

func cancelLine(id string) string {
	return `{"type":"control_cancel_request","request_id":` + encode(id) + `}`
}

// failedTurnLine is the result of a prompt that the agent never saw, with every field
// that the SDKs require.
func failedTurnLine(session string, cause error) string {
	return `{"type":"result","subtype":"error_during_execution","is_error":true,"errors":[` + encode("Turnstile: "+cause.Error()) +
		`],"session_id":` + encode(session) + `,"uuid":` + encode(codec.NewID()) + `,"duration_ms":0,"duration_api_ms":0,"num_turns":0,` +
		`"stop_reason":null,"total_cost_usd":0,"usage":{"input_tokens":0,"output_tokens":0},"modelUsage":{},"permission_denials":[]}`
}
