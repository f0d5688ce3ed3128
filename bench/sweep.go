package main

import (
	"context"
	"errors"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// awaitSweeper returns once some host sweeps and has caught up with the log, which it shows
// by expiring a request that nobody waits for. So no turn pays for the commits of an
// earlier one.
func awaitSweeper(ctx context.Context, host *turnstile.Host) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	session := host.Session("sweep_probe")
	if _, err := session.Do(ctx, opening()); err != nil && !errors.Is(err, fsm.ErrExists) {
		return err
	}
	asked, err := session.Do(ctx, fsm.Ask{Title: "Is anybody sweeping?", Timeout: time.Millisecond})
	if err != nil {
		return err
	}
	if len(asked.State.Pending) == 0 {
		return errors.New("the request that probes the sweep was settled without it")
	}
	for state, err := range session.States(ctx) {
		if err != nil || len(state.Pending) == 0 {
			return err
		}
	}
	return nil
}
