package acp_test

import (
	"fmt"
	"testing"

	"github.com/turnstile/turnstile/adapters/acp"
)

// replay reads the lines of a file, and returns the line that leaves it in doubt, or 0.
func replay(t *testing.T, lines ...string) int {
	t.Helper()
	recording := acp.NewRecording()
	for i, line := range lines {
		if _, err := recording.Read([]byte(line), i+1); err != nil {
			t.Fatalf("line %d: %v", i+1, err)
		}
	}
	line, err := recording.End()
	if err != nil && line == 0 {
		t.Fatal(err)
	}
	return line
}

func TestOnlyAResultThatMayHideASetIsInDoubt(t *testing.T) {
	told := func(update string) string {
		return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s1","update":{` + update + `}}}`
	}
	var (
		hello  = reply("0", `{"protocolVersion":1}`)
		opened = reply("1", `{"sessionId":"s1","modes":{"currentModeId":"ask"},"models":{"currentModelId":"small"}}`)
		done   = reply("2", "{}")
		echo   = told(`"sessionUpdate":"current_mode_update","currentModeId":"code"`)
		chat   = told(`"sessionUpdate":"agent_message_chunk"`)
	)
	for name, c := range map[string]struct {
		lines []string
		doubt int
	}{
		"authentication":               {[]string{hello, done, opened}, 0},
		"a report before":              {[]string{opened, echo, done}, 0},
		"a report after":               {[]string{opened, done, echo}, 0},
		"a report after each":          {[]string{opened, done, echo, done, echo}, 0},
		"a report between two":         {[]string{opened, done, echo, done}, 4},
		"a report after two":           {[]string{opened, done, done, echo}, 2},
		"a report in a later turn":     {[]string{opened, done, chat, echo}, 2},
		"a result that names its mode": {[]string{opened, reply("2", `{"modeId":"code"}`)}, 2},
		"a list":                       {[]string{opened, reply("2", `{"sessions":[]}`)}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			if got := replay(t, c.lines...); got != c.doubt {
				t.Fatalf("line %d is in doubt, want %d", got, c.doubt)
			}
		})
	}
}

func TestAMessageMayLieUnderTheKeyJSONRPC(t *testing.T) {
	opened := reply("1", `{"sessionId":"s1"}`)
	for _, format := range []string{`{"dir":"rx","jsonrpc":%s}`, `{"dir":"rx","jsonrpc":%q}`} {
		read, err := acp.NewRecording().Read(fmt.Appendf(nil, format, opened), 1)
		if err != nil || len(read) != 1 || len(read[0].Calls) == 0 {
			t.Errorf("%s: got %v and %v, want the session opened", format, read, err)
		}
	}
}
