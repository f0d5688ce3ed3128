package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/logtest"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(role, os.Args[1], os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	logtest.Run(t, func(t *testing.T) eventlog.Log { return open(t, t.TempDir()) })
}

func TestCommitsAndIDOutliveTheServer(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	fill(t, first, "s", 3)
	ok(t, first.Close())

	second := open(t, dir)
	if second.ID() != first.ID() || len(history(t, second, "s")) != 3 {
		t.Fatalf("log %s has %d commits, want log %s with 3", second.ID(), len(history(t, second, "s")), first.ID())
	}
	if other := open(t, dir, embedded.WithNamespace("Default")); other.ID() == first.ID() || len(history(t, other, "s")) != 0 {
		t.Fatal("another namespace sees the same log")
	}
}

func TestFollowGoesOnThroughTakeovers(t *testing.T) {
	dir := t.TempDir()
	logs := []*embedded.Log{open(t, dir), open(t, dir), open(t, dir), open(t, dir)}
	follower := open(t, dir)
	next, stop := iter.Pull2(follower.Follow(t.Context(), 0, nil))
	defer stop()
	for i, log := range logs {
		fill(t, log, fmt.Sprint("s", i), 1)
		ok(t, log.Close())
		if commit, err, _ := next(); err != nil || commit.Position != eventlog.Position(i+1) {
			t.Fatalf("got position %d and %v, want position %d", commit.Position, err, i+1)
		}
	}
}

func TestOnlyTheOwnerCanReadTheSecret(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "new")
	open(t, dir)
	for path, want := range map[string]os.FileMode{dir: 0o700, filepath.Join(dir, "address.json"): 0o600, filepath.Join(dir, "jetstream"): 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v and %v, want mode %v", path, info, err, want)
		}
	}
}

func TestBadArgumentsAreRefusedAtOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(file, nil, 0o600))
	_, err := embedded.Open(t.Context(), file)
	fails(t, err, eventlog.ErrUnavailable)
	_, err = embedded.Open(t.Context(), "")
	fails(t, err, eventlog.ErrInvalid)
	_, err = embedded.Open(t.Context(), t.TempDir(), embedded.WithNamespace("a.b"))
	fails(t, err, eventlog.ErrInvalid)
}

func BenchmarkOpenAndClose(b *testing.B) {
	dir := b.TempDir()
	ok(b, open(b, dir).Close())
	for b.Loop() {
		ok(b, open(b, dir).Close())
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "turnstile")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// Any number of processes can do the same, on the same directory.
	store, err := embedded.Open(ctx, dir)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	fmt.Println(store.Append(ctx, logtest.Commit("sess_1", 1, 1), 0))
	// Output: 1 <nil>
}

// patient keeps a busy machine or the race detector from passing for an outage.
func patient() embedded.Option { return embedded.WithTimeout(3 * time.Minute) }

func open(t testing.TB, dir string, opts ...embedded.Option) *embedded.Log {
	t.Helper()
	log, err := embedded.Open(t.Context(), dir, append(opts, patient())...)
	ok(t, err)
	t.Cleanup(func() { ok(t, log.Close()) })
	return log
}

// fill starts a session with some commits, and returns their IDs.
func fill(t testing.TB, log eventlog.Log, session string, commits int) (ids []string) {
	t.Helper()
	var after eventlog.Position
	for i := range commits {
		commit := logtest.Commit(session, uint64(i+1), 1)
		position, err := log.Append(t.Context(), commit, after)
		ok(t, err)
		ids, after = append(ids, commit.ID), position
	}
	return ids
}

// history returns the IDs of a session's commits.
func history(t testing.TB, log eventlog.Log, session string) (ids []string) {
	t.Helper()
	for commit, err := range log.Read(t.Context(), session, 0) {
		ok(t, err)
		ids = append(ids, commit.ID)
	}
	return ids
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want one that matches %q", err, want)
	}
}
