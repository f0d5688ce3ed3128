package fsm_test

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

// FuzzCommands puts a short name, a long text and some JSON into every field that
// an agent or a user fills.
func FuzzCommands(f *testing.F) {
	f.Add("plan", "text", []byte(`{"a": [1, "<b>"]}`), uint16(1))
	f.Add("\x00\x1b[2J", "\x00", []byte(`"\ud800\u0000"`), uint16(65535))
	f.Add(strings.Repeat("\x01", 1000), "\x01\x01", []byte(`null`), uint16(65535))
	f.Add(strings.Repeat("\x01", 200), "\x01\x01", []byte(`"`+strings.Repeat("\u2028", 20_000)+`"`), uint16(65535))
	f.Add("\u2028\"\\", "a\xff", []byte("{\"\xff\":\"\u2028\xc3\"}"), uint16(40_000))
	f.Add("\xff", "é", []byte(strings.Repeat("[", 5000)+strings.Repeat("]", 5000)), uint16(9000))
	f.Add("p1", "", []byte(`{"a":1e999,"a":-0}`), uint16(0))
	f.Fuzz(func(t *testing.T, name, text string, value []byte, times uint16) {
		text = strings.Repeat(text, min(int(times), 1+(128<<10)/(len(text)+1)))
		s := given(t, unlinked("ask"))
		if times%2 == 0 {
			s.env.Redact = func(_, text string) string { return text }
		}
		replayed := fold(fsm.State{}, throughStorage(t, s.decision.Events))
		for _, command := range hostile(name, text, value, 1+int(times)%fsm.MaxOptions) {
			if checkSentinel(t, s.when(command).err); s.err != nil {
				continue
			}
			replayed = fold(replayed, throughStorage(t, s.decision.Events))
			if _, err := json.Marshal(s.decision.Events); err != nil {
				t.Fatalf("%T: %v", command, err)
			}
			if got, want := meaning(t, replayed), meaning(t, s.state); !bytes.Equal(got, want) {
				t.Fatalf("after %T, the replay is\n%.2000q, not\n%.2000q", command, got, want)
			}
		}
	})
}

// meaning is a state's snapshot, after a round trip and with uniform escapes.
func meaning(t *testing.T, state fsm.State) []byte {
	state, err := fsm.FromSnapshot(snapshotOf(t, state))
	equal(t, "error", err, nil)
	var out bytes.Buffer
	json.HTMLEscape(&out, snapshotOf(t, state))
	return out.Bytes()
}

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
