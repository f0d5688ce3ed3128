package codex_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// traffic is a conversation, each line after the first letter of its sender.
var traffic = []string{
	`c{"id":0,"method":"initialize","params":{"clientInfo":{"name":"test"}}}`,
	`a{"id":0,"result":{"codexHome":"/home/me/.codex"}}`,
	`c{"id":1,"method":"thread/start","params":{}}`,
	`a{"id":1,"result":{"thread":{"id":"t1"},"cwd":"/work","model":"big","reasoningEffort":null,"approvalPolicy":"never","sandbox":{"type":"dangerFullAccess"}}}`,
	"c" + request("2", "thread/settings/update", "t1", `"approvalPolicy":"sometimes"`),
	"a" + failure("2", "not that"),
	"c" + request("3", "turn/start", "t1", carried(strict)),
	"a" + result("3", `{"turn":{"id":"turn1"}}`),
	"a" + notice("thread/settings/updated", "t1", `"threadSettings":{`+carried(strict)+`,"model":"small","effort":"high"}`),
	"a" + notice("turn/started", "t1", `"turn":{"id":"turn1"}`),
	"a" + asks("0", "make test"), "c" + decide("0", "accept"), "a" + resolved("0"),
	"a" + request("1", "item/tool/requestUserInput", "t1"), "c" + result("1", `{"answers":{}}`),
	"a" + asks("2", "make clean"), "c" + failure("2", "broken"), "a" + resolved("2"),
	"a" + asks("3", "make install"),
	"c" + request("4", "turn/interrupt", "t1"),
	"a" + notice("turn/completed", "t1", `"turn":{"id":"turn1","status":"interrupted"}`),
}

func saved(lines []string, save func(from, message string) string) string {
	var file strings.Builder
	for _, line := range lines {
		file.WriteString(save(map[byte]string{'c': "client", 'a': "agent"}[line[0]], line[1:]) + "\n")
	}
	return file.String()
}

func wrapped(from, message string) string { return `{"from":"` + from + `","message":` + message + `}` }

func (w *world) imports(file string) (transcript.Stats, error) {
	return transcript.Import(w.Context(), w.host, strings.NewReader(file), transcript.Config{})
}

func TestTrafficIsImportedHoweverItWasSaved(t *testing.T) {
	answered := []string{"allowed/answer", "denied/answer", "cancelled/cancel"}
	for _, shape := range []struct {
		save   func(from, message string) string
		audits []string
	}{
		{wrapped, answered},
		{func(_, message string) string { return message }, answered},
		{func(from, message string) string { return map[string]string{"agent": message}[from] }, []string{"cancelled/cancel", "cancelled/cancel", "cancelled/cancel"}},
	} {
		inWorld(t, func(w *world) {
			testkit.Must(w.imports(saved(traffic[:11], shape.save)))
			testkit.Same(w, w.state("t1").Phase, fsm.RequiresAction)
			testkit.Same(w, testkit.Must(w.imports(saved(traffic, shape.save))).Format, transcript.Codex)
			state := w.state("t1")
			testkit.Same(w, []string{state.Mode, state.Model, state.Thought.Value, state.Cwd, string(state.Phase)}, []string{strict, "small", "high", "/work", string(fsm.Idle)})
			w.audits(shape.audits...)
			testkit.Same(w, testkit.Must(w.imports(saved(traffic, shape.save))).Events, 0)
		})
	}
}

func TestWhatATurnCarriesIsImportedWithoutAReport(t *testing.T) {
	inWorld(t, func(w *world) {
		testkit.Must(w.imports(saved(traffic[:8], wrapped)))
		testkit.Same(w, w.state("t1").Mode, strict)
	})
}

func TestABadLineOfTrafficIsNamed(t *testing.T) {
	for _, bad := range []string{wrapped("server", result("1", "{}")), `{"note":1}`, `{"id":9,"method":"item/fileChange/requestApproval","params":{}}`} {
		inWorld(t, func(w *world) {
			_, err := w.imports(saved(traffic[:4], wrapped) + bad)
			line, _ := errors.AsType[*transcript.LineError](err)
			testkit.Same(w, errors.Is(err, codex.ErrMalformed) && line.Line == 5, true)
			testkit.Same(w, w.state("t1").Mode, open)
		})
	}
}
