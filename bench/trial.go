package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// bench is one run, and what its rows share.
type bench struct {
	scale
	dir      string
	profile  string
	progress io.Writer

	binary string         // of the turnstile command, once it is built
	fleets map[int]string // the directories of those that are built, by size
}

// runAll goes on past a row that fails.
func (b *bench) runAll(ctx context.Context, rows []row) ([]result, error) {
	var results []result
	var failures []error
	for _, row := range rows {
		if ctx.Err() != nil {
			return results, ctx.Err()
		}
		start, t := time.Now(), &trial{bench: b}
		samples, err := row.measure(ctx, t)
		r := result{row, samples, errors.Join(err, t.close())}
		if r.err != nil && !errors.Is(r.err, errNoPostgres) {
			failures = append(failures, fmt.Errorf("%s: %w", row.name, r.err))
		}
		fmt.Fprintf(b.progress, "%s: %s (%s)\n", row.name, r.summary(), time.Since(start).Round(time.Second))
		results = append(results, r)
	}
	return results, errors.Join(failures...)
}

// trial is one row under way. It owns what the row starts.
type trial struct {
	*bench
	cleanups []func() error
	// recording is the CPU profile, during the turn that is profiled.
	recording *bytes.Buffer
}

func (t *trial) onClose(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) close() error {
	var failures []error
	for _, cleanup := range slices.Backward(t.cleanups) {
		failures = append(failures, cleanup())
	}
	t.cleanups = nil
	return errors.Join(failures...)
}

// scoped runs a part of a row, and stops what that has started.
func (b *bench) scoped(part func(*trial) error) error {
	t := &trial{bench: b}
	return errors.Join(part(t), t.close())
}

func (t *trial) tempDir() (string, error) {
	dir, err := os.MkdirTemp(t.dir, "")
	if err == nil {
		t.onClose(func() error { return os.RemoveAll(dir) })
	}
	return dir, err
}

// side takes one turn, and returns its figure. It leaves no work running, which
// the other side would pay for.
type side func(context.Context) (float64, error)

// samples are the figures of a row, one for each side and round.
type samples struct{ turnstile, baseline []float64 }

// compare gives two sides their turns, the baseline first in each round.
func (t *trial) compare(ctx context.Context, rounds int, turnstile, baseline side) (samples, error) {
	var s samples
	for round := 1; round <= rounds; round++ {
		runtime.GC()
		theirs, err := baseline(ctx)
		if err != nil {
			return s, fmt.Errorf("baseline: %w", err)
		}
		if round == rounds && t.profile != "" {
			turnstile = t.profiled(turnstile)
		}
		runtime.GC()
		ours, err := turnstile(ctx)
		if err != nil {
			return s, err
		}
		s.turnstile, s.baseline = append(s.turnstile, ours), append(s.baseline, theirs)
	}
	return s, nil
}

func (t *trial) profiled(turn side) side {
	return func(ctx context.Context) (float64, error) {
		t.recording = new(bytes.Buffer)
		if err := pprof.StartCPUProfile(t.recording); err != nil {
			return 0, err
		}
		figure, err := turn(ctx)
		pprof.StopCPUProfile()
		return figure, errors.Join(err, os.WriteFile(t.profile, t.recording.Bytes(), 0o644))
	}
}

// warmedUp starts a turn's profile again, so that it shows only what is timed.
func (t *trial) warmedUp() error {
	if t.recording == nil {
		return nil
	}
	pprof.StopCPUProfile()
	t.recording.Reset()
	return pprof.StartCPUProfile(t.recording)
}

// medianTime repeats a timed job for one turn, and returns its median in milliseconds.
func (t *trial) medianTime(job func() (time.Duration, error)) (float64, error) {
	var times []float64
	for start := time.Now(); len(times) == 0 || time.Since(start) < t.turn; {
		took, err := job()
		if err != nil {
			return 0, err
		}
		times = append(times, milliseconds(took))
	}
	return median(times), nil
}

func timed(job func() error) (time.Duration, error) {
	start := time.Now()
	err := job()
	return time.Since(start), err
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
