package transcript_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/transcript"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const session = "会话-é"

func rpc(from, fields string) string {
	return fmt.Sprintf(`{"from":%q,"message":{"jsonrpc":"2.0",%s}}`, from, strings.ReplaceAll(fields, "$S", `"sessionId":"`+session+`"`))
}

func request(title string) string {
	return rpc("agent", `"id":0,"method":"session/request_permission","params":{$S,"toolCall":{"toolCallId":"c1","title":"`+title+`"},`+
		`"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}`)
}

func story() []string {
	return []string{
		rpc("client", `"id":1,"method":"session/new","params":{"cwd":"/project"}`),
		rpc("agent", `"id":1,"result":{$S,"modes":{"currentModeId":"ask","availableModes":[{"id":"ask"},{"id":"code"}]}}`),
		rpc("client", `"id":2,"method":"session/prompt","params":{$S,"prompt":[]}`),
		request("حذف <a>"),
		rpc("client", `"id":0,"result":{"outcome":{"outcome":"selected","optionId":"yes"}}`),
		rpc("agent", `"method":"session/update","params":{$S,"update":{"sessionUpdate":"current_mode_update","currentModeId":"code"}}`),
		rpc("agent", `"id":2,"result":{"stopReason":"end_turn"}`),
	}
}

func taskMode(task, mode string) string {
	return fmt.Sprintf(`{"type":"mode_update","taskId":%q,"currentModeId":%q}`, task, mode)
}

func file(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

type store struct {
	*testing.T
	host *turnstile.Host
}

func newStore(t *testing.T) store {
	host, err := turnstile.New(memlog.New())
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, host.Close()) })
	return store{t, host}
}

func (s store) try(text string) (transcript.Stats, error) {
	return transcript.Import(s.Context(), s.host, strings.NewReader(text), transcript.Config{})
}

func (s store) load(text string) transcript.Stats {
	s.Helper()
	stats, err := s.try(text)
	testkit.OK(s.T, err)
	return stats
}

func (s store) state(id string) fsm.State {
	s.Helper()
	state, err := s.host.Session(id).State(s.Context())
	testkit.OK(s.T, err)
	return state
}

// log is the story's events, without what differs between stores.
func (s store) log() (events []string) {
	s.Helper()
	for event, err := range s.host.Session(session).Events(s.Context(), 0) {
		testkit.OK(s.T, err)
		data, err := json.Marshal(event.Data)
		testkit.OK(s.T, err)
		events = append(events, fmt.Sprint(event.Type(), event.Actor, gjson.GetBytes(data, "[title,outcome,mode]")))
	}
	return events
}

func cleanLog(t *testing.T) []string {
	s := newStore(t)
	s.load(file(story()...))
	testkit.Same(t, s.state(session).Mode, "code")
	return s.log()
}

func TestEveryLayoutIsTheSameSource(t *testing.T) {
	lines, want := story(), cleanLog(t)
	each := func(change func(string) string) (changed []string) {
		for _, line := range lines {
			changed = append(changed, change(line))
		}
		return changed
	}
	encoded := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(strings.Join(lines, "\r\n"))
		testkit.OK(t, err)
		return text
	}
	bare := each(func(line string) string { return gjson.Get(line, "message").Raw })
	pretty := each(func(line string) string { return gjson.Get(line, `@pretty:{"sortKeys":true}`).Raw })
	batch := bare[5] + "," + bare[6]
	for name, text := range map[string]string{
		"bom, crlf and blank lines": "\uFEFF" + strings.Join(lines, "\r\n \r\n"),
		"cr":                        strings.Join(lines, "\r"),
		"bare":                      file(bare...),
		"pretty and sorted":         file(pretty...),
		"array":                     "[\n" + strings.Join(pretty, ",") + "]",
		"escapes":                   strings.ReplaceAll(file(lines...), "é", `\u00e9`),
		"bare batch":                file(bare[:5]...) + "[" + batch + "]",
		"batch in an array":         "[" + strings.Join(bare[:5], ",") + ",[" + batch + "]]",
		"wrapped batch":             file(lines[:5]...) + `{"from":"agent","message":[` + batch + "]}",
		"utf-16le":                  encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"utf-16be":                  encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"utf-16le without a bom":    encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"utf-16be without a bom":    encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"utf-32le":                  encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"utf-32be without a bom":    encoded(utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			stats := s.load(text)
			testkit.Same(t, []int{stats.Messages, stats.Sessions, stats.Events}, []int{len(lines), 1, len(want)})
			testkit.Same(t, s.log(), want)
			testkit.Same(t, s.load(file(lines...)).Events, 0)
		})
	}
}

func TestAMendedFileAddsOnlyTheRest(t *testing.T) {
	want := cleanLog(t)
	for bad := range story() {
		s, broken := newStore(t), story()
		broken[bad] = broken[bad][:25]
		_, err := s.try(file(broken...))
		if got, ok := errors.AsType[*transcript.LineError](err); !ok || got.Line != bad+1 {
			t.Fatalf("got %v, want line %d", err, bad+1)
		}
		s.load(file(story()...))
		testkit.Same(t, s.log(), want)
	}
}

func TestAGrowingFileAddsOnlyTheRest(t *testing.T) {
	s := newStore(t)
	for n := range story() {
		s.load(file(story()[:n+1]...))
	}
	testkit.Same(t, s.log(), cleanLog(t))
}

func TestAShortenedCopyAddsNothing(t *testing.T) {
	s := newStore(t)
	s.load(file(story()...))
	for n := range story() {
		testkit.Same(t, s.load(file(story()[:n+1]...)).Events, 0)
	}
}

func TestAFileThatOnlyStartsTheSameIsImported(t *testing.T) {
	s := newStore(t)
	s.load(file(taskMode("t", "a"), taskMode("t", "b"), taskMode("t", "c")))
	s.load(file(taskMode("t", "a"), taskMode("t", "x")))
	testkit.Same(t, s.state("t").Mode, "x")
}

func TestImportsAtTheSameTimeAddUpToOne(t *testing.T) {
	s := newStore(t)
	errs := make([]error, 8)
	var imports sync.WaitGroup
	for i := range errs {
		imports.Go(func() { _, errs[i] = s.try(file(story()...)) })
	}
	imports.Wait()
	testkit.OK(t, errors.Join(errs...))
	testkit.Same(t, s.log(), cleanLog(t))
}

func TestASecondImportUndoesNoLaterChange(t *testing.T) {
	s, text := newStore(t), file(taskMode("t1", "plan"), taskMode("t2", "plan"), taskMode("t1", "plan"))
	s.load(text)
	testkit.OK(t, s.host.Session("t1").SetMode(t.Context(), "auto"))
	stats := s.load(text)
	testkit.Same(t, []int{stats.Skipped, stats.Events}, []int{3, 0})
	testkit.Same(t, s.state("t1").Mode, "auto")
}

func TestRequestsOfDifferentTranscriptsStayApart(t *testing.T) {
	s := newStore(t)
	s.load(request("first"))
	s.load(file(request("second"), story()[4]))
	pending := s.state(session).Pending
	testkit.Same(t, len(pending), 1)
	testkit.Same(t, pending[0].Title, "first")
}

func TestATaskStreamIsAnsweredAcrossFiles(t *testing.T) {
	s := newStore(t)
	s.load(`{"type":"permission_request","taskId":"t","requestId":"r1","options":["allow"]}`)
	s.load(`{"type":"permission_response","taskId":"t","requestId":"r1","response":{"decision":"allow"}}`)
	resolution, _ := s.state("t").Resolution("p1")
	testkit.Same(t, resolution.Outcome, fsm.Allowed)
}

func TestWhatTheRulesRefuseIsABadLine(t *testing.T) {
	for _, bad := range []string{`{"type":"permission_request","taskId":"t","requestId":"` + strings.Repeat("r", fsm.MaxNameBytes+1) + `"}`, taskMode(strings.Repeat("t", 300), "plan")} {
		s := newStore(t)
		_, err := s.try(file(taskMode("t", "plan"), "", bad, taskMode("t", "yolo")))
		if got, ok := errors.AsType[*transcript.LineError](err); !ok || got.Line != 3 {
			t.Fatalf("got %v", err)
		}
		testkit.Same(t, s.state("t").Mode, "plan")
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]error{
		"": transcript.ErrEmpty, "\uFEFF \r\n": transcript.ErrEmpty, "[]": transcript.ErrEmpty,
		"id,mode\n1,plan": transcript.ErrFormat, "\x1f\x8b\x08": transcript.ErrFormat, "[1,2]": transcript.ErrFormat,
		`{"name":"x"}`: transcript.ErrFormat, `{"type":"user"}{"type":"assistant"}`: transcript.ErrFormat,
	} {
		if _, err := newStore(t).try(text); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func TestHalfACharacterIsABadLine(t *testing.T) {
	_, err := newStore(t).try("\x00\x00")
	refusedAt(t, err, 1, "middle of a character")
	testkit.Same(t, errors.Is(err, transcript.ErrMalformed), true)
}

func TestAStreamLeavesNoCopyBehind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	s := newStore(t)
	_, err := transcript.Import(t.Context(), s.host, iotest.HalfReader(strings.NewReader(file(story()...))), transcript.Config{})
	testkit.OK(t, err)
	testkit.Same(t, s.log(), cleanLog(t))
	_, err = transcript.Import(t.Context(), s.host, iotest.ErrReader(io.ErrClosedPipe), transcript.Config{})
	testkit.Same(t, errors.Is(err, io.ErrClosedPipe), true)
	left, err := os.ReadDir(dir)
	testkit.OK(t, err)
	testkit.Same(t, len(left), 0)
}

func TestACancelledImportCanBeContinued(t *testing.T) {
	s, text := newStore(t), file(slices.Repeat([]string{taskMode("t", "plan"), taskMode("t", "auto")}, 100)...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	first, err := transcript.Import(ctx, s.host, strings.NewReader(text), transcript.Config{Progress: func(transcript.Stats) { cancel() }})
	if !errors.Is(err, context.Canceled) || first.Messages == 0 {
		t.Fatalf("got %+v, %v", first, err)
	}
	testkit.Same(t, s.load(text).Skipped, first.Messages)
	testkit.Same(t, s.state("t").Version, 201)
}

func TestAnExportIsRestored(t *testing.T) {
	from, to := newStore(t), newStore(t)
	from.load(file(story()...))
	var export bytes.Buffer
	_, err := from.host.Export(t.Context(), &export)
	testkit.OK(t, err)
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(export.String())
	testkit.OK(t, err)
	testkit.Same(t, to.load(text).Format, transcript.Export)
	testkit.Same(t, to.log(), from.log())
	testkit.Same(t, to.load(file(story()...)).Events, 0)
}

func BenchmarkImport(b *testing.B) {
	chunk := rpc("agent", `"method":"session/update","params":{$S,"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Some words."}}}`)
	text := file(story()[:3]...) + strings.Repeat(chunk+"\n", 10_000) + file(story()[3:]...)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		host, err := turnstile.New(memlog.New())
		if err != nil {
			b.Fatal(err)
		}
		_, err = transcript.Import(b.Context(), host, strings.NewReader(text), transcript.Config{})
		if err := errors.Join(err, host.Close()); err != nil {
			b.Fatal(err)
		}
	}
}
