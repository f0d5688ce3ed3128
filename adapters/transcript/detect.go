package transcript

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/adapters/taskstream"
)

// detect tells a file's format from its first message, which may follow a header.
func detect(file io.Reader) (Format, error) {
	objects := newSplitter(file)
	first, line, err := objects.next()
	bad, isBad := errors.AsType[*LineError](err)
	switch {
	case isBad && len(first) == 0:
		return "", &LineError{Line: bad.Line, Err: fmt.Errorf("%w: %w", ErrFormat, bad.Err)}
	case errors.Is(err, io.EOF):
		return "", ErrEmpty
	case err != nil:
		return "", err
	case has(first, "turnstileExport"):
		return Export, nil
	case isClaude(first):
		return Claude, nil
	case has(first, "jsonrpc"), has(first, "from") && gjson.GetBytes(first, "message").Type == gjson.JSON:
		return ACP, nil
	case has(first, "type"), has(first, "kind"), has(first, "taskId"):
		return detectTyped(first, objects)
	}
	for object := first; err == nil; object, _, err = objects.next() {
		if holdsRPC(object) {
			return ACP, nil
		}
	}
	if errors.Is(err, io.EOF) {
		return "", &LineError{Line: line, Err: fmt.Errorf(`%w: no line holds a JSON-RPC message, and the first has no "type"`, ErrFormat)}
	}
	return "", fmt.Errorf("%w: %w", ErrFormat, err)
}

// detectTyped tells a task stream from a recorder that gives its lines a "type",
// and from any other such log, whose lines a task stream would all skip.
func detectTyped(object []byte, rest splitter) (Format, error) {
	reader := taskstream.NewReader("")
	var sawTask, sawRPC bool
	var err error
	for ; err == nil; object, _, err = rest.next() {
		calls, bad := reader.Read(object)
		typed := has(object, "type") || has(object, "kind")
		if len(calls) > 0 || bad != nil && typed && !holdsRPC(object) {
			return TaskStream, nil // A line that is bad is left to be named.
		}
		sawTask = sawTask || has(object, "taskId")
		sawRPC = sawRPC || holdsRPC(object)
	}
	switch {
	case sawRPC:
		return ACP, nil
	case sawTask || !errors.Is(err, io.EOF):
		return TaskStream, nil
	}
	return "", fmt.Errorf("%w: no line has a taskId or holds a JSON-RPC message", ErrFormat)
}

// isClaude knows the messages that a recording of Claude Code's protocol can start with.
func isClaude(object []byte) bool {
	message := gjson.ParseBytes(object)
	if !message.Get("type").Exists() {
		message = message.Get("message")
	}
	switch message.Get("type").Str {
	case "control_request":
		return message.Get("request.subtype").Exists()
	case "control_response":
		return message.Get("response.request_id").Exists()
	case "system":
		return message.Get("session_id").Exists() && message.Get("subtype").Exists()
	case "user":
		return message.Get("message.role").Exists()
	}
	return false
}

// isCodex tells Codex's app-server from the other protocols that use JSON-RPC, by the first
// message that only one of them has.
func isCodex(file io.Reader) bool {
	const enough = 64
	objects := newSplitter(file)
	for range enough {
		object, _, err := objects.next()
		if err != nil {
			return false
		}
		message := gjson.ParseBytes(object)
		if message.Get("from").Exists() {
			message = message.Get("message")
		}
		switch area, _, _ := strings.Cut(message.Get("method").Str, "/"); {
		case area == "session", message.Get("params.protocolVersion").Exists(), message.Get("result.protocolVersion").Exists():
			return false
		case area == "thread", area == "turn", area == "item", message.Get("result.codexHome").Exists():
			return true
		}
	}
	return false
}

func has(object []byte, field string) bool { return gjson.GetBytes(object, field).Exists() }

// holdsRPC counts a bad message too, which the import will name.
func holdsRPC(object []byte) bool {
	messages, err := acp.NewRecording().Read(object, 1)
	return len(messages) > 0 || err != nil
}
