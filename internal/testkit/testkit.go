// Package testkit holds what the tests of several packages share: checks, hosts that
// close with their test, and logs that fail when they are told to.
package testkit

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
)

// Failer is a test, or one run of a property test.
type Failer interface {
	Helper()
	Fatal(...any)
}

// OK ends the test on an error.
func OK(t Failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns a call's value, and panics on its error. It cannot take the test,
// since a call with two results must be the only argument.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Same ends the test unless two values are equal.
func Same[T any](t Failer, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Fatal("(-want +got):\n" + diff)
	}
}

// NewLog returns a log in memory, which closes with the test.
func NewLog(t testing.TB) eventlog.Log {
	log := memlog.New()
	t.Cleanup(func() { OK(t, log.Close()) })
	return log
}

// NewHost returns a host that closes with the test.
func NewHost(t testing.TB, log eventlog.Log, options ...turnstile.Option) *turnstile.Host {
	t.Helper()
	host, err := turnstile.New(log, options...)
	OK(t, err)
	t.Cleanup(func() { OK(t, host.Close()) })
	return host
}
