package turnstile_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

// finds checks that Verify lists exactly these problems, each given as part of
// "session: cause; remedy".
func (s site) finds(want ...string) turnstile.Verification {
	s.t.Helper()
	found, err := s.Verify(s.t.Context())
	s.ok(err)
	says := func(p turnstile.Problem, text string) bool {
		return strings.Contains(fmt.Sprintf("%s: %s; %s", p.Session, p.Cause, p.Remedy), text)
	}
	if !slices.EqualFunc(found.Problems, want, says) {
		s.t.Fatalf("verify found %+v, want %q", found.Problems, want)
	}
	return found
}

func (s site) rebuild() turnstile.Progress {
	s.t.Helper()
	read, err := s.Rebuild(s.t.Context())
	s.ok(err)
	return read
}

// tamper rewrites a stored snapshot or checkpoint, and keeps its checksum right.
func (s site) tamper(store checkpoint.Store, name string, edit func(*eventlog.Cursor, []byte) []byte) {
	s.t.Helper()
	store.Log = s.Log()
	cursor, data, err := store.Load(s.t.Context(), name)
	if err != nil || data == nil {
		s.t.Fatalf("there is no %s to tamper with: %v", name, err)
	}
	data = edit(&cursor, data)
	s.ok(store.Delete(s.t.Context(), name))
	s.ok(store.Save(s.t.Context(), name, cursor, data))
}

func storedSnapshots() checkpoint.Store {
	return checkpoint.Store{Bucket: eventlog.Snapshots, Version: fmt.Sprintf("format %d, fold %d", eventlog.Format, fsm.FoldVersion)}
}

func storedCheckpoints() checkpoint.Store {
	return checkpoint.Store{Bucket: eventlog.Checkpoints, Version: "1"}
}

func widenMode(_ *eventlog.Cursor, data []byte) []byte {
	return bytes.ReplaceAll(data, []byte(`"mode":"ask"`), []byte(`"mode":"yolo"`))
}

// settledSite returns a site whose snapshots and checkpoints are all written.
func settledSite(t *testing.T) site {
	writer := newSite(t).work("long", 60).work("short", 1)
	writer.ok(writer.Close())
	s := siteOn(t, writer.Log())
	s.rebuild()
	return s
}

func TestASoundStoreVerifiesAndRebuildsToTheSame(t *testing.T) {
	s := settledSite(t).work("erased", 1)
	s.ok(s.Session("erased").Erase(t.Context()))
	s.ok(s.Session("long").Allow(t.Context(), "p61"))
	export := s.export()
	found := s.finds()
	if found.Sessions != 3 || found.Snapshots != 1 || found.Checkpoints != 3 {
		t.Errorf("verify read %+v", found)
	}
	if read := s.rebuild(); read != found.Progress {
		t.Errorf("rebuild read %+v, and verify %+v", read, found.Progress)
	}
	if again := s.finds(); again.Snapshots != 1 || again.Checkpoints != 3 {
		t.Errorf("after a rebuild verify read %+v", again)
	}
	s.holds(export)
}

func TestAnEmptyStoreVerifiesAndRebuilds(t *testing.T) {
	s := newSite(t)
	if read := s.rebuild(); read != (turnstile.Progress{}) || s.keys(eventlog.Snapshots) > 0 {
		t.Errorf("rebuild read %+v", read)
	}
	s.finds()
}

func TestVerifyListsEveryFaultOfTheLog(t *testing.T) {
	s := newSite(t).work("gap", 0).work("clock", 0).work("twice", 1).work("garbled", 0).work("unfinished", 0).work("later", 0)
	s.forge("gap", func(c *eventlog.Commit) { c.Version += 5 })
	s.forge("clock", func(c *eventlog.Commit) { c.Time = c.Time.Add(-time.Hour) })
	s.forge("twice", forgedEvent("permission_resolved", `{"permission":"p1","outcome":"allowed"}`))
	s.forge("garbled", forgedEvent("mode_changed", `{"mode":7}`))
	s.forge("garbled", func(*eventlog.Commit) {})
	s.forge("later", func(c *eventlog.Commit) { c.Format, c.MinWriter = 9, 9 })
	s.forge("unfinished", forgedEvent("session_erased", `{}`))
	s.finds("gap: version", "is dated before", `settles request "p1"`, "garbled: a commit cannot be read",
		"later: the commit needs format 9", "unfinished: its erasure was interrupted")

	for _, id := range []string{"gap", "clock", "twice", "garbled", "unfinished"} {
		s.ok(s.Session(id).Erase(t.Context()))
	}
	s.finds("verify with a later release")
}

func TestVerifyGoesOnPastACommitThatCannotBeRead(t *testing.T) {
	s := newSite(t).work("a", 1).work("b", 0)
	s.forge("b", func(c *eventlog.Commit) { c.Version++ })
	siteOn(t, testkit.Rotten(s.Log(), 2)).finds("a: a commit cannot be read", "b: version")
	siteOn(t, testkit.Rotten(s.Log(), 7)).finds("b: a commit cannot be read")
}

func TestRebuildMendsAWrongSnapshotAndCheckpoint(t *testing.T) {
	s := settledSite(t)
	s.tamper(storedSnapshots(), "long", widenMode)
	s.tamper(storedCheckpoints(), new(projections.Sessions).Name(), widenMode)
	s.finds("long: its snapshot differs", "leads to another state than the log does; rebuild")

	modes := func() string {
		state, err := s.Session("long").State(t.Context())
		s.ok(err)
		page, err := s.Sessions(t.Context(), projections.Query{})
		s.ok(err)
		return state.Mode + " " + page.Items[0].Mode
	}
	if got := modes(); got != "yolo yolo" {
		t.Fatalf("the tampering gave %s", got)
	}
	s.rebuild()
	if got := modes(); got != "ask ask" {
		t.Errorf("after a rebuild the host reads %s", got)
	}
	s.finds()
}

func TestVerifyNoticesThatTheLogHasLostItsEnd(t *testing.T) {
	s := settledSite(t)
	s.tamper(storedCheckpoints(), new(inbox.Queue).Name(), func(cursor *eventlog.Cursor, data []byte) []byte {
		*cursor = eventlog.CursorAt(s.Log(), cursor.Position()+5)
		return data
	})
	s.tamper(storedSnapshots(), "long", func(cursor *eventlog.Cursor, data []byte) []byte {
		*cursor = eventlog.CursorAt(s.Log(), 1000)
		return data
	})
	s.finds("which the log has lost", "has seen more")
	s.rebuild()
	s.finds()
}

func TestVerifyFindsTheSnapshotOfAnErasedSession(t *testing.T) {
	s := settledSite(t)
	s.forge("long", forgedEvent("session_erased", `{}`))
	head, err := s.Log().Head(t.Context())
	s.ok(err)
	s.ok(s.Log().Purge(t.Context(), "long", head))
	s.finds("its snapshot is still stored; erase the session again")
	s.ok(s.Session("long").Erase(t.Context()))
	s.finds()
}

func TestACheckpointInsideACommitVerifies(t *testing.T) {
	s := newSite(t).work("a", 0)
	var sessions projections.Sessions
	for entry, err := range s.Events(t.Context(), eventlog.Cursor{}) {
		s.ok(err)
		s.ok(sessions.Apply(t.Context(), entry.Event))
		data, err := sessions.Checkpoint()
		s.ok(err)
		store := storedCheckpoints()
		store.Log = s.Log()
		s.ok(store.Save(t.Context(), sessions.Name(), entry.Cursor, data))
		if found := s.finds(); found.Checkpoints != 1 {
			t.Fatalf("verify read %+v", found)
		}
	}
}

func TestVerifyAndRebuildWorkBesideAWriter(t *testing.T) {
	s := settledSite(t)
	var writing sync.WaitGroup
	defer writing.Wait()
	writer := siteOn(t, s.Log())
	writing.Go(func() {
		for i := range 600 {
			if err := writer.Session("long").SetModel(t.Context(), fmt.Sprint("m", i)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for range 5 {
		s.finds()
		s.rebuild()
	}
}

func TestRebuildKeepsTheCheckpointsOfOthers(t *testing.T) {
	s := settledSite(t)
	runner := projections.Start(s.Log(), projections.Config{}, &projections.Audit{})
	s.ok(runner.Sync(t.Context()))
	s.ok(runner.Close())
	before := s.keys(eventlog.Checkpoints)
	if s.rebuild(); s.keys(eventlog.Checkpoints) != before || before != 4 {
		t.Errorf("of %d checkpoints, %d are left", before, s.keys(eventlog.Checkpoints))
	}
}
