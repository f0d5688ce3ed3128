package claude

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/rawjson"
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
		m.id, m.body = rawjson.Text(root.Get("request_id")), root.Get("request")
	case typeResponse:
		response := root.Get("response")
		m.id, m.body = rawjson.Text(response.Get("request_id")), response.Get("response")
		if response.Get("subtype").Str != "success" {
			m.refusal = cmp.Or(rawjson.Text(response.Get("error")), "it failed")
		}
	}
	m.subtype = m.body.Get("subtype").Str
	return m
}

// control returns the body of a control with no fields yet.
func control(subtype string) string { return `{"subtype":` + rawjson.Encode(subtype) + `}` }

func requestLine(id, body string) string {
	return `{"type":"control_request","request_id":` + rawjson.Encode(id) + `,"request":` + body + `}`
}

func responseLine(id, body string) string {
	return `{"type":"control_response","response":{"subtype":"success","request_id":` + rawjson.Encode(id) + `,"response":` + body + `}}`
}

func errorLine(id string, cause error) string {
	return `{"type":"control_response","response":{"subtype":"error","request_id":` + rawjson.Encode(id) + `,"error":` + rawjson.Encode(cause.Error()) + `}}`
}

func cancelLine(id string) string {
	return `{"type":"control_cancel_request","request_id":` + rawjson.Encode(id) + `}`
}

// failedTurnLine is the result of a prompt that the agent never saw, with every field
// that the SDKs require.
func failedTurnLine(session string, cause error) string {
	return `{"type":"result","subtype":"error_during_execution","is_error":true,"errors":[` + rawjson.Encode("Turnstile: "+cause.Error()) +
		`],"session_id":` + rawjson.Encode(session) + `,"uuid":` + rawjson.Encode(codec.NewID()) + `,"duration_ms":0,"duration_api_ms":0,"num_turns":0,` +
		`"stop_reason":null,"total_cost_usd":0,"usage":{"input_tokens":0,"output_tokens":0},"modelUsage":{},"permission_denials":[]}`
}
