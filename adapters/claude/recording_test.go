package claude_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestARecordingIsImportedBareOrWrapped(t *testing.T) {
	lines := []string{
		control("i", `"subtype":"initialize"`), response("i", `{"current_permission_mode":"default"}`),
		control("e", `"subtype":"apply_flag_settings","settings":{"effortLevel":"high"}`), response("e", `{}`),
		prompt("go"), turnBegins("s1", "default"),
		asks("q", "AskUserQuestion", `{}`), response("q", allow),
		asks("1", "Bash", command("make")), response("1", `{"behavior":"deny","message":"No."}`),
		asks("2", "Write", `{"file_path":"a"}`, `"permission_suggestions":`+toMode("acceptEdits")), response("2", allowWith(toMode("acceptEdits"))),
		status("acceptEdits"),
		asks("3", "Bash", command("ls")), `{"type":"control_cancel_request","request_id":"3"}`, response("3", allow),
		turnEnds, control("m", `"subtype":"set_model","model":"small"`), response("m", `{"model":"small-1"}`),
		setMode("x", "bypassPermissions"), `{"type":"control_response","response":{"subtype":"error","request_id":"x","error":"no"}}`,
	}
	for _, wrap := range [][2]string{{"", ""}, {`{"from":"agent","message":`, "}"}} {
		inWorld(t, func(w *world) {
			file := wrap[0] + strings.Join(lines, wrap[1]+"\n"+wrap[0]) + wrap[1]
			stats := testkit.Must(transcript.Import(w.Context(), w.host, strings.NewReader(file), transcript.Config{}))
			testkit.Same(t, stats.Format, transcript.Claude)
			state := w.state()
			testkit.Same(t, []any{state.Mode, state.Model, state.Thought.Value, state.InTurn}, []any{"acceptEdits", "small", "high", false})
			w.audits("denied/answer", "allowed/answer", "cancelled/cancel")
			again := testkit.Must(transcript.Import(w.Context(), w.host, strings.NewReader(file), transcript.Config{}))
			testkit.Same(t, again.Events, 0)
		})
	}
}
