package rig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/fsm"
)

// Patience is how long a test waits for anything.
const Patience = time.Minute

// Elsewhere returns a session as an operator's host on the directory has it.
func Elsewhere(t *testing.T, dir string, id acp.SessionId) *turnstile.Session {
	store := Must(embedded.Open(t.Context(), dir))(t)
	t.Cleanup(func() { Check(t, store.Close()) })
	host := Must(turnstile.New(store, turnstile.WithActor(fsm.Actor{Kind: fsm.ActorUser, ID: "operator"})))(t)
	t.Cleanup(func() { Check(t, host.Close()) })
	return host.Session(string(id))
}

// Notes returns what the example agent has written in a directory.
func Notes(t *testing.T, cwd string) string {
	notes, err := os.ReadFile(filepath.Join(cwd, "NOTES.md"))
	if !errors.Is(err, fs.ErrNotExist) {
		Check(t, err)
	}
	return string(notes)
}

// Next receives a value, or fails the test.
func Next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

// Must returns a call's value, or fails the test.
func Must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check fails the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test on a difference.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
