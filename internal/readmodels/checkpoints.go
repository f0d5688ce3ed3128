package readmodels

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/inbox"
	"github.com/turnstile/turnstile/internal/sweep"
	"github.com/turnstile/turnstile/projections"
)

// BuiltIn returns empty copies of the projections that a host reads.
func BuiltIn() []projections.Projection {
	return []projections.Projection{&projections.Sessions{}, &inbox.Queue{}, &sweep.Watchlist{}}
}

// Names returns the names of the projections that a host reads.
func Names() []string {
	var names []string
	for _, model := range BuiltIn() {
		names = append(names, model.Name())
	}
	return names
}

// Refresh brings the checkpoints of projections up to the head of the log, unless
// there are damaged sessions, which it returns.
func Refresh(ctx context.Context, log eventlog.Log, config projections.Config, models ...projections.Projection) ([]projections.Damage, error) {
	config.IsolateDamaged = true
	runner := projections.Start(log, config, models...)
	damaged, err := syncPastErasures(ctx, runner)
	if err == nil {
		err = runner.Checkpoint(ctx)
	}
	return damaged, errors.Join(err, runner.Close())
}

// syncPastErasures syncs a runner, and returns the sessions that it has set aside.
func syncPastErasures(ctx context.Context, runner *projections.Runner) ([]projections.Damage, error) {
	err := runner.Sync(ctx)
	if err == nil && len(runner.Damaged()) > 0 {
		// A purge that overtakes a reader looks like damage until its tombstone is read.
		err = runner.Sync(ctx)
	}
	return runner.Damaged(), err
}

func deleteCheckpoints(ctx context.Context, store checkpoint.Store) error {
	// A program's own inbox may lie ahead of the log too, and would then not start.
	for _, name := range append(Names(), new(projections.Inbox).Name()) {
		if err := store.Delete(ctx, name); err != nil {
			return err
		}
	}
	if err := store.DropRetired(ctx); err != nil {
		return err
	}
	return store.DropUnusedParts(ctx)
}
