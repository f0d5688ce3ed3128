package taskstream

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strconv"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/plainjson"
)

// The types of line. An activity has a kind in place of a type.
const (
	typeRequest    = "permission_request"
	typeResponse   = "permission_response"
	typeToolCall   = "tool_call_update"
	typeFullAccess = "agent_full_access"
	typeMode       = "mode_update"
	typeModelState = "agent_model_state_update"
	kindActivity   = "agent_activity"
)

// The reasons of a model state update.
const (
	reasonInitialized = "session_initialized"
	reasonModel       = "model_changed"
	reasonThought     = "thought_level_changed"
)

// The options of the first variant.
const (
	optionAllow     = "allow"
	optionAllowOnce = "allowOnce"
	optionDeny      = "deny"
)

const modelStateVersion = 1

// actorID names both ends of a stream. It also tells a [Writer] that a request's
// key is a requestId.
const actorID = "taskstream"

func streamAgent() fsm.Actor { return fsm.Actor{Kind: fsm.ActorAgent, ID: actorID} }
func streamUser() fsm.Actor  { return fsm.Actor{Kind: fsm.ActorUser, ID: actorID} }

type header struct {
	Type  string `json:"type,omitempty"`
	Task  string `json:"taskId"`
	Trace string `json:"traceId"`
}

func (h header) as(lineType string) header {
	h.Type = lineType
	return h
}

// requestLine has strings as options when written, and either form when read.
type requestLine[Option string | json.RawMessage] struct {
	header
	Request     string          `json:"requestId"`
	Title       string          `json:"title"`
	Description string          `json:"description"`
	Kind        string          `json:"kind"`
	Options     []Option        `json:"options"`
	Raw         json.RawMessage `json:"raw"`
	Origin      json.RawMessage `json:"origin,omitempty"`
	// ToolKind is Turnstile's addition, for a kind that Kind cannot say.
	ToolKind fsm.ToolKind `json:"toolKind,omitempty"`
}

type responseLine struct {
	header
	Request  string `json:"requestId"`
	Option   string `json:"optionId"`
	Response struct {
		Decision fsm.Effect `json:"decision"`
	} `json:"response"`
}

type failureLine struct {
	header
	Tool   string `json:"toolId,omitempty"`
	Status string `json:"status"`
	Error  string `json:"error"`
}

type modeLine struct {
	header
	Current   string       `json:"currentModeId"`
	Available []modeChoice `json:"availableModes"`
	// Levels is Turnstile's addition, for levels that the mode ids do not imply.
	Levels map[string]fsm.Level `json:"modeLevels,omitempty"`
}

type modeChoice struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

type modelLine struct {
	header
	Version whole  `json:"version"`
	Session string `json:"sessionId"`
	Reason  string `json:"reason"`
	Model   struct {
		Current string `json:"currentValue"`
	} `json:"model,omitzero"`
	Thought thoughtLevel `json:"thoughtLevel,omitzero"`
	Context struct {
		Tokens whole `json:"tokens"`
	} `json:"contextWindow,omitzero"`
}

type thoughtLevel struct {
	Enabled *bool  `json:"enabled"`
	Budget  whole  `json:"budgetTokens,omitempty"`
	Current string `json:"currentValue,omitempty"`
	Options []struct {
		Value string `json:"value"`
		Name  string `json:"name"`
	} `json:"options,omitempty"`
}

// whole is an integer that may also be spelled 1024.0 or "1024", as tools that
// rewrite a file leave it.
type whole int

func (w *whole) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	n, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) >= math.MaxInt {
		return &json.UnmarshalTypeError{Value: "value " + string(data), Type: reflect.TypeFor[whole]()}
	}
	*w = whole(n)
	return nil
}

type activityLine struct {
	Kind string `json:"kind"`
	header
	Content string `json:"content"`
	Thought string `json:"thought,omitempty"`
}

// encode returns a line without its newline. It cannot fail: the only raw JSON
// in a line has been parsed before.
func encode[T any](value T) []byte {
	data, _ := plainjson.Marshal(value)
	return data
}
