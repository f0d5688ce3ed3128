package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"

	"github.com/turnstile/turnstile/eventlog"
)

// cliRow times whole processes, each of which starts and stops the store's server.
// The full replay is the cheapest that the command line has: pending, once the
// checkpoints are gone. That also leaves the checkpoint for the other side's turn.
func cliRow(ctx context.Context, t *trial) (samples, error) {
	dir, err := t.fleetDir(ctx, t.fleet)
	if err != nil {
		return samples{}, err
	}
	binary, err := t.turnstileBinary(ctx)
	if err != nil {
		return samples{}, err
	}
	c := cli{binary: binary, dir: dir, sessions: t.fleet}
	slower := func(ctx context.Context) (float64, error) {
		pending, err := c.pending(ctx)
		if err != nil {
			return 0, err
		}
		show, err := c.show(ctx)
		return max(pending, show), err
	}
	replay := func(ctx context.Context) (float64, error) {
		if err := t.scoped(func(t *trial) error { return t.dropCheckpoints(ctx, dir) }); err != nil {
			return 0, err
		}
		return c.pending(ctx)
	}
	return t.compare(ctx, t.slowRounds, slower, replay)
}

// cli runs the turnstile command on a fleet. Its methods return milliseconds.
type cli struct {
	binary, dir string
	sessions    int
}

func (c cli) pending(ctx context.Context) (float64, error) {
	var requests []struct{ ID string }
	took, err := c.run(ctx, &requests, "pending")
	if want := (c.sessions + waitingEvery - 1) / waitingEvery; err == nil && len(requests) != want {
		err = fmt.Errorf("pending listed %d requests, not %d", len(requests), want)
	}
	return took, err
}

func (c cli) show(ctx context.Context) (float64, error) {
	var state struct{ Version int }
	took, err := c.run(ctx, &state, "show", sessionID(c.sessions/2+2))
	if err == nil && state.Version != fleetEvents {
		err = fmt.Errorf("show printed version %d, not %d", state.Version, fleetEvents)
	}
	return took, err
}

func (c cli) run(ctx context.Context, into any, args ...string) (float64, error) {
	var printed []byte
	took, err := timed(func() (err error) {
		printed, err = output(exec.CommandContext(ctx, c.binary, append(args, "--json", "--dir", c.dir)...))
		return err
	})
	if err != nil {
		return 0, err
	}
	return milliseconds(took), json.Unmarshal(printed, into)
}

func (t *trial) dropCheckpoints(ctx context.Context, dir string) error {
	log, err := t.openStore(ctx, dir)
	if err != nil {
		return err
	}
	bucket := log.Bucket(eventlog.Checkpoints)
	keys, err := bucket.Keys(ctx, "")
	if err != nil {
		return err
	}
	return each(len(keys), 1, func(i int) error { return bucket.Delete(ctx, keys[i]) })
}
