package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestAnAllowCanWaitUntilTheAgentIsTold(t *testing.T) {
	sh := newShell(t)
	link := sure(sh.host().Session("s").Attach(t.Context(), fsm.Attach{}))
	for _, key := range []string{"told", "lost"} {
		sure(link.Record(fsm.Ask{Key: key, Options: []fsm.Option{{ID: "yes", Kind: fsm.AllowOnce}}}).Wait(t.Context()))
	}
	told := make(chan struct{})
	go func() {
		defer close(told)
		for work, err := range link.Work(t.Context()) {
			if err != nil || len(work.Replies) > 0 {
				return
			}
		}
	}()
	sh.ok("allow", "s", "p1", "--wait", "1m")
	<-told
	sh.fails(exitUnconfirmed, "the agent has not been told", "allow", "s", "p2", "--wait", "50ms")
	testkit.OK(t, link.Detach(t.Context()))
	sh.ok("audit", "s", "--json").prints(`"delivered": true`, `"delivered": false`)
	sh.ok("audit", "s").prints("allowed, undelivered")

	sh.load(askLine("unlinked", "make")).ok("deny", "unlinked", "p1", "--wait", "1m")
	sh.ok("audit", "unlinked", "--json").omits("delivered")
}

func TestADrainEndsWithTheTurnOrWithItsTime(t *testing.T) {
	for turn, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			host := testkit.NewHost(t, testkit.NewLog(t))
			link := sure(host.Session("s").Attach(t.Context(), fsm.Attach{}))
			link.Record(fsm.StartTurn{Observed: true})
			defer time.AfterFunc(turn, func() { link.Record(fsm.EndTurn{}) }).Stop()

			signalled, signal := context.WithCancel(t.Context())
			running, stop := drainFirst(signalled, host, time.Minute, slog.New(slog.DiscardHandler))
			defer stop()
			start := time.Now()
			signal()
			<-running.Done()
			testkit.Same(t, time.Since(start).Truncate(time.Second), want)
			testkit.Same(t, errors.Is(link.Poll().Prompts, turnstile.ErrDraining), true)
		})
	}
}

func TestAReaderWaitsForASessionThatIsBeingOpened(t *testing.T) {
	sh := newShell(t).load(modeLine("other", "plan"))
	host, opening := sh.host(), sync.Once{}
	attempts := 0
	a := &app{stdout: io.Discard, stderr: io.Discard, getenv: func(name string) string { return sh.env[name] }, grace: 10 * time.Second}
	show := a.onSession(func(ctx context.Context, reader *turnstile.Host, _ []string) error {
		attempts++
		defer opening.Do(func() { testkit.OK(t, host.Session("s").Init(ctx, fsm.Init{})) })
		_, err := reader.Session("s").State(ctx)
		return err
	})
	command := a.rootCommand()
	command.SetContext(t.Context())
	testkit.OK(t, show(command, nil))
	testkit.Same(t, attempts, 2)
}
