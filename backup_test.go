package turnstile_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
)

// site is a store, as its operator sees it.
type site struct {
	*turnstile.Host
	t *testing.T
}

func newSite(t *testing.T) site { return siteOn(t, memlog.New()) }

func siteOn(t *testing.T, log eventlog.Log) site {
	host, err := turnstile.New(log, turnstile.WithoutSweep())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = host.Close() })
	return site{host, t}
}

func (s site) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// work creates a session with some settled requests, and one that is pending.
func (s site) work(id string, settled int) site {
	s.t.Helper()
	ctx, session := s.t.Context(), s.Session(id)
	s.ok(session.Init(ctx, fsm.Init{Mode: "ask", Labels: map[string]string{"team": "a", "tier": "b"}}))
	for i := range settled + 1 {
		ask := fsm.Ask{Title: "private <" + id + ">", Input: json.RawMessage(`{"n": 1}`), Options: []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}}}
		result, err := session.Do(ctx, ask, turnstile.Key(fmt.Sprint("ask", i)), turnstile.Trace("trace-1"))
		if s.ok(err); i < settled {
			s.ok(session.Deny(ctx, result.Permission, turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"})))
		}
	}
	return s
}

func (s site) export() string {
	s.t.Helper()
	var out bytes.Buffer
	_, err := s.Export(s.t.Context(), &out)
	s.ok(err)
	return out.String()
}

func (s site) restore(export string) (turnstile.Progress, error) {
	return s.Restore(s.t.Context(), strings.NewReader(export))
}

func (s site) mustRestore(export string) turnstile.Progress {
	s.t.Helper()
	done, err := s.restore(export)
	s.ok(err)
	return done
}

func (s site) holds(export string) {
	s.t.Helper()
	if got := s.export(); got != export {
		s.t.Fatalf("the store holds\n%s\nand should hold\n%s", got, export)
	}
}

func (s site) keys(bucket eventlog.BucketName) int {
	keys, err := s.Log().Bucket(bucket).Keys(s.t.Context(), "")
	s.ok(err)
	return len(keys)
}

// forge appends a commit that no host would write, after a session's newest.
func (s site) forge(id string, edit func(*eventlog.Commit)) {
	s.t.Helper()
	var last eventlog.Commit
	for commit, err := range s.Log().Read(s.t.Context(), id, 0) {
		s.ok(err)
		last = commit
	}
	next := last
	next.ID, next.Version, next.Meta = last.ID+"+", last.Version+uint64(len(last.Records)), nil
	next.Records = []eventlog.Record{{Type: "from_the_future", Data: json.RawMessage(`{}`)}}
	edit(&next)
	_, err := s.Log().Append(s.t.Context(), next, last.Position)
	s.ok(err)
}

func forgedEvent(eventType, data string) func(*eventlog.Commit) {
	return func(c *eventlog.Commit) {
		c.Records = []eventlog.Record{{Type: eventType, Data: json.RawMessage(data)}}
	}
}

func TestARestoreIsAnExactCopyAndCanBeRepeated(t *testing.T) {
	source := newSite(t).work("a.b", 2).work("会话", 1)
	source.ok(source.Session("a.b").SetModel(t.Context(), "large"))
	source.forge("会话", func(*eventlog.Commit) {})
	export, copied := source.export(), newSite(t)

	if done := copied.mustRestore(export); done.Sessions != 2 || done.Added != done.Events || done.Commits != strings.Count(export, "\n")-2 {
		t.Errorf("the first restore did %+v", done)
	}
	if done := copied.mustRestore("\ufeff" + strings.ReplaceAll(export, "\n", "\r\n\r\n")); done.Added != 0 {
		t.Errorf("the second restore did %+v", done)
	}
	copied.holds(export)
	copied.ok(copied.Session("a.b").Allow(t.Context(), "p3"))
	if done := copied.mustRestore(export); done.Added != 0 {
		t.Errorf("a restore into a store that has moved on did %+v", done)
	}
}

func TestAnExportIsReadInAnyLayout(t *testing.T) {
	export := newSite(t).work("a", 1).work("b", 0).export()
	array := "[" + strings.ReplaceAll(strings.TrimSpace(export), "\n", ",") + "]"
	var pretty, prettyArray bytes.Buffer
	for line := range strings.Lines(export) {
		if err := json.Indent(&pretty, []byte(line), "", "  "); err != nil {
			t.Fatal(err)
		}
	}
	if err := json.Indent(&prettyArray, []byte(array), " ", "\t"); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{pretty.String(), array, "\n" + prettyArray.String() + "\n", strings.TrimSuffix(array, "]"), strings.ReplaceAll(export, "\n", "\r")} {
		s := newSite(t)
		s.mustRestore(text)
		s.holds(export)
	}
}

func TestACommitThatIsNotUTF8IsRestoredAsItWasStored(t *testing.T) {
	source := newSite(t).work("a", 0)
	source.forge("a", forgedEvent("later", "{\"text\":\"\xff\"}"))
	export, copied := source.export(), newSite(t)
	if !strings.Contains(export, "\xff") {
		t.Fatalf("the export has lost the byte:\n%s", export)
	}
	copied.mustRestore(export)
	copied.holds(export)
}

func TestALargeRestoreKeepsEachSessionAndTheOrderOfItsStart(t *testing.T) {
	const inOrder, sessions, commits = 20_000, 500, 21_000
	lines := []string{`{"turnstileExport":1}`}
	for i := range commits {
		lines = append(lines, fmt.Sprintf(`{"format":1,"minWriter":1,"id":"c%d","session":"s%d","version":%d,`+
			`"time":"2026-01-02T15:04:05Z","actor":{"kind":"user","id":"operator"},"events":[{"type":"later","data":{}}]}`, i, i%sessions, i/sessions+1))
	}
	lines = append(lines, fmt.Sprintf(`{"turnstileExportEnd":{"commits":%d}}`, commits))
	s := newSite(t)
	const cut = commits - 300
	if done, err := s.restore(strings.Join(lines[:1+cut], "\n")); !errors.Is(err, turnstile.ErrBadExport) || done.Added != cut {
		t.Fatalf("a cut export did %+v, %v", done, err)
	}
	if done := s.mustRestore(strings.Join(lines, "\n")); done.Added != commits-cut || done.Commits != commits {
		t.Fatalf("the whole export did %+v", done)
	}
	// Exporting checks the order of each session's versions.
	got := strings.Split(strings.TrimSpace(s.export()), "\n")
	if !slices.Equal(got[:1+inOrder], lines[:1+inOrder]) {
		t.Error("the start is in another order")
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(lines))) {
		t.Error("the commits differ")
	}
}

func TestAnEmptyStoreExportsAndRestores(t *testing.T) {
	const want = `{"turnstileExport":1}` + "\n" + `{"turnstileExportEnd":{"commits":0}}` + "\n"
	empty := newSite(t)
	empty.mustRestore(want)
	empty.holds(want)
}

func TestEveryCutOfAnExportIsNoticedAndCanBeContinued(t *testing.T) {
	export := newSite(t).work("a", 1).work("b", 0).export()
	for cut := range len(export) - 1 {
		if cut%53 != 0 && export[cut] != '\n' {
			continue
		}
		s := newSite(t)
		if _, err := s.restore(export[:cut]); !errors.Is(err, turnstile.ErrBadExport) {
			t.Fatalf("cut at byte %d: got %v", cut, err)
		}
		s.mustRestore(export)
		s.holds(export)
	}
}

func TestRestoreNamesTheBadLine(t *testing.T) {
	export := newSite(t).work("a", 1).export()
	lines := strings.SplitAfter(export, "\n")
	for want, text := range map[string]string{
		"line 1: the export is damaged: it does not start":         strings.Join(lines[1:], ""),
		"line 3: the export is damaged: in session \"a\", version": lines[0] + lines[1] + lines[3],
		"line 3: the export is damaged: it should have 4 commits":  lines[0] + lines[1] + lines[5],
		"line 2: the export is damaged: invalid input":             lines[0] + "{}\n",
		"line 2: the export is damaged: the line is over":          lines[0] + `{"` + strings.Repeat("x", 9*eventlog.MaxCommitBytes),
		"line 2: the export is damaged: the line is cut short":     lines[0] + `"` + strings.Repeat("x", 9*eventlog.MaxCommitBytes),
		"line 7: the export is damaged: the line is cut short":     export + "x",
		"line 7: the export is damaged: there is more":             export + export,
	} {
		_, err := newSite(t).restore(text)
		if !errors.Is(err, turnstile.ErrBadExport) || errors.Is(err, eventlog.ErrCorrupt) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestALaterFormatIsNeitherExportedNorRestored(t *testing.T) {
	s := newSite(t).work("a", 0)
	export := s.export()
	for _, later := range []string{strings.Replace(export, `"format":1`, fmt.Sprint(`"format":`, eventlog.Format+1), 1), `{"turnstileExport":2}`} {
		if _, err := newSite(t).restore(later); !errors.Is(err, turnstile.ErrTooOld) {
			t.Errorf("restore: %v", err)
		}
	}
	s.forge("a", func(c *eventlog.Commit) { c.Format = eventlog.Format + 1 })
	var out bytes.Buffer
	if _, err := s.Export(t.Context(), &out); !errors.Is(err, turnstile.ErrTooOld) || strings.Contains(out.String(), "turnstileExportEnd") {
		t.Errorf("export: %v, after %s", err, &out)
	}
}

func TestASessionWithAnotherHistoryIsLeftAlone(t *testing.T) {
	source := newSite(t).work("shared", 0)
	target := newSite(t)
	target.mustRestore(source.export())
	source.ok(source.Session("shared").Allow(t.Context(), "p1"))
	source.ok(source.Session("shared").SetModel(t.Context(), "large"))
	target.ok(target.Session("shared").Deny(t.Context(), "p1"))
	source.work("other", 0)

	_, err := target.restore(source.export())
	if !errors.Is(err, turnstile.ErrDiverged) || !strings.Contains(err.Error(), `"shared"`) {
		t.Fatalf("got %v", err)
	}
	state, err := target.Session("shared").State(t.Context())
	if resolution, _ := state.Resolution("p1"); err != nil || resolution.Outcome != fsm.Denied || state.Model != "" {
		t.Errorf("the session is now %+v, %v", state, err)
	}
	_, err = target.Session("other").State(t.Context())
	target.ok(err)
}

func TestErasureSurvivesRestores(t *testing.T) {
	source := newSite(t).work("a", 1)
	before := source.export()
	source.forge("a", forgedEvent("session_erased", `{}`))
	during := source.export()
	source.ok(source.Session("a").Erase(t.Context()))
	after := source.export()

	for _, export := range []string{during, after} {
		target := newSite(t)
		target.mustRestore(export)
		target.mustRestore(before)
		target.holds(after)
		if _, err := target.Session("a").State(t.Context()); !errors.Is(err, fsm.ErrErased) || strings.Contains(after, "private") {
			t.Errorf("got %v, from %s", err, after)
		}
	}

	live := newSite(t).work("a", 0)
	own := live.export()
	if _, err := live.restore(after); !errors.Is(err, turnstile.ErrDiverged) {
		t.Errorf("a tombstone over a live session: %v", err)
	}
	live.holds(own)
}

func TestRestoreLeavesSnapshotsAndCheckpoints(t *testing.T) {
	target := newSite(t)
	target.mustRestore(newSite(t).work("long", 700).work("short", 1).export())
	found, err := target.Verify(t.Context())
	if err != nil || found.Snapshots != 1 || found.Checkpoints != 3 || len(found.Problems) > 0 {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestExportReportsProgressAndStopsWithItsContext(t *testing.T) {
	s := newSite(t).work("a", 3)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	done, err := s.Export(ctx, &bytes.Buffer{}, turnstile.OnProgress(func(p turnstile.Progress) {
		if p.Commits == 2 {
			cancel()
		}
	}))
	if !errors.Is(err, context.Canceled) || done.Commits != 2 {
		t.Errorf("got %+v, %v", done, err)
	}
}
