package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/faults/internal/workload"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

const (
	hostCount = 4
	// recoveryLimit bounds each wait for something that should happen by itself.
	recoveryLimit = 90 * time.Second
	storeDir      = "store"
)

// scenario describes a trial.
type scenario struct {
	seed     uint64
	embedded bool
	plan     plan
	pace     time.Duration
	// settle bounds the wait for requests to end, and for watchers to catch up.
	settle    time.Duration
	unchecked bool
}

// result is the outcome of one trial, or the sum of many.
type result struct {
	faults, counts map[string]int
	violations     []check.Violation
}

// trial is one store, its hosts and what is done to them. All that they write
// goes into one directory, which is the evidence.
type trial struct {
	scenario
	dir      string
	timeline *os.File
	cluster  *cluster // nil with an embedded store
	hosts    [hostCount]*process
	lives    uint64
	erasures check.Erasures

	mu sync.Mutex
	result
	elections []check.Span
}

// run carries out a scenario in an empty directory. Once there is a log to
// judge, the result has its violations even if there is an error too.
func (s scenario) run(ctx context.Context, dir string) (result, check.Evidence, error) {
	t := &trial{scenario: s, dir: dir, result: result{faults: map[string]int{}, counts: map[string]int{}}}
	var err error
	if t.timeline, err = os.Create(filepath.Join(dir, "timeline.txt")); err != nil {
		return t.result, check.Evidence{}, err
	}
	var log []fsm.Event
	if err = t.start(ctx); err == nil {
		err = t.carryOut(ctx)
	}
	if err == nil {
		log, err = t.windDown(ctx)
	}
	if err == nil {
		err = t.finishErasures(ctx)
	}
	err = errors.Join(err, t.close())
	if log == nil {
		return t.result, check.Evidence{}, err
	}
	evidence := check.Evidence{Log: log, Elections: t.elections, Erasures: t.erasures}
	var unreadable error
	evidence.History, unreadable = readHistories(dir)
	if unreadable != nil {
		return t.result, evidence, errors.Join(err, unreadable)
	}
	report := check.Check(evidence)
	t.violations = report.Violations
	maps.Copy(t.counts, report.Counts)
	t.counts[groupedCommits] = countGrouped(dir)
	if err != nil || len(t.violations) > 0 {
		err = errors.Join(err, writeVerdict(dir, log, t.violations))
	}
	return t.result, evidence, err
}

// start has all hosts create the streams and the sessions at once.
func (t *trial) start(ctx context.Context) error {
	if !t.embedded {
		t.cluster = &cluster{dir: t.dir}
		if err := t.cluster.start(ctx); err != nil {
			return err
		}
	}
	for i := range t.hosts {
		if err := t.startHost(i); err != nil {
			return err
		}
	}
	if err := expect(ctx, t.hosts[:], "started"); err != nil || t.embedded {
		return err
	}
	// A mirror needs a log with something in it.
	if err := t.interruptPrune(ctx); err != nil {
		return err
	}
	return t.startMirrors(ctx)
}

func (t *trial) address(host int) storeAddress {
	if t.embedded {
		return storeAddress{Dir: filepath.Join(t.dir, storeDir)}
	}
	return t.cluster.address(host)
}

func (t *trial) startHost(i int) error {
	t.lives++
	name := fmt.Sprintf("host%d.%d", i, t.lives)
	p, err := startProcess(t.dir, name, role{Host: &hostConfig{
		Config: workload.Config{Name: name, Place: i, First: t.hosts[i] == nil, Seed: t.seed<<16 + t.lives, Pace: t.pace},
		Store:  t.address(i), Unchecked: t.unchecked, Patience: t.settle,
	}})
	if err == nil {
		t.hosts[i] = p
	}
	return err
}

// expect waits for each host to give a reply, and skips its earlier ones.
func expect(ctx context.Context, hosts []*process, want string) (err error) {
	for _, host := range hosts {
		for got := ""; got != want; {
			if got, err = host.reply(ctx, recoveryLimit); err != nil {
				return fmt.Errorf("waiting until it has %s: %w", want, err)
			}
		}
	}
	return nil
}

// windDown brings the log to rest and returns it. The sweeper dies for good at full
// speed, so it falls to the others to elect one, and to end its requests and its links.
func (t *trial) windDown(ctx context.Context) (_ []fsm.Event, err error) {
	dead, err := t.sweeper(ctx)
	if err == nil {
		err = t.hosts[dead].kill()
	}
	if err != nil {
		return nil, err
	}
	t.note("killed %s for good; draining", t.hosts[dead].name)
	survivors := slices.Concat(t.hosts[:dead], t.hosts[dead+1:])
	tell := func(order, reply string) error {
		for _, host := range survivors {
			host.order(order)
		}
		return expect(ctx, survivors, reply)
	}
	if err := tell("drain", "drained"); err != nil {
		return nil, err
	}
	log, closeLog, err := t.address(hostCount).open(ctx, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, closeLog()) }()
	// It must not do the survivors' work for them.
	reader, err := turnstile.New(log, turnstile.WithoutSweep())
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if err := await(ctx, t.settle, "the log to come to rest", func(ctx context.Context) error { return atRest(ctx, reader) }); err != nil {
		t.note("%v", err) // The checks will name what was left open.
	}
	t.note("finishing")
	unfinished := tell("finish", "finished")
	events, err := readLog(ctx, reader)
	return events, errors.Join(unfinished, err)
}

func atRest(ctx context.Context, reader *turnstile.Host) error {
	sessions, err := reader.Sessions(ctx, projections.Query{})
	if err != nil {
		return err
	}
	for _, session := range sessions.Items {
		state, err := reader.Session(session.ID).State(ctx)
		if err != nil {
			return err
		}
		if state.Link.Live || len(state.Pending) > 0 {
			return fmt.Errorf("%s has a link or a request", state.ID)
		}
	}
	return nil
}

func (t *trial) close() (err error) {
	for _, host := range t.hosts {
		if host != nil {
			err = errors.Join(err, host.kill())
		}
	}
	if t.cluster != nil {
		err = errors.Join(err, t.cluster.close())
		t.counts[acksDropped] = t.cluster.droppedAcks()
	}
	return errors.Join(err, t.timeline.Close())
}
