package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/internal/sweep"
)

// What a trial counts, besides its faults and what the checks count.
const (
	leaderChanges  = "leaders deposed"
	acksDropped    = "acknowledgements dropped"
	groupedCommits = "commits written in groups"
)

// carryOut interrupts prunes for as long as the plan takes.
func (t *trial) carryOut(ctx context.Context) error {
	done := make(chan struct{})
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return t.keepInterrupting(ctx, done) })
	both.Go(func() error {
		defer close(done)
		return t.injectAll(ctx)
	})
	return both.Wait()
}

// injectAll injects the faults of the plan, and returns when all are healed.
func (t *trial) injectAll(ctx context.Context) error {
	lanes, ctx := errgroup.WithContext(ctx)
	for _, lane := range t.plan {
		lanes.Go(func() error {
			for _, f := range lane {
				if err := t.inject(ctx, f); err != nil {
					return fmt.Errorf("%v: %w", f.kind, err)
				}
			}
			return nil
		})
	}
	return lanes.Wait()
}

func (t *trial) inject(ctx context.Context, f fault) error {
	if err := sleep(ctx, f.calm); err != nil {
		return err
	}
	strike, onNodes := t.strikeHost, slices.Contains(nodeKinds, f.kind)
	if onNodes {
		strike = t.cluster.strike
	}
	victim, heal, err := strike(ctx, f)
	if err != nil {
		return err
	}
	start := history.Now()
	t.note("%v: %s, for %v, reset %t", f.kind, victim, f.lasts.Round(time.Millisecond), f.reset)
	if err := errors.Join(sleep(ctx, f.lasts), heal()); err != nil {
		return err
	}
	t.note("healed %s", victim)
	var leading int
	if onNodes {
		if leading, err = t.cluster.awaitLeader(ctx, logStream, catchUpLimit); err != nil {
			return err
		}
		t.note("%s leads", nodeName(leading))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults[f.String()]++
	if onNodes {
		t.elections = append(t.elections, check.Span{From: start, To: history.Now()})
	}
	if f.target == leader && nodeName(leading) != victim {
		t.counts[leaderChanges]++
	}
	return nil
}

func (t *trial) strikeHost(ctx context.Context, f fault) (victim string, heal func() error, err error) {
	i := f.pick % hostCount
	switch f.target {
	case sweeper:
		i, err = t.sweeper(ctx)
	case holder:
		i, err = t.lockHolder(ctx)
	case guest:
		i, err = t.lockHolder(ctx)
		i = (i + 1 + f.pick%(hostCount-1)) % hostCount
	}
	if err != nil {
		return "", nil, err
	}
	switch f.action {
	case kill:
		heal, err = func() error { return t.startHost(i) }, t.hosts[i].kill()
	case pause:
		heal, err = t.hosts[i].pause()
	case dropAcks:
		t.cluster.dropAcks(i, true)
		heal = func() error { t.cluster.dropAcks(i, false); return nil }
	default:
		heal = cutRelays(t.cluster.clients[i][:], f.reset)
	}
	return t.hosts[i].name, heal, err
}

// lockHolder returns the host that runs the embedded store's server.
func (t *trial) lockHolder(ctx context.Context) (i int, err error) {
	err = await(ctx, recoveryLimit, "a host to take the lock", func(context.Context) error {
		var address struct{ PID int }
		data, err := os.ReadFile(filepath.Join(t.dir, storeDir, "address.json"))
		if err := errors.Join(err, json.Unmarshal(data, &address)); err != nil {
			return err
		}
		i = slices.IndexFunc(t.hosts[:], func(p *process) bool { return p.cmd.Process.Pid == address.PID })
		if i < 0 {
			return fmt.Errorf("the holder %d is gone", address.PID)
		}
		return nil
	})
	return i, err
}

// sweeper returns a host whose log says that it sweeps.
func (t *trial) sweeper(ctx context.Context) (i int, err error) {
	err = await(ctx, recoveryLimit, "a host to be elected", func(context.Context) error {
		i = slices.IndexFunc(t.hosts[:], func(p *process) bool {
			said, _ := os.ReadFile(filepath.Join(t.dir, p.name+".log")) // Without a log it has said nothing.
			return bytes.LastIndex(said, []byte(sweep.Elected)) > bytes.LastIndex(said, []byte(sweep.Replaced))
		})
		if i < 0 {
			return errors.New("no host sweeps")
		}
		return nil
	})
	return i, err
}

// note adds a line to the trial's timeline.
func (t *trial) note(format string, args ...any) {
	fmt.Fprintf(t.timeline, "%s %d %s\n", time.Now().Format("15:04:05.000"), history.Now(), fmt.Sprintf(format, args...))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await tries something until it works.
func await(ctx context.Context, limit time.Duration, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if sleep(ctx, 100*time.Millisecond) != nil {
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		}
	}
}
