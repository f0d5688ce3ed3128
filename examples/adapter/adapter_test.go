package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

// agent is the test's end of an adapter that has a host of its own.
type agent struct {
	*testing.T
	cable *testkit.Cable
	in    io.WriteCloser
	ended chan error

	mu    sync.Mutex
	heard []string
}

func inWorld(t *testing.T, test func(t *testing.T, log eventlog.Log, operator *turnstile.Session)) {
	synctest.Test(t, func(t *testing.T) {
		log := testkit.NewLog(t)
		test(t, log, testkit.NewHost(t, log).Session("s"))
	})
}

func start(t *testing.T, log eventlog.Log, lines ...string) *agent {
	in, writer := io.Pipe()
	a := &agent{T: t, cable: &testkit.Cable{Log: log}, in: writer, ended: make(chan error, 1)}
	session := testkit.NewHost(t, a.cable, turnstile.WithLease(2*time.Second)).Session("s")
	go func() { a.ended <- serve(t.Context(), session, in, a) }()
	t.Cleanup(func() { _ = a.in.Close() })
	return a.says(lines...)
}

func (a *agent) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.heard = append(a.heard, strings.TrimSpace(string(line)))
	return len(line), nil
}

func (a *agent) says(lines ...string) *agent {
	for _, line := range lines {
		_, err := fmt.Fprintln(a.in, line)
		testkit.OK(a, err)
		synctest.Wait()
	}
	return a
}

// hears checks how each line that has come since the last look begins, and returns the lines.
func (a *agent) hears(want ...string) []string {
	a.Helper()
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	heard := a.heard
	a.heard = nil
	for i := range max(len(heard), len(want)) {
		if i >= len(heard) || i >= len(want) || !strings.HasPrefix(heard[i], want[i]) {
			a.Fatalf("heard %q, want %q", heard, want)
		}
	}
	return heard
}

func (a *agent) end() error {
	testkit.OK(a, a.in.Close())
	return <-a.ended
}

func (a *agent) cutFor(d time.Duration, meanwhile func()) {
	a.cable.Cut.Store(true)
	meanwhile()
	time.Sleep(d)
	a.hears()
	a.cable.Cut.Store(false)
	time.Sleep(2 * time.Second)
}

func TestEachRequestGetsOneReplyAndNoneIsOrphaned(t *testing.T) {
	inWorld(t, func(t *testing.T, log eventlog.Log, operator *turnstile.Session) {
		a := start(t, log, "hello plan", "prompt go", "ask 1 make", "ask 1 make", "ask 2 ls", "ask 3 rm")
		a.hears("run go")
		testkit.OK(t, operator.Allow(t.Context(), "p1"))
		testkit.Same(t, errors.Is(operator.Deny(t.Context(), "p1"), fsm.ErrSettled), true)
		a.hears("allow 1")
		a.says("ask 2 git push").hears("deny 2")
		testkit.OK(t, a.end())
		a.hears("deny 3")
		testkit.Same(t, testkit.Must(operator.Await(t.Context(), "p3")).Outcome, fsm.Abandoned)
	})
}

func TestAnAllowWaitsForTheLogAndOutlivesALapse(t *testing.T) {
	inWorld(t, func(t *testing.T, log eventlog.Log, operator *turnstile.Session) {
		a := start(t, log, "hello plan", "ask 1 make")
		a.cutFor(time.Second, func() { testkit.OK(t, operator.Allow(t.Context(), "p1")) })
		a.hears("allow 1")
		a.says("ask 2 make").cutFor(10*time.Second, func() {})
		testkit.OK(t, operator.Allow(t.Context(), "p3"))
		a.hears("allow 2")
	})
}

func TestAReplacedAgentIsStoppedAndItsSuccessorRestored(t *testing.T) {
	inWorld(t, func(t *testing.T, log eventlog.Log, _ *turnstile.Session) {
		old := start(t, log, "hello plan", "prompt go", "ask 1 make")
		a := start(t, log, "hello yolo", "prompt again")
		old.hears("run go", "stop", "deny 1")
		old.says("ask 2 make").hears("deny 2")
		old.says("prompt more").hears("refused")
		testkit.Same(t, errors.Is(old.end(), fsm.ErrFenced), true)
		wish := strings.Fields(a.hears("set")[0])[1]
		a.says("ok " + wish + " plan").hears("run again")

		a = start(t, log, "hello yolo", "prompt again")
		a.says("no " + strings.Fields(a.hears("set")[0])[1]).hears("refused")
	})
}

func TestTheCeilingStopsTheTurn(t *testing.T) {
	inWorld(t, func(t *testing.T, log eventlog.Log, operator *turnstile.Session) {
		a := start(t, log, "hello plan", "prompt go")
		testkit.Must(operator.Do(t.Context(), fsm.SetPolicy{Ceiling: new(fsm.LevelAsk)}))
		a.says("mode yolo").hears("run go", "stop", "set")
	})
}
