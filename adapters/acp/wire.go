package acp

import (
	"encoding/json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// The messages that the proxy writes on its own. Ids are JSON text, so that a
// peer's comes back as it was spelt.

// The JSON-RPC error codes that the proxy uses.
const (
	codeInvalidParams = -32602
	codeInternal      = -32603
	codeCancelled     = -32800
)

type envelope struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e envelope) line() string {
	e.Version = "2.0"
	return rawjson.Encode(e) + "\n"
}

func rawJSON[T any](value T) json.RawMessage { return json.RawMessage(rawjson.Encode(value)) }

func errorLine(id string, code int, cause error) string {
	return envelope{ID: json.RawMessage(id), Error: &rpcError{code, "turnstile: " + cause.Error()}}.line()
}

// outcomeLine answers a permission request with an option, or else "cancelled".
func outcomeLine(id, option string) string {
	var result struct {
		Outcome struct {
			Outcome string `json:"outcome"`
			Option  string `json:"optionId,omitempty"`
		} `json:"outcome"`
	}
	result.Outcome.Outcome, result.Outcome.Option = "selected", option
	if option == "" {
		result.Outcome.Outcome = "cancelled"
	}
	return envelope{ID: json.RawMessage(id), Result: rawJSON(result)}.line()
}

// cancelledPromptLine answers a prompt that the agent never saw. Only a result that
// ends the turn has a reason.
func cancelledPromptLine(id string, endsTurn bool) string {
	if !endsTurn {
		// A result would say that the prompt was accepted.
		return envelope{ID: json.RawMessage(id), Error: &rpcError{codeCancelled, "turnstile: the prompt was cancelled"}}.line()
	}
	return envelope{ID: json.RawMessage(id), Result: json.RawMessage(`{"stopReason":"cancelled"}`)}.line()
}

func withdrawalLine(dialog string) string {
	return envelope{Method: methodCancelRequest, Params: rawJSON(struct {
		Request string `json:"requestId"`
	}{dialog})}.line()
}

type sessionParams struct {
	Session string          `json:"sessionId"`
	Mode    string          `json:"modeId,omitempty"`
	Model   string          `json:"modelId,omitempty"`
	Option  string          `json:"configId,omitempty"`
	Type    string          `json:"type,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Update  *update         `json:"update,omitempty"`
}

type update struct {
	Kind       string          `json:"sessionUpdate"`
	Mode       string          `json:"currentModeId,omitempty"`
	Options    json.RawMessage `json:"configOptions,omitempty"`
	Message    string          `json:"messageId,omitempty"`
	Content    *textContent    `json:"content,omitempty"`
	State      string          `json:"state,omitempty"`
	StopReason string          `json:"stopReason,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// noticeLine puts a text in the editor's chat. Version 2 wants an id for each message.
func noticeLine(session, id string, version int64, text string) string {
	notice := update{Kind: updateChat, Content: &textContent{"text", text}}
	if version >= 2 {
		notice.Message = id
	}
	return updateLine(session, notice)
}

func cancelLine(session string) string {
	return envelope{Method: methodCancel, Params: rawJSON(sessionParams{Session: session})}.line()
}

func updateLine(session string, u update) string {
	return envelope{Method: methodUpdate, Params: rawJSON(sessionParams{Session: session, Update: &u})}.line()
}

// setRequest asks for a setting's wish by the method that the agent supports. It
// reports false if there is none.
func setRequest(session string, setting fsm.Setting, version int64) (request envelope, ok bool) {
	params, value := sessionParams{Session: session}, setting.Wish.Value
	switch catalog := setting.Catalog; {
	case catalog.OptionID != "":
		request.Method, params.Option = methodSetOption, catalog.OptionID
		params.Value = json.RawMessage(encodeValue(value, catalog.Boolean))
		if catalog.Boolean {
			params.Type = "boolean"
		} else if version >= 2 {
			params.Type = "id"
		}
	case version < 2 && setting.Name == fsm.SettingMode:
		request.Method, params.Mode = methodSetMode, value
	case version < 2 && setting.Name == fsm.SettingModel:
		request.Method, params.Model = methodSetModel, value
	default:
		return request, false
	}
	request.Params = rawJSON(params)
	return request, true
}
