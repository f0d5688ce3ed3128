// Command faults tests Turnstile's promises while things break.
//
// Each trial starts four host processes on a three-node NATS cluster or on an
// embedded store, all on loopback. While the hosts race each other, it kills,
// pauses and cuts off nodes and hosts by a plan made from a seed, and kills prunes
// in the middle of an erasure. The cluster's logs have mirrors. It then heals
// everything and checks what the hosts were told against the log.
//
//	go test -C faults ./...          the short run
//	go run -C faults . -seeds 5      the long run
//
// It exits with status 1 if any trial fails, and keeps that trial's directory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/faults/internal/history"
)

// shownViolations bounds what is printed of a trial. Its directory has them all.
const shownViolations = 5

type options struct {
	first, seeds      uint64
	cluster, embedded time.Duration
	pace              time.Duration
	parallel          int
	dir               string
}

func main() {
	playRole()
	var o options
	flag.Uint64Var(&o.first, "first", 1, "the first seed")
	flag.Uint64Var(&o.seeds, "seeds", 1, "how many seeds to run")
	flag.DurationVar(&o.cluster, "cluster", 75*time.Second, "length of each seed's plan for the cluster; 0 skips it")
	flag.DurationVar(&o.embedded, "embedded", 30*time.Second, "length of each seed's plan for the embedded store; 0 skips it")
	flag.DurationVar(&o.pace, "pace", 30*time.Millisecond, "mean time between a client's steps; less is more load")
	flag.IntVar(&o.parallel, "parallel", 3, "how many trials run at once")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "where trials run, and failed ones are kept")
	flag.Parse()
	if flag.NArg() > 0 || o.seeds < 1 || o.parallel < 1 || o.pace <= 0 || max(o.cluster, o.embedded) <= 0 {
		fmt.Fprintln(os.Stderr, "faults takes no arguments; -seeds, -parallel, -pace and one of -cluster and -embedded must be positive")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (o options) scenarios() (all []scenario) {
	for seed := o.first; seed < o.first+o.seeds; seed++ {
		if o.cluster > 0 {
			all = append(all, scenario{seed: seed, plan: newPlan(seed, o.cluster, nodeKinds, hostKinds), pace: o.pace, settle: time.Minute})
		}
		if o.embedded > 0 {
			all = append(all, scenario{seed: seed, embedded: true, plan: newPlan(seed, o.embedded, embeddedKinds), pace: o.pace, settle: time.Minute})
		}
	}
	return all
}

func (o options) run(ctx context.Context, out io.Writer) error {
	start := time.Now()
	totals := map[string]*result{}
	var failures []error
	var mu sync.Mutex
	var trials errgroup.Group
	trials.SetLimit(o.parallel)
	for _, s := range o.scenarios() {
		trials.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			r, err := o.try(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			fmt.Fprintf(out, "seed %d, %s: %v\n", s.seed, s.store(), r)
			for _, violation := range r.violations[:min(len(r.violations), shownViolations)] {
				fmt.Fprintln(out, "   ", violation)
			}
			if err != nil {
				fmt.Fprintln(out, "   ", err)
				failures = append(failures, fmt.Errorf("seed %d failed on the %s", s.seed, s.store()))
			}
			if totals[s.store()] == nil {
				totals[s.store()] = &result{faults: map[string]int{}, counts: map[string]int{}}
			}
			totals[s.store()].add(r)
			return nil
		})
	}
	interrupted := trials.Wait()
	for _, store := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(out, "\n%s: %v\n", store, totals[store])
		printCounts(out, totals[store].faults)
		fmt.Fprintln(out)
		printCounts(out, totals[store].counts)
	}
	fmt.Fprintf(out, "\n%d failed trials in %v\n", len(failures), time.Since(start).Round(time.Second))
	return errors.Join(append(failures, interrupted)...)
}

// try runs a scenario in a new directory, which it keeps if the trial fails.
func (o options) try(ctx context.Context, s scenario) (result, error) {
	dir, err := os.MkdirTemp(o.dir, fmt.Sprintf("turnstile-faults-%d-", s.seed))
	if err != nil {
		return result{}, err
	}
	r, _, err := s.run(ctx, dir)
	if err != nil || len(r.violations) > 0 {
		return r, errors.Join(err, fmt.Errorf("the evidence is in %s", dir))
	}
	return r, os.RemoveAll(dir)
}

func (s scenario) store() string {
	if s.embedded {
		return "embedded store"
	}
	return "cluster"
}

func (r *result) add(other result) {
	for name, n := range other.faults {
		r.faults[name] += n
	}
	for name, n := range other.counts {
		r.counts[name] += n
	}
	r.violations = append(r.violations, other.violations...)
}

func (r result) String() string {
	var faults int
	for _, n := range r.faults {
		faults += n
	}
	return fmt.Sprintf("%d faults, %d acknowledged commands, %d unknown outcomes, %d violations",
		faults, r.counts[check.Commands(history.Acknowledged)], r.counts[check.Commands(history.Unknown)], len(r.violations))
}

func printCounts(out io.Writer, counts map[string]int) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(out, "%10d  %s\n", counts[name], name)
	}
}
