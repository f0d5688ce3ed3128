package taskstream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
)

func (r *Reader) readRequest(line gjson.Result) ([]fsm.Command, error) {
	request, err := decode[requestLine[json.RawMessage]](line)
	if err != nil {
		return nil, err
	}
	if request.Request == "" {
		return nil, fmt.Errorf("%w: it has no requestId", ErrMalformed)
	}
	options, err := readOptions(request.Options)
	if err != nil {
		return nil, err
	}
	ask := fsm.Ask{
		Key: request.Request, Title: cmp.Or(request.Title, request.Description), Description: request.Description,
		Origin: gjson.ParseBytes(request.Origin).String(), Kind: kindOf(request.Kind), Tool: request.Kind,
		ToolCall: gjson.GetBytes(request.Raw, "toolCallId").Str,
		Input:    request.Raw, Volatile: []string{"toolCallId"}, Options: options,
	}
	if request.ToolKind != "" && !r.live {
		ask.Kind = request.ToolKind
	}
	return []fsm.Command{ask}, nil
}

// kindOf takes a kind of the first variant, or a tool name of the second.
func kindOf(name string) fsm.ToolKind {
	switch strings.ToLower(name) {
	case "bash", "command", "shell", "powershell", "execute":
		return fsm.KindExecute
	case "file", "edit", "multiedit", "notebookedit", "write":
		return fsm.KindEdit
	case "read", "notebookread":
		return fsm.KindRead
	case "grep", "glob", "ls", "search":
		return fsm.KindSearch
	case "delete":
		return fsm.KindDelete
	case "move":
		return fsm.KindMove
	case "webfetch", "websearch", "fetch":
		return fsm.KindFetch
	case "exitplanmode", "switch_mode":
		return fsm.KindSwitchMode
	}
	return fsm.KindOther
}

func readOptions(items []json.RawMessage) ([]fsm.Option, error) {
	if len(items) > fsm.MaxOptions {
		return nil, fmt.Errorf("%w: the request has %d options; the limit is %d", fsm.ErrTooLarge, len(items), fsm.MaxOptions)
	}
	besideOnce := slices.ContainsFunc(items, func(item json.RawMessage) bool { return gjson.ParseBytes(item).Str == optionAllowOnce })
	var options []fsm.Option
	for i, item := range items {
		value := gjson.ParseBytes(item)
		option := fsm.Option{ID: value.Str, Kind: kindOfOption(value.Str, besideOnce)}
		if value.IsObject() {
			option = fsm.Option{ID: value.Get("optionId").Str, Name: value.Get("name").Str, Kind: fsm.OptionKind(value.Get("kind").Str)}
		}
		if option.ID == "" {
			return nil, fmt.Errorf("%w: option %d must be a string, or an object with an optionId", ErrMalformed, i+1)
		}
		if !slices.Contains(options, option) {
			options = append(options, option)
		}
	}
	return options, nil
}

// kindOfOption gives an unknown string no kind, so that it never allows.
func kindOfOption(name string, besideOnce bool) fsm.OptionKind {
	switch {
	case name == optionDeny:
		return fsm.RejectOnce
	case name == optionAllow && besideOnce:
		return fsm.AllowAlways
	case name == optionAllow || name == optionAllowOnce:
		return fsm.AllowOnce
	}
	return ""
}

func readResponse(line gjson.Result) ([]fsm.Command, error) {
	request, option, decision := line.Get("requestId").Str, line.Get("optionId").Str, line.Get("response.decision")
	if request == "" {
		return nil, fmt.Errorf("%w: it has no requestId", ErrMalformed)
	}
	// The effect is always given, since an answer without one follows its option.
	answer := fsm.Answer{Key: request, Option: option, Effect: fsm.Deny, Relayed: true}
	switch decision.Str {
	case "escalate":
		return nil, nil
	case "deny":
	case "allow", "modify":
		// The rules find the contradiction in an option that is on offer. These
		// contradict an allow even when they are not.
		if !slices.Contains([]string{optionDeny, "reject", string(fsm.RejectOnce), string(fsm.RejectAlways)}, option) {
			answer.Effect = fsm.Allow
		}
	default:
		answer.Reason = fmt.Sprintf("the decision %.80q is unknown", decision.String())
	}
	return []fsm.Command{answer}, nil
}

// optionNames returns the string that each of a request's options is written
// as. It is empty for one that the first variant cannot say.
func optionNames(options []fsm.Option) []string {
	has := func(match func(fsm.Option) bool) bool { return slices.ContainsFunc(options, match) }
	besideOnce := has(func(o fsm.Option) bool { return o.ID == optionAllowOnce })
	native := !has(func(o fsm.Option) bool { return o.Kind != kindOfOption(o.ID, besideOnce) })
	besideAlways := has(func(o fsm.Option) bool { return o.Kind == fsm.AllowAlways })
	names := make([]string, len(options))
	for i, option := range options {
		switch {
		case native:
			names[i] = option.ID
		case option.Kind == fsm.AllowOnce && besideAlways:
			names[i] = optionAllowOnce
		case option.Kind.Effect() == fsm.Allow:
			names[i] = optionAllow
		case option.Kind.Effect() == fsm.Deny:
			names[i] = optionDeny
		}
	}
	return names
}

func writeRequest(head header, id string, request fsm.Request, fromStream bool) []byte {
	line := requestLine[string]{
		header: head.as(typeRequest), Request: id, Title: request.Title, Description: cmp.Or(request.Description, request.Title),
		Kind: kindName(request), Options: []string{}, Raw: request.Input,
	}
	if kindOf(line.Kind) != request.Kind {
		line.ToolKind = request.Kind
	}
	for _, name := range optionNames(request.Options) {
		if name != "" && !slices.Contains(line.Options, name) {
			line.Options = append(line.Options, name)
		}
	}
	if request.Origin != "" {
		line.Origin = encode(request.Origin)
	}
	if !fromStream || len(line.Raw) == 0 {
		line.Raw = encode(rawCall(request, fromStream))
	}
	return encode(line)
}

// toolCall is the raw field of a request that came with none.
type toolCall struct {
	ID      string          `json:"toolCallId,omitempty"`
	Input   json.RawMessage `json:"rawInput,omitempty"`
	Content json.RawMessage `json:"content,omitempty"`
	Dir     string          `json:"dir,omitempty"`
	Paths   []string        `json:"paths,omitempty"`
}

func rawCall(request fsm.Request, fromStream bool) toolCall {
	if fromStream {
		return toolCall{}
	}
	return toolCall{ID: request.ToolCall, Input: request.Input, Content: request.Content, Dir: request.Dir, Paths: request.Paths}
}

// kindName returns the nearest kind of the first variant.
func kindName(request fsm.Request) string {
	switch request.Kind {
	case fsm.KindRead, fsm.KindSearch, fsm.KindEdit, fsm.KindDelete, fsm.KindMove:
		return "file"
	case fsm.KindExecute:
		if request.Tool != "command" {
			return "bash"
		}
	}
	return "command"
}

// reply is the end of a request, in the stream's terms.
type reply struct {
	head     header
	request  string
	option   string
	toolCall string
	outcome  fsm.Outcome
}

func (r reply) lines() [][]byte {
	response := responseLine{header: r.head.as(typeResponse), Request: r.request, Option: cmp.Or(r.option, optionDeny)}
	response.Response.Decision = fsm.Deny
	if r.outcome == fsm.Allowed {
		response.Response.Decision = fsm.Allow
	}
	lines := [][]byte{encode(response)}
	if r.outcome == fsm.Denied || r.outcome == fsm.Expired {
		failure := failureLine{header: r.head.as(typeToolCall), Tool: r.toolCall, Status: "failed", Error: "permission " + string(r.outcome)}
		lines = append(lines, encode(failure))
	}
	return lines
}
