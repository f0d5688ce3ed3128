package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

// fixture is a store with one denied request, and a database that is yet to be made.
type fixture struct {
	*testing.T
	dir, file string
	session   *turnstile.Session
}

func newFixture(t *testing.T) fixture {
	f := fixture{T: t, dir: t.TempDir(), file: filepath.Join(t.TempDir(), "requests.db")}
	store, err := embedded.Open(t.Context(), f.dir)
	f.ok(err)
	host, err := turnstile.New(store)
	f.ok(err)
	t.Cleanup(func() { f.ok(errors.Join(host.Close(), store.Close())) })
	f.session = host.Session("s")
	f.ok(f.session.Init(t.Context(), fsm.Init{}))
	f.ok(f.session.Deny(t.Context(), f.ask()))
	return f
}

func (f fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) ask() string {
	result, err := f.session.Do(f.Context(), fsm.Ask{Title: "private"})
	f.ok(err)
	return result.Permission
}

func (f fixture) updatesTo(want string) {
	f.Helper()
	if got, err := update(f.Context(), f.dir, f.file); got != want {
		f.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func (f fixture) content() []byte {
	data, err := os.ReadFile(f.file)
	f.ok(err)
	return data
}

func (f fixture) exec(statement string) {
	table, err := openRequests(f.Context(), f.file)
	f.ok(err)
	_, err = table.db.ExecContext(f.Context(), statement)
	f.ok(errors.Join(err, table.db.Close()))
}

func TestADatabaseThatIsKeptRestoredOrNewCatchesUp(t *testing.T) {
	f := newFixture(t)
	f.updatesTo("1 denied")
	backup := f.content()
	f.ask()
	f.updatesTo("1 denied, 1 pending")

	f.ok(os.WriteFile(f.file, backup, 0o600))
	f.updatesTo("1 denied, 1 pending")
	f.ok(os.Remove(f.file))
	f.updatesTo("1 denied, 1 pending")
}

func TestARowIsNotStoredWithoutItsCursor(t *testing.T) {
	f := newFixture(t)
	f.updatesTo("1 denied")
	f.ask()
	f.exec(`CREATE TRIGGER broken BEFORE INSERT ON cursors BEGIN SELECT RAISE(ABORT, 'broken'); END`)
	if _, err := update(t.Context(), f.dir, f.file); err == nil {
		t.Fatal("the update did not fail")
	}
	f.exec(`DROP TRIGGER broken`)
	f.updatesTo("1 denied, 1 pending")
}

func TestAnErasureReachesTheDatabaseFile(t *testing.T) {
	f := newFixture(t)
	f.updatesTo("1 denied")
	f.ok(f.session.Erase(t.Context()))
	f.updatesTo("no requests")
	if bytes.Contains(f.content(), []byte("private")) {
		t.Fatal("the file still holds the request's title")
	}
}

func TestAnotherStoreIsRefused(t *testing.T) {
	f := newFixture(t)
	f.updatesTo("1 denied")
	if _, err := update(t.Context(), t.TempDir(), f.file); !errors.Is(err, eventlog.ErrForeignCursor) {
		t.Fatalf("got %v", err)
	}
	f.updatesTo("1 denied")
}
