package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/turnstile/turnstile/adapters/httpapi"
)

// takeHangups has SIGHUP delivered, where it would have ended the process, if there is a
// file to read again.
func (a *app) takeHangups(tokensFile string) <-chan os.Signal {
	if tokensFile == "" || !a.ownsProcess {
		return nil
	}
	hangups := make(chan os.Signal, 1)
	signal.Ignore(syscall.SIGHUP) // This takes it from those who have asked for it before.
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}

// reloadOnHangup reads the tokens again at each hangup, until stop is called.
func (s *site) reloadOnHangup(ctx context.Context, handler *httpapi.Handler, logger *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-s.hangups:
				s.reload(handler, logger)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

func (s *site) reload(handler *httpapi.Handler, logger *slog.Logger) {
	tokens, err := s.keys.load()
	if err != nil {
		logger.Error("the tokens were not read again, and the earlier ones still hold", "error", err)
		return
	}
	handler.Reauthenticate()
	logger.Info("the tokens were read again", "tokens", len(tokens))
	for _, warning := range s.warningsOf(tokens) {
		logger.Warn(warning)
	}
	if len(tokens) == 0 {
		logger.Warn("no token is left, so every caller is refused")
	}
}
