package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/turnstile/turnstile"
)

const (
	// Erasures have a namespace of their own on the trial's store, since the other
	// checks need every commit of theirs.
	erasureNamespace = "erasures"
	erasureStream    = "TURNSTILE_LOG_" + erasureNamespace
	erasureCalm      = time.Second
	// exports is how often the log is read at the end, since chance picks who answers.
	exports = 8

	interruptedPrunes = "prunes killed within an erasure"
)

func (t *trial) erasureAddress() storeAddress {
	address := t.address(hostCount)
	address.Namespace = erasureNamespace
	return address
}

// keepInterrupting interrupts one prune after another, until done closes.
func (t *trial) keepInterrupting(ctx context.Context, done <-chan struct{}) error {
	for {
		select {
		case <-done:
			return nil
		case <-time.After(erasureCalm):
		}
		if err := t.interruptPrune(ctx); err != nil {
			return fmt.Errorf("interrupt a prune: %w", err)
		}
	}
}

// interruptPrune starts an eraser, and kills it in the middle of an erasure.
func (t *trial) interruptPrune(ctx context.Context) error {
	life := len(t.erasures.Kept)
	steps := 1 + rand.New(rand.NewPCG(t.seed, uint64(life))).Int32N(2*doomedPerLife)
	config := eraserConfig{Name: fmt.Sprint("eraser.", life), Store: t.erasureAddress(), Steps: steps}
	eraser, err := startProcess(t.dir, config.Name, role{Eraser: &config})
	if err != nil {
		return err
	}
	if err := errors.Join(expect(ctx, []*process{eraser}, "stalled"), eraser.kill()); err != nil {
		return err
	}
	t.note("killed %s at step %d of its prune", config.Name, steps)
	t.erasures.Kept = append(t.erasures.Kept, config.kept())
	t.erasures.Doomed = append(t.erasures.Doomed, config.doomed()...)
	return nil
}

// finishErasures runs one whole prune, and notes what can be read after it.
func (t *trial) finishErasures(ctx context.Context) (err error) {
	t.counts[interruptedPrunes] = len(t.erasures.Kept)
	log, closeLog, err := t.erasureAddress().open(ctx, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLog()) }()
	host, err := turnstile.New(log, turnstile.WithoutSweep())
	if err != nil {
		return err
	}
	defer host.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*recoveryLimit)
	defer cancel()
	if _, err := host.Prune(ctx, 0); err != nil {
		return fmt.Errorf("the last prune: %w", err)
	}
	if t.cluster != nil {
		// A replica has the text until it has caught up with the purge.
		if _, err := t.cluster.awaitLeader(ctx, erasureStream, recoveryLimit); err != nil {
			return err
		}
	}
	t.erasures.Commits = map[string]int{}
	for _, session := range t.erasures.Doomed {
		for _, err := range log.Read(ctx, session, 0) {
			if err != nil {
				return err
			}
			t.erasures.Commits[session]++
		}
	}
	for range exports {
		var export strings.Builder
		if _, err := host.Export(ctx, &export); err != nil {
			return err
		}
		t.erasures.Exports = append(t.erasures.Exports, export.String())
	}
	verdict, err := host.Verify(ctx)
	for _, problem := range verdict.Problems {
		t.erasures.Problems = append(t.erasures.Problems, problem.Session+": "+problem.Cause)
	}
	return err
}
