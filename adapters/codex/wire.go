package codex

import (
	"encoding/json"

	"github.com/turnstile/turnstile/internal/rawjson"
)

// The messages that the proxy writes on its own. Ids are JSON text, so that a peer's comes
// back as it was spelt. Codex leaves out the "jsonrpc" field, and so do they.

// codeRefused is the JSON-RPC error code that Codex has for a request that it does not take.
const codeRefused = -32600

type envelope struct {
	ID     json.RawMessage `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  rpcError        `json:"error,omitzero"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func requestLine(id, method, params string) string {
	return rawjson.Encode(envelope{ID: json.RawMessage(id), Method: method, Params: json.RawMessage(params)})
}

func notificationLine(method, params string) string { return requestLine("", method, params) }

func resultLine(id, result string) string {
	return rawjson.Encode(envelope{ID: json.RawMessage(id), Result: json.RawMessage(result)})
}

func errorLine(id string, cause error) string {
	return rawjson.Encode(envelope{ID: json.RawMessage(id), Error: rpcError{codeRefused, "turnstile: " + cause.Error()}})
}

// failedTurnLine ends a turn in Codex's place.
func failedTurnLine(thread, turn string, cause error) string {
	failed := rawjson.With(rawjson.With(`{"items":[],"status":"failed"}`, "id", rawjson.Encode(turn)), "error.message", rawjson.Encode("turnstile: "+cause.Error()))
	return notificationLine("turn/completed", rawjson.With(rawjson.Encode(threadParams{Thread: thread}), "turn", failed))
}

// threadParams are those of the proxy's requests and notifications about a thread.
type threadParams struct {
	Thread       string      `json:"threadId"`
	ExpectedTurn string      `json:"expectedTurnId,omitempty"`
	Request      string      `json:"requestId,omitempty"`
	Message      string      `json:"message,omitempty"`
	Input        []textInput `json:"input,omitempty"`
}

type textInput struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// settingsParams are those of thread/settings/update.
type settingsParams struct {
	Thread   string `json:"threadId"`
	Approval string `json:"approvalPolicy,omitempty"`
	Reviewer string `json:"approvalsReviewer,omitempty"`
	Profile  string `json:"permissions,omitempty"`
	Sandbox  struct {
		Type string `json:"type"`
	} `json:"sandboxPolicy,omitzero"`
	Model         string        `json:"model,omitempty"`
	Effort        string        `json:"effort,omitempty"`
	Collaboration collaboration `json:"collaborationMode,omitzero"`
}

type collaboration struct {
	Mode     string `json:"mode"`
	Settings struct {
		Model  string `json:"model"`
		Effort string `json:"reasoning_effort,omitempty"`
	} `json:"settings"`
}

// dialogParams put a call at the gate to the client, as if it were a command of Codex's.
type dialogParams struct {
	Kind      string   `json:"kind"`
	Thread    string   `json:"threadId"`
	Turn      string   `json:"turnId"`
	Item      string   `json:"itemId"`
	StartedAt int64    `json:"startedAtMs"`
	Reason    string   `json:"reason"`
	Command   string   `json:"command"`
	Cwd       string   `json:"cwd,omitempty"`
	Decisions []string `json:"availableDecisions"`
}

// denialOutput is what a hook prints to stop a call.
func denialOutput(reason string) string {
	var output struct {
		Specific struct {
			Event    string `json:"hookEventName"`
			Decision string `json:"permissionDecision"`
			Reason   string `json:"permissionDecisionReason"`
		} `json:"hookSpecificOutput"`
	}
	output.Specific.Event, output.Specific.Decision, output.Specific.Reason = eventCall, "deny", reason
	return rawjson.Encode(output) + "\n"
}
