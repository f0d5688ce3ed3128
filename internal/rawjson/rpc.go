package rawjson

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// RPC is one JSON-RPC message.
type RPC struct {
	Raw, Method               string
	ID, Params, Result, Error gjson.Result
}

// ParseRPC reads a message from valid JSON, in one pass.
func ParseRPC(raw string) RPC {
	m := RPC{Raw: raw}
	gjson.Parse(raw).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "method":
			m.Method = value.Str
		case "id":
			m.ID = value
		case "params":
			m.Params = value
		case "result":
			m.Result = value
		case "error":
			m.Error = value
		}
		return true
	})
	return m
}

// IsReply reports whether the message answers a request.
func (m RPC) IsReply() bool { return m.Method == "" && m.ID.Exists() }

// IsRequest reports whether the message awaits a reply.
func (m RPC) IsRequest() bool { return m.Method != "" && m.ID.Exists() }

// IsError reports whether the message carries an error. A null is none.
func (m RPC) IsError() bool { return m.Error.Type != gjson.Null }

// IDKey is equal for ids that a peer takes for equal: 1 and 1.0, but not 1 and "1".
func IDKey(id gjson.Result) string {
	switch {
	case id.Type == gjson.String:
		return `"` + id.Str
	case id.Type == gjson.Number && strings.ContainsAny(id.Raw, ".eE"):
		return strconv.FormatFloat(id.Num, 'f', -1, 64)
	}
	return strings.Clone(id.Raw)
}
