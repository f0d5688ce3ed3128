package transcript_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// crossing has ids that are open in both directions, with replies that only their
// direction tells apart: the agent refuses a mode, and then the editor allows.
func crossing() []string {
	return slices.Concat(story()[:3], []string{
		rpc("client", `"id":0,"method":"session/set_mode","params":{$S,"modeId":"code"}`),
		request("make"),
		rpc("agent", `"id":0,"error":{"code":-32603,"message":"not now"}`),
		story()[4],
		rpc("client", `"method":"session/cancel","params":{$S}`),
		story()[6],
	})
}

// rewrap saves each line of a transcript as a tool would.
func rewrap(lines []string, wrap func(client bool, message string) string) (saved []string) {
	for _, line := range lines {
		saved = append(saved, wrap(gjson.Get(line, "from").Str == "client", gjson.Get(line, "message").Raw))
	}
	return saved
}

// recorder wraps by a format, which takes the word for the sender and the message.
func recorder(format, clientWord, agentWord string) func(bool, string) string {
	return func(client bool, message string) string {
		if client {
			return fmt.Sprintf(format, clientWord, message)
		}
		return fmt.Sprintf(format, agentWord, message)
	}
}

func zedItem(client bool, message string) string {
	m := gjson.Parse(message)
	kind, id, method, params := "request", m.Get("id").Raw, m.Get("method").Str, m.Get("params").Raw
	switch {
	case method == "":
		kind, method, params = "response", "session/prompt", m.Get("result").Raw+m.Get("error").Raw
	case id == "":
		kind, id = "notification", "null"
	}
	fields := fmt.Sprintf(`"_type":%q,"id":%s,"method":%q,"params":%s`, kind, id, method, params)
	return recorder(`{"_direction":%q,%s}`, "outgoing", "incoming")(client, fields)
}

func TestEverySavedShapeIsTheSameSource(t *testing.T) {
	plain := newStore(t)
	plain.load(file(crossing()...))
	saved := func(format, clientWord, agentWord string) []string {
		return rewrap(crossing(), recorder(format, clientWord, agentWord))
	}
	noise := `{"_direction":"stderr","_type":"stderr","id":null,"method":"stderr","params":"{\"jsonrpc\":"}`
	logged := saved(`{"dir":%q,"line":%q}`, "tx", "rx")
	for name, text := range map[string]string{
		"zed":                 "[" + noise + "," + strings.Join(rewrap(crossing(), zedItem), ","+noise+",") + "]",
		"the editor's view":   file(saved(`{"direction":%q,"message":%s}`, "out", "in")...),
		"the agent's view":    file(saved(`{"direction":%q,"message":%s}`, "in", "out")...),
		"other senders":       file(saved(`{"from":%q,"message":%s}`, "editor", "agent")...),
		"arrows and a type":   file(saved(`{"type":"frame","level":"info","way":%q,"msg":%s}`, "→", "←")...),
		"a flag":              file(saved(`{"sent":%s,"data":%s}`, "true", "false")...),
		"the key as the word": file(saved(`{%q:%s}`, "send", "recv")...),
		"a task's recorder":   file(saved(`{"type":"rpc","taskId":"t","to":%q,"rpc":%s}`, "agent", "client")...),
		"a type of a task's":  file(saved(`{"type":"mode_update","dir":%q,"rpc":%s}`, "tx", "rx")...),
		"a string":            file(logged...),
		"text and object":     file(saved(`{"dir":%q,"raw":%[2]q,"parsed":%[2]s}`, "tx", "rx")...),
		"nested":              file(saved(`{"event":{"dir":%q,"frame":%s}}`, "tx", "rx")...),
		"one document":        `{"version":1,"frames":[` + strings.Join(logged, ",") + "]}",
		"a header":            `{"type":"header","agent":"mine"}` + "\n" + file(crossing()...),
		"notes":               file(logged[:2]...) + file(fmt.Sprintf(`{"dir":"stderr","line":%q}`, request("echo"))) + file(logged[2:]...) + `{"exit":0}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			testkit.Same(t, s.load(text).Messages, len(crossing()))
			testkit.Same(t, s.log(), plain.log())
			testkit.Same(t, s.load(text).Events, 0)
			testkit.Same(t, s.load(file(crossing()...)).Events, 0)
		})
	}
}

func TestAReplyIsToldByItsOwnFields(t *testing.T) {
	for name, lines := range map[string][]string{
		"a method beside a result": rewrap(story(), func(_ bool, message string) string {
			return strings.Replace(message, `"result"`, `"method":"session/new","result"`, 1)
		}),
		"a key that is a direction": rewrap(story(), func(client bool, message string) string {
			return recorder(`{%q:%s}`, "request", "response")(client, strings.Replace(message, `"jsonrpc":"2.0",`, "", 1))
		}),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			s.load(file(lines...))
			testkit.Same(t, s.log(), cleanLog(t))
		})
	}
}

func TestATaskStreamMayQuoteAMessage(t *testing.T) {
	text := file(`{"type":"chat","raw":`+chat+`}`, taskMode("t", "plan"))
	testkit.Same(t, newStore(t).load(text).Format, transcript.TaskStream)
}

func TestWhatCannotBeReadRightlyIsRefused(t *testing.T) {
	logged := rewrap(story(), recorder(`{"dir":%q,"line":%s}`, "tx", "rx"))
	for name, c := range map[string]struct {
		lines []string
		line  int
		words string
	}{
		"two messages":       {[]string{logged[0], `{"ask":` + request("a") + `,"answer":` + story()[4] + `}`}, 2, `"ask" and "answer"`},
		"a cut string":       {[]string{logged[0], `{"text":"{\"jsonrpc\":\"2.0\",\"id\":1,\"res"}`}, 2, "part of a message"},
		"a cut first line":   {[]string{`{"text":"{\"jsonrpc\":\"2.0\",\"id\":1,\"res"}`, logged[1]}, 1, "part of a message"},
		"a digest":           {[]string{logged[0], `{"event":"done","stopReason":"end_turn"}`}, 2, "part of a message"},
		"an omitted message": {[]string{logged[0], logged[1], `{"dir":"rx","line":"[omitted]"}`}, 3, `"line"`},
		"a stray object":     {[]string{story()[0], `{"a":1}`}, 2, "no method"},
		"a third sender":     {[]string{story()[0], story()[1], rpc("nobody", `"method":"a"`)}, 3, `"nobody"`},
		"the editor alone":   {[]string{logged[0], logged[2], logged[4]}, 2, "only the editor's"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := newStore(t).try(file(c.lines...))
			refusedAt(t, err, c.line, c.words)
		})
	}
}

func TestAReplyWithContraryDirectionsIsRefused(t *testing.T) {
	lines := rewrap(crossing(), recorder(`{"dir":%q,"way":%[1]q,"line":%s}`, "tx", "rx"))
	lines[5] = strings.Replace(lines[5], `"way":"rx"`, `"way":"tx"`, 1)
	s := newStore(t)
	_, err := s.try(file(lines...))
	refusedAt(t, err, 6, `add "from"`)

	lines[5] = `{"from":"agent",` + lines[5][1:]
	s.load(file(lines...))
	resolution, _ := s.state(session).Resolution("p1")
	testkit.Same(t, resolution.Outcome, fsm.Allowed)
}

func refusedAt(t *testing.T, err error, line int, words string) {
	t.Helper()
	bad, ok := errors.AsType[*transcript.LineError](err)
	if !ok || bad.Line != line || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v; want line %d with %q", err, line, words)
	}
}

func TestAFileInWhichNothingIsUnderstoodIsRefused(t *testing.T) {
	for _, text := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}{"jsonrpc":"2.0","id":1,"result":{}}`,
		`[{"_direction":"stderr","_type":"stderr","id":null,"method":"stderr","params":"no such command"}]`,
		`{"method":"GET","path":"/"}`,
		`{"id":1,"method":"session/new","body":{"cwd":"/"}}{"id":1,"method":"session/new","body":{"sessionId":"s"}}`,
		`{"recorded":"today"}{"dir":"in","body":"eyJqc29ucnBjIjoiMi4wIn0="}`,
	} {
		if _, err := newStore(t).try(text); !errors.Is(err, transcript.ErrFormat) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// stdout is a line that an agent wrote.
func stdout(fields string) string { return gjson.Get(rpc("agent", fields), "message").Raw }

func resultOf(id int, fields string) string {
	return stdout(fmt.Sprintf(`"id":%d,"result":{%s}`, id, fields))
}

func updateOf(kind, fields string) string {
	return stdout(`"method":"session/update","params":{$S,"update":{"sessionUpdate":"` + kind + `"` + fields + `}}`)
}

func inMode(mode string) string {
	return `"configOptions":[{"id":"mode","category":"mode","currentValue":"` + mode + `"}]`
}

func elsewhere(line string) string { return strings.ReplaceAll(line, session, "other") }

var (
	hello   = resultOf(9, `"protocolVersion":1,"agentInfo":{"name":"OpenCode"}`)
	opened  = resultOf(1, `$S,`+inMode("plan"))
	history = updateOf("user_message_chunk", "")
	chat    = updateOf("agent_message_chunk", "")
	asked   = gjson.Get(request("make"), "message").Raw
	// These have the id of the agent's own request.
	stopped = resultOf(0, `"stopReason":"end_turn"`)
	done    = resultOf(0, "")
	failure = stdout(`"id":0,"error":{"code":-32603,"message":"no"}`)
)

func TestAnAgentsOutputAloneIsRead(t *testing.T) {
	for name, c := range map[string]struct {
		lines []string
		want  string
	}{
		"initialize and new":    {[]string{hello, done, resultOf(1, `$S,`+inMode("build"))}, "idle build bypassPermissions "},
		"no version":            {[]string{resultOf(0, `"agentInfo":{"name":"OpenCode"}`), resultOf(1, `$S,`+inMode("build"))}, "idle build bypassPermissions "},
		"a prompt":              {[]string{opened, asked, stopped}, "idle plan plan cancelled"},
		"a turn that goes on":   {[]string{opened, stopped, asked}, "requires_action plan plan "},
		"a set":                 {[]string{opened, asked, resultOf(0, inMode("yolo"))}, "requires_action yolo yolo "},
		"a set with its echo":   {[]string{opened, updateOf("config_option_update", ","+inMode("yolo")), done}, "idle yolo yolo "},
		"a set reported later":  {[]string{opened, done, updateOf("current_mode_update", `,"modeId":"yolo"`)}, "idle yolo yolo "},
		"a refusal in a turn":   {[]string{opened, asked, failure, stopped}, "idle plan plan cancelled"},
		"a load":                {[]string{opened, asked, hello, history, resultOf(1, inMode("yolo"))}, "idle yolo yolo abandoned"},
		"a load that is named":  {[]string{opened, asked, hello, history, opened}, "idle plan plan abandoned"},
		"a load beside another": {[]string{elsewhere(opened), history, resultOf(2, `"modes":{"currentModeId":"yolo"}`)}, "idle yolo yolo "},
		"a resume":              {[]string{hello, resultOf(1, inMode("yolo")), chat}, "idle yolo yolo "},
		"sessions in turn":      {[]string{opened, elsewhere(opened), elsewhere(chat), stopped, asked, stopped}, "idle plan plan cancelled"},
		"version 2":             {[]string{resultOf(0, `"protocolVersion":2`), opened, done}, "idle plan plan "},
	} {
		t.Run(name, func(t *testing.T) {
			whole, grown := newStore(t), newStore(t)
			whole.load(file(c.lines...))
			state := whole.state(session)
			resolution, _ := state.Resolution("p1")
			testkit.Same(t, fmt.Sprintf("%s %s %s %s", state.Phase, state.Mode, state.Level, resolution.Outcome), c.want)
			testkit.Same(t, whole.load(file(c.lines...)).Events, 0)

			for n := range c.lines {
				_, _ = grown.try(file(c.lines[:n+1]...)) // A part may end in doubt.
			}
			imported := func(event string) bool { return strings.HasPrefix(event, "source_read") }
			testkit.Same(t, slices.DeleteFunc(grown.log(), imported), slices.DeleteFunc(whole.log(), imported))
		})
	}
}

func TestAResultThatLeavesTheStateInDoubtIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		lines []string
		line  int
		words string
	}{
		"two turns at once":     {[]string{opened, elsewhere(opened), asked, elsewhere(chat), stopped}, 5, `"other"`},
		"a set of two sessions": {[]string{opened, elsewhere(opened), resultOf(3, inMode("yolo"))}, 3, `"other"`},
		"a load of no session":  {[]string{hello, resultOf(1, inMode("yolo"))}, 2, "which session"},
		"a set of nothing said": {[]string{opened, asked, done, stopped}, 3, "mode or model"},
		"a failure in a turn":   {[]string{opened, asked, failure}, 3, "ended the turn"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := newStore(t).try(file(c.lines...))
			refusedAt(t, err, c.line, c.words)
		})
	}
}

func TestARepeatedResultImpliesNoRequest(t *testing.T) {
	s := newStore(t)
	s.load(file(story()...) + file(request("late"), story()[6], story()[1]))
	testkit.Same(t, s.state(session).Phase, fsm.RequiresAction)
	testkit.Same(t, s.state(session).Mode, "code")
}
