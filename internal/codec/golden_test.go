package codec_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

var update = flag.Bool("update", false, "write the golden files again; what they held must stay readable")

var (
	moment   = time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	operator = fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := "testdata/" + name
	if *update {
		must(0, os.WriteFile(path, []byte(got), 0o644))
	}
	if diff := cmp.Diff(strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n"), got); diff != "" {
		t.Fatalf("the stored format has changed (-%s +now):\n%s", path, diff)
	}
}

// fill sets every field, and each string to its Go name, so that the golden file
// shows a field that is added, renamed or swapped.
func fill(v reflect.Value, name string) {
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(moment))
		return
	case json.RawMessage:
		v.SetBytes([]byte(`{"any":"<json>"}`))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, field.Name)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), name)
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"key": "value"}))
	case reflect.String:
		v.SetString(name)
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}

// store returns the stored form of events, and checks that it reads back the same.
func store(t *testing.T, events ...fsm.Event) ([]byte, eventlog.Commit) {
	t.Helper()
	commit := must(codec.Commit(operator, events))
	commit.ID = "AAAAAAAAAAAAAAAA"
	data := must(eventlog.Encode(commit))
	if read := must(codec.Events(must(eventlog.Decode(data)), events[0].Version-1)); !reflect.DeepEqual(read, events) {
		t.Fatalf("stored %+v\n  read %+v", events, read)
	}
	return data, commit
}

// laterFormats has the events that, with every field set, shut out the first release.
var laterFormats = map[string]int{"policy_applied": 2, "frozen": 2, "unfrozen": 2, "mandate_changed": 2, "permission_requested": 2, "hooks_attached": 2}

func TestEveryEventKeepsItsStoredForm(t *testing.T) {
	var lines strings.Builder
	for _, name := range fsm.EventTypes() {
		empty := must(fsm.DecodePayload(name, []byte("{}"), json.Unmarshal))
		full := reflect.New(reflect.TypeOf(empty)).Elem()
		fill(full, "")
		event := fsm.Event{Session: "s", Version: 1, Time: moment, Actor: operator, Last: true, Data: full.Interface().(fsm.Payload)}
		_, commit := store(t, event)
		if want := max(1, laterFormats[name]); commit.MinWriter != want || commit.Format != want {
			t.Errorf("%s is in format %d and asks for a writer of %d, want %d", name, commit.Format, commit.MinWriter, want)
		}
		fmt.Fprintf(&lines, "%s %s\n", name, commit.Records[0].Data)

		var published fsm.Event
		must(0, published.UnmarshalJSON(must(event.MarshalJSON())))
		if published.Last = true; !reflect.DeepEqual(published, event) {
			t.Errorf("published %+v\n     read %+v", event, published)
		}
	}
	golden(t, "events.golden", lines.String())
}

// A host that does not know a field leaves it out of its snapshots, so a new one needs a
// new fsm.FoldVersion, and with it a new golden file.
func TestASnapshotKeepsItsStoredFormWithinAFoldVersion(t *testing.T) {
	var state fsm.State
	fill(reflect.ValueOf(&state).Elem(), "")
	snapshot := must(state.Snapshot())
	if read := must(codec.State(snapshot)); !reflect.DeepEqual(read, state) {
		t.Errorf("stored %+v\n  read %+v", state, read)
	}
	golden(t, fmt.Sprintf("snapshot.fold%d.golden", fsm.FoldVersion), string(snapshot)+"\n")
}

// The commit comes from the rules, so this also pins a fingerprint and a digest,
// which later releases compare with their own.
func TestACommitKeepsItsStoredForm(t *testing.T) {
	env := fsm.Env{Session: "sess_1", Time: moment, Actor: operator, Trace: "trace_1"}
	state := must(fsm.Decide(fsm.State{}, fsm.Init{Mode: "plan", Policy: fsm.Policy{Auto: true}}, env)).State
	env.Key = "key_1"
	ask := fsm.Ask{Title: "make", Kind: fsm.KindExecute, ToolCall: "call_1", Input: []byte(`{"command": "make && make test"}`)}
	asked, _ := store(t, must(fsm.Decide(state, ask, env)).Events...)
	env.Key = ""
	mark := fsm.Import{Mark: fsm.Mark{Source: "source_1", Count: 2, Hash: "hash_1"}, Always: true}
	imported, _ := store(t, must(fsm.Decide(state, mark, env)).Events...)
	golden(t, "commit.golden", fmt.Sprintf("%s\n%s\n", asked, imported))
}

// demanding is an event of a later release, which asks for a writer by one of its fields.
type demanding struct {
	fsm.TurnStarted
	Needs int
}

func (d demanding) MinWriter() int { return d.Needs }

func TestACommitAsksForTheHighestWriterOfItsEvents(t *testing.T) {
	for want, payloads := range map[int][]fsm.Payload{
		1: {fsm.TurnStarted{}, demanding{}},
		2: {fsm.TurnStarted{}, demanding{Needs: 2}},
		3: {demanding{Needs: 2}, demanding{Needs: 3}, demanding{Needs: 1}, fsm.TurnStarted{}},
	} {
		var events []fsm.Event
		for _, payload := range payloads {
			events = append(events, fsm.Event{Data: payload})
		}
		if commit := must(codec.Commit(operator, events)); commit.MinWriter != want {
			t.Errorf("%+v ask for format %d, want %d", payloads, commit.MinWriter, want)
		}
	}
}

func TestOnlyATombstoneMayFollowAGap(t *testing.T) {
	for _, c := range []struct {
		data    fsm.Payload
		version uint64
		damaged bool
	}{
		{fsm.TurnStarted{}, 6, false}, {fsm.TurnStarted{}, 5, true}, {fsm.TurnStarted{}, 7, true},
		{fsm.SessionErased{}, 9, false}, {fsm.SessionErased{}, 5, true},
	} {
		if err := codec.CheckOrder(fsm.Event{Version: c.version, Data: c.data}, 5); errors.Is(err, eventlog.ErrCorrupt) != c.damaged {
			t.Errorf("%T at version %d after 5: %v", c.data, c.version, err)
		}
	}
}
