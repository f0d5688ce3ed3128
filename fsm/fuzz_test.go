package fsm_test

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func FuzzCommands(f *testing.F) {
	f.Add("plan", "text", []byte(`{"a": [1, "<b>"]}`), false)
	f.Add("\x00\x1b[2J", "\x00", []byte(`"\ud800\u0000"`), true)
	f.Add("\u2028\"\\", "a\xff", []byte("{\"\xff\":\"\u2028\xc3\"}"), false)
	f.Add("\xff", "", []byte(`{"a":1e999,"a":-0}`), true)
	f.Fuzz(func(t *testing.T, name, text string, value []byte, redact bool) {
		checkStorable(t, hostile(name, text, value, 2), redact)
	})
}

func TestTheLargestCommandsFitInACommit(t *testing.T) {
	// A control character takes six bytes in JSON.
	text := strings.Repeat("\x01", 2*fsm.MaxTextBytes)
	checkStorable(t, hostile(text[:1000], text, []byte(strings.Repeat("[", 5000)+strings.Repeat("]", 5000)), fsm.MaxOptions), true)
	checkStorable(t, hostile(text[:200], text, []byte(`"`+strings.Repeat("\u2028", 20_000)+`"`), fsm.MaxOptions), false)
}

// checkStorable checks that whatever is accepted can be stored, and replays the same.
func checkStorable(t *testing.T, commands []fsm.Command, redact bool) {
	s := given(t, unlinked("ask"))
	if redact {
		s.env.Redact = func(_, text string) string { return text }
	}
	replayed := fold(fsm.State{}, throughStorage(t, s.decision.Events))
	for _, command := range commands {
		checkSentinel(t, s.when(command).err)
		replayed = fold(replayed, throughStorage(t, s.decision.Events))
		if _, err := json.Marshal(s.decision.Events); err != nil {
			t.Fatalf("%T: %v", command, err)
		}
	}
	if got, want := meaning(t, replayed), meaning(t, s.state); !bytes.Equal(got, want) {
		t.Fatalf("the replay is\n%.2000q, not\n%.2000q", got, want)
	}
}

// meaning is a state's snapshot, after a round trip and with uniform escapes.
func meaning(t *testing.T, state fsm.State) []byte {
	state, err := fsm.DecodeSnapshot(snapshotOf(t, state), json.Unmarshal)
	equal(t, "error", err, nil)
	var out bytes.Buffer
	json.HTMLEscape(&out, snapshotOf(t, state))
	return out.Bytes()
}

// hostile puts a short name, a long text and some JSON into every field that an
// agent or a user fills.
func hostile(name, text string, value []byte, count int) []fsm.Command {
	ask := fsm.Ask{
		Key: name, Title: text, Description: text, Origin: text, Kind: fsm.ToolKind(name), Tool: text, ToolCall: text,
		Input: value, Content: value, Volatile: []string{name},
	}
	report := fsm.Report{Mode: name, Model: name, Thought: &fsm.Thought{Value: name}, Options: []fsm.OptionValue{{Setting: name, Value: text}}}
	catalog := fsm.Catalog{Setting: fsm.SettingModel, OptionID: name, Title: text, Choices: []fsm.Choice{{ID: text}}}
	for i := range count {
		id := name + strconv.Itoa(i)
		ask.Paths = append(ask.Paths, text[:min(len(text), 2*fsm.MaxPathBytes)])
		ask.Options = append(ask.Options, fsm.Option{ID: id, Name: name, Kind: fsm.AllowOnce, Mode: name})
		catalog.Choices = append(catalog.Choices, fsm.Choice{ID: id, Name: name, Description: name})
	}
	report.Catalogs = []fsm.Catalog{catalog}
	attach := loaded(report)
	attach.Agent, attach.Cwd = name, name
	return []fsm.Command{
		ask, fsm.Answer{Key: name, Effect: fsm.Deny, Reason: text, Remember: true}, ask,
		fsm.ReportActivity{Content: text, Thought: text, ToolCall: text}, fsm.Label{Labels: map[string]string{name: name}},
		fsm.Set{Setting: fsm.SettingModel, Value: text}, attach, report, ask, fsm.Answer{Key: name, Option: text, Relayed: true},
		fsm.RelaySet{Setting: fsm.SettingMode, Value: name + "x", Wish: name}, fsm.SetResult{Setting: fsm.SettingMode, Wish: name, Refusal: text},
		fsm.Revoke{Grant: text}, fsm.Cancel{Key: name, Reason: text}, fsm.StartTurn{Observed: true}, fsm.CancelTurn{Reason: text},
		fsm.EndTurn{Reason: text}, fsm.Detach{Epoch: 1, Reason: text},
		fsm.Import{Mark: fsm.Mark{Source: name, Count: count, Hash: name}, Commands: []fsm.Command{fsm.Open{Agent: name}, ask}},
	}
}
