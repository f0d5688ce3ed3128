package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/fsm"
)

// doomedPerLife is how many sessions an eraser closes before it prunes.
const doomedPerLife = 4

// eraserConfig describes one life of the process that prunes.
type eraserConfig struct {
	Name  string
	Store storeAddress
	// Steps is how far its prune gets. The start of a purge is one, and so is its end.
	Steps int32
}

func (c eraserConfig) kept() string { return c.Name + "-kept" }

func (c eraserConfig) doomed() (sessions []string) {
	for i := range doomedPerLife {
		sessions = append(sessions, fmt.Sprint(c.Name, "-doomed-", i))
	}
	return sessions
}

// runEraser leaves one session open and closes others, and then prunes. It
// replies in the middle of an erasure, and waits there to be killed.
func runEraser(config eraserConfig) error {
	ctx, logger := context.Background(), slog.New(slog.NewTextHandler(os.Stderr, nil))
	log, _, err := config.Store.open(ctx, logger)
	if err != nil {
		return err
	}
	stalling := &stallingLog{Log: log}
	stalling.steps.Store(config.Steps)
	host, err := turnstile.New(stalling, turnstile.WithoutSweep(), turnstile.WithLogger(logger))
	if err != nil {
		return err
	}
	err = record(ctx, host.Session(config.kept()), fsm.Init{Model: check.Spared})
	for _, session := range config.doomed() {
		err = errors.Join(err, record(ctx, host.Session(session), fsm.Init{Model: check.Secret}, fsm.Close{}))
	}
	if err != nil {
		return err
	}
	return await(ctx, recoveryLimit, "a prune to get under way", func(ctx context.Context) error {
		_, err := host.Prune(ctx, 0)
		return errors.Join(err, errors.New("the prune has ended"))
	})
}

// record runs each command once, through any outage.
func record(ctx context.Context, session *turnstile.Session, commands ...fsm.Command) error {
	for _, command := range commands {
		err := await(ctx, recoveryLimit, "a command to be recorded", func(ctx context.Context) error {
			_, err := session.Do(ctx, command, turnstile.Key(command.CommandName()))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stallingLog stops for good just before or after one of its purges. A kill at a
// random time would seldom fall between two steps of an erasure.
type stallingLog struct {
	eventlog.Log
	steps atomic.Int32
}

func (l *stallingLog) Purge(ctx context.Context, session string, before eventlog.Position) error {
	l.step()
	defer l.step()
	return l.Log.Purge(ctx, session, before)
}

func (l *stallingLog) step() {
	left := l.steps.Add(-1)
	if left == 0 {
		fmt.Println("stalled")
	}
	if left <= 0 {
		select {}
	}
}
