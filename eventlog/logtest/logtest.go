// Package logtest is the suite that every [eventlog.Log] passes.
//
// A back end's own test calls [Run]. The suite checks the contract that package
// eventlog states, through its interfaces alone, and never asserts speed.
package logtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/turnstile/turnstile/eventlog"
)

// caseTimeout only keeps a broken log from hanging the suite.
const caseTimeout = time.Minute

// Run runs each case of the suite as a subtest. Open must return a new, empty
// log every time, which the suite closes.
func Run(t *testing.T, open func(t *testing.T) eventlog.Log) {
	for _, test := range slices.Concat(appendCases, readCases, followCases, listenCases, subscriberCases, bucketCases) {
		t.Run(test.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), caseTimeout)
			defer cancel()
			s := &suite{T: t, ctx: ctx, log: open(t), heads: map[string]eventlog.Commit{}}
			defer func() { s.ok(s.log.Close()) }()
			test.run(s)
		})
	}
}

// Commit returns a valid commit with a new ID and a number of events.
func Commit(session string, version uint64, events int) eventlog.Commit {
	commit := eventlog.Commit{
		Format: eventlog.Format, MinWriter: eventlog.Format, ID: rand.Text(), Session: session, Version: version,
		Time: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Actor: eventlog.Actor{Kind: "user", ID: "operator"},
	}
	for range events {
		commit.Records = append(commit.Records, eventlog.Record{Type: "noted", Data: json.RawMessage(`{}`)})
	}
	return commit
}

type testCase struct {
	name string
	run  func(*suite)
}

// suite is one case's log, and what the case has written to it.
type suite struct {
	*testing.T
	ctx   context.Context
	log   eventlog.Log
	heads map[string]eventlog.Commit
}

// add appends a session's next commit.
func (s *suite) add(session string, events int) eventlog.Commit {
	s.Helper()
	head := s.heads[session]
	return s.store(Commit(session, max(head.Version+uint64(len(head.Records)), 1), events))
}

func (s *suite) store(commit eventlog.Commit) eventlog.Commit {
	s.Helper()
	position, err := s.log.Append(s.ctx, commit, s.heads[commit.Session].Position)
	s.ok(err)
	commit.Position = position
	s.heads[commit.Session] = commit
	return commit
}

func (s *suite) read(session string, after eventlog.Position) []eventlog.Commit {
	s.Helper()
	return take(s, s.log.Read(s.ctx, session, after), -1)
}

func (s *suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) fails(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got the error %v, want one that matches %q", err, want)
	}
}

// same compares commits by position and stored form.
func (s *suite) same(got []eventlog.Commit, want ...eventlog.Commit) {
	s.Helper()
	if len(got) != len(want) {
		s.Fatalf("got %d commits, want %d", len(got), len(want))
	}
	for i := range want {
		a, errA := json.Marshal(got[i])
		b, errB := json.Marshal(want[i])
		s.ok(errors.Join(errA, errB))
		if got[i].Position != want[i].Position || string(a) != string(b) {
			s.Fatalf("commit %d is %.400s at %d, want %.400s at %d", i, a, got[i].Position, b, want[i].Position)
		}
	}
}

// take returns the first n values of a sequence, or all if n is negative.
func take[T any](s *suite, values iter.Seq2[T, error], n int) (taken []T) {
	s.Helper()
	for value, err := range values {
		s.ok(err)
		taken = append(taken, value)
		if len(taken) == n {
			break
		}
	}
	return taken
}

// ending returns the error that a sequence ends with.
func ending[T any](values iter.Seq2[T, error]) error {
	for _, err := range values {
		if err != nil {
			return err
		}
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }
