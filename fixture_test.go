package turnstile_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/embedded"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/fsmtest"
)

// Every test closes its hosts and logs, so nothing may be left running.
func TestMain(m *testing.M) {
	fsmtest.Seed()
	goleak.VerifyTestMain(m)
}

// world is a log, and the hosts that a test starts on it.
type world struct {
	*testing.T
	ctx context.Context
	log eventlog.Log
}

func newWorld(t *testing.T, log eventlog.Log) *world {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() {
		cancel()
		if err := log.Close(); err != nil {
			t.Error(err)
		}
	})
	return &world{t, ctx, log}
}

// onEachLog runs a test in memory, and on a real server.
func onEachLog(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("memlog", func(t *testing.T) { test(newWorld(t, memlog.New())) })
	t.Run("embedded", func(t *testing.T) {
		log, err := embedded.Open(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		test(newWorld(t, log))
	})
}

// onFakeClock runs a test in memory, where time passes only while all goroutines wait.
func onFakeClock(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, memlog.New())
		w.ctx = t.Context()
		test(w)
	})
}

// elapse moves the fake clock, and lets all that is due happen.
func (w *world) elapse(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func (w *world) host(options ...turnstile.Option) *turnstile.Host { return w.hostOn(w.log, options...) }

func (w *world) hostOn(log eventlog.Log, options ...turnstile.Option) *turnstile.Host {
	w.Helper()
	host, err := turnstile.New(log, options...)
	w.ok(err)
	w.Cleanup(func() { w.ok(host.Close()) })
	return host
}

// session creates a session without a link, in the mode "ask-mode".
func (w *world) session(host *turnstile.Host, id string) *turnstile.Session {
	w.Helper()
	s := host.Session(id)
	w.ok(s.Init(w.ctx, fsm.Init{Modes: fsmtest.Modes(), Mode: "ask-mode", Model: "small"}))
	return s
}

// attach makes a host the owner of a session's agent, and returns its epoch.
func (w *world) attach(s *turnstile.Session, id string) turnstile.CallOption {
	w.Helper()
	report := fsm.Report{Catalogs: []fsm.Catalog{{Setting: fsm.SettingMode, Choices: fsmtest.Modes()}}, Mode: "ask-mode"}
	return turnstile.InEpoch(w.do(s, fsm.Attach{ID: id, Report: report}).State.Link.Epoch)
}

func (w *world) do(s *turnstile.Session, command fsm.Command, options ...turnstile.CallOption) turnstile.Result {
	w.Helper()
	result, err := s.Do(w.ctx, command, options...)
	w.ok(err)
	return result
}

// churn appends commits of one event each.
func (w *world) churn(s *turnstile.Session, commits int) {
	w.Helper()
	for i := range commits {
		w.do(s, fsm.ReportActivity{Content: fmt.Sprint("step ", i)})
	}
}

func (w *world) state(s *turnstile.Session) fsm.State {
	w.Helper()
	state, err := s.State(w.ctx)
	w.ok(err)
	return state
}

// until returns the first state of a session that meets a condition.
func (w *world) until(s *turnstile.Session, met func(fsm.State) bool) fsm.State {
	w.Helper()
	for state, err := range s.States(w.ctx) {
		if w.ok(err); met(state) {
			return state
		}
	}
	w.Fatal("the states ended without an error")
	return fsm.State{}
}

func hasPending(s fsm.State) bool { return len(s.Pending) > 0 }

func (w *world) outcome(s *turnstile.Session, permission string) fsm.Outcome {
	w.Helper()
	if resolution, ok := w.state(s).Resolution(permission); ok {
		return resolution.Outcome
	}
	return fsm.Pending
}

// forge appends one event, as another release or a bug might have.
func (w *world) forge(session string, after turnstile.Result, minWriter int, eventType, data string) {
	w.Helper()
	_, err := w.log.Append(w.ctx, eventlog.Commit{
		Format: minWriter, MinWriter: minWriter, ID: fmt.Sprint("forged", after.Position), Session: session,
		Version: after.State.Version + 1, Time: time.Now(), Actor: eventlog.Actor{Kind: "host", ID: "other"},
		Records: []eventlog.Record{{Type: eventType, Data: []byte(data)}},
	}, after.Position)
	w.ok(err)
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("the error is %v, want %v", err, want)
	}
}

func expect[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// inBackground starts a call, and returns a function that waits for its result.
func inBackground[T any](call func() (T, error)) func() (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	return func() (T, error) {
		err := <-done
		return value, err
	}
}
