package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/policy"
)

const (
	// hookBudget is what a call that no rule matches may cost, in milliseconds.
	hookBudget = 50
	// hookTurns gives the hook's session a history of some 80 events, which no snapshot covers.
	hookTurns = 40
)

// hookStore opens a directory in some way, and returns the flags that lead to it.
type hookStore func(ctx context.Context, t *trial, dir string) ([]string, error)

func unheldStore(_ context.Context, _ *trial, dir string) ([]string, error) {
	return []string{"--dir", dir}, nil
}

func heldStore(ctx context.Context, t *trial, dir string) ([]string, error) {
	_, err := t.openStore(ctx, dir)
	return []string{"--dir", dir}, err
}

func natsStore(_ context.Context, t *trial, dir string) ([]string, error) {
	s, err := t.startServer(server.Options{StoreDir: dir, SyncAlways: true})
	if err != nil {
		return nil, err
	}
	return []string{"--nats", s.ClientURL()}, nil
}

// hookRow times whole processes of turnstile hook, over their budget.
func hookRow(open hookStore) measure {
	return func(ctx context.Context, t *trial) (samples, error) {
		binary, err := t.turnstileBinary(ctx)
		if err != nil {
			return samples{}, err
		}
		dir, err := t.governedCopy(ctx, t.fleet/10)
		if err != nil {
			return samples{}, err
		}
		flags, err := open(ctx, t, dir)
		if err != nil {
			return samples{}, err
		}
		send := func(event string) (time.Duration, error) { return timeHook(ctx, binary, flags, event) }
		for range min(hookTurns, t.fleet/100) {
			if _, err := send("UserPromptSubmit"); err != nil {
				return samples{}, err
			}
		}
		call := func(context.Context) (float64, error) {
			return t.medianTime(func() (time.Duration, error) { return send("PreToolUse") })
		}
		return t.compare(ctx, t.rounds, call, func(context.Context) (float64, error) { return hookBudget, nil })
	}
}

// governedCopy returns a copy of a fleet's store, under the starter policy.
func (t *trial) governedCopy(ctx context.Context, sessions int) (string, error) {
	original, err := t.fleetDir(ctx, sessions)
	if err != nil {
		return "", err
	}
	dir, err := t.tempDir()
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, os.DirFS(original)); err != nil {
		return "", err
	}
	return dir, t.scoped(func(t *trial) error {
		log, err := t.openStore(ctx, dir)
		if err != nil {
			return err
		}
		return withHost(log, func(host *turnstile.Host) error {
			_, err := host.ApplyPolicy(ctx, []byte(policy.Starter()))
			return err
		})
	})
}

// timeHook fails if the hook prints anything, which is how it reports its own failures.
func timeHook(ctx context.Context, binary string, flags []string, event string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, binary, append([]string{"hook", "claude"}, flags...)...)
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id": "hooked", "cwd": "/repo", "hook_event_name": %q, "permission_mode": "default",
		"tool_name": "Bash", "tool_input": {"command": "make lint 2>&1 | tail -20"}, "tool_use_id": "call_1"}`, event))
	return timed(func() error {
		printed, err := cmd.CombinedOutput()
		if err == nil && len(printed) > 0 {
			err = fmt.Errorf("the hook printed %s", printed)
		}
		return err
	})
}
