package main

import (
	"context"
	"log/slog"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// report logs each request that waits for a person, in any session of the store.
// A real host would send it to a chat or a pager.
func report(ctx context.Context, host *turnstile.Host, after eventlog.Cursor, logger *slog.Logger) error {
	for entry, err := range host.Watch(ctx, after) {
		if err != nil {
			return err
		}
		request, asked := entry.Event.Data.(fsm.PermissionRequested)
		if !asked {
			continue
		}
		// The rule may have settled it in the same commit. If the state cannot be
		// read, one report too many is better than one too few.
		if state, err := host.Session(request.Session).State(ctx); err == nil {
			if _, settled := state.Request(request.ID); settled != nil {
				continue
			}
		}
		logger.Info("waiting for an answer", "session", request.Session, "request", request.ID, "title", request.Title)
	}
	return nil
}
