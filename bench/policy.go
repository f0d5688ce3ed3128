package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

const (
	judgedRules = 1000
	// judgeBudget is what judging a command may take, in microseconds.
	judgeBudget = 100
)

// largePolicy has every kind of rule, many of them for the programs that are judged, and
// the starter's patterns for secrets. It asks about the workload's command.
func largePolicy(rules int) ([]byte, error) {
	before, _, found := strings.Cut(policy.Starter(), "\nrules:")
	if !found {
		return nil, errors.New("the starter has no rules")
	}
	var file strings.Builder
	file.WriteString(before + "\nrules:\n  - {name: tests, effect: ask, commands: ['go test *']}\n")
	for i := 1; i < rules; i++ {
		rule := []string{
			"effect: allow, commands: ['git task%d *', 'tool%[1]d *']",
			"effect: allow, commands: ['go run ./cmd/job%d *']",
			"effect: ask, commands: ['deploy%d * --force *'], labels: {team: t%[1]d}",
			"effect: deny, commands: ['git drop%d *']",
			"effect: deny, paths: ['**/secret%d/**', '**/*.key%[1]d']",
		}[i%5]
		fmt.Fprintf(&file, "  - {name: r%d, %s}\n", i, fmt.Sprintf(rule, i))
	}
	return []byte(file.String()), nil
}

// judgeRow is the time to judge a typical command, over its budget.
func judgeRow(_ context.Context, t *trial) (samples, error) {
	file, err := largePolicy(judgedRules)
	if err != nil {
		return samples{}, err
	}
	rules, err := policy.Parse(file)
	if err != nil {
		return samples{}, err
	}
	call := policy.Call{
		Kind: fsm.KindExecute, Tool: "Bash", Cwd: opening().Cwd,
		Command: "cd internal && git status --short && go test -race -count=1 ./storage/... 2>&1 | tail -20",
	}
	millis, err := t.medianTime(func() (time.Duration, error) {
		return timed(func() error {
			if ruling := rules.Judge(call); ruling.Rule != "tests" {
				return fmt.Errorf("the ruling is %+v", ruling)
			}
			return nil
		})
	})
	return samples{turnstile: []float64{1000 * millis}, baseline: []float64{judgeBudget}}, err
}

// governedRow is an append row under a large policy, against the same with none.
func governedRow(sessions int) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		file, err := largePolicy(judgedRules)
		if err != nil {
			return samples{}, err
		}
		governed, err := t.newStore(ctx)
		if err != nil {
			return samples{}, err
		}
		err = withHost(governed, func(host *turnstile.Host) error {
			_, err := host.ApplyPolicy(ctx, file)
			return err
		})
		if err != nil {
			return samples{}, err
		}
		free, err := t.newStore(ctx)
		if err != nil {
			return samples{}, err
		}
		with, err := t.commands(ctx, governed, sessions, false)
		if err != nil {
			return samples{}, err
		}
		without, err := t.commands(ctx, free, sessions, false)
		if err != nil {
			return samples{}, err
		}
		return t.compare(ctx, t.rounds, with, without)
	}
}
