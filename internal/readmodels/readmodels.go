// Package readmodels runs a host's own projections, lists from them, and tends their
// checkpoints.
//
// A projection starts when it is first needed, and has a runner of its own, so that
// nobody loads what they do not read. A list has seen every write that finished before
// it began, and names the damaged sessions that it leaves out. A [Set] is safe for
// concurrent use.
package readmodels

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/sweep"
	"github.com/turnstile/turnstile/projections"
)

// CheckpointAfter is how many events a host replays rather than write a checkpoint.
const CheckpointAfter = 2000

// Set is the projections of one host.
type Set struct {
	log       eventlog.Log
	logger    *slog.Logger
	watchlist *sweep.Watchlist
	// filling has a place for each page whose requests are being read.
	filling chan struct{}

	mu sync.Mutex
	// running holds the models by name.
	running map[string]runningModel
	closed  bool
}

// runningModel is a projection and the runner that feeds it.
type runningModel struct {
	model  projections.Projection
	runner *projections.Runner
}

// New returns a set in which nothing runs yet.
func New(log eventlog.Log, logger *slog.Logger, watchlist *sweep.Watchlist) *Set {
	return &Set{log: log, logger: logger, watchlist: watchlist, filling: make(chan struct{}, maxFilling), running: map[string]runningModel{}}
}

// RunWatchlist implements [sweep.Runner].
func (s *Set) RunWatchlist() error {
	_, err := s.run(s.watchlist)
	return err
}

// StopWatchlist implements [sweep.Runner].
func (s *Set) StopWatchlist() {
	s.mu.Lock()
	defer s.mu.Unlock()
	running, ok := s.running[s.watchlist.Name()]
	if !ok {
		return
	}
	delete(s.running, s.watchlist.Name())
	if err := running.runner.Close(); err != nil {
		s.logger.Warn("a checkpoint was not written", "error", err)
	}
	_ = s.watchlist.Restore(nil) // It only frees the memory.
}

// run returns the running model of a name, and starts the given one if there is none.
func (s *Set) run(model projections.Projection) (runningModel, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return runningModel{}, lifetime.ErrClosed
	}
	if running, ok := s.running[model.Name()]; ok && running.runner.Err() == nil {
		return running, nil
	}
	return s.start(model), nil
}

// start needs the lock.
func (s *Set) start(model projections.Projection) runningModel {
	log := s.log
	config := projections.Config{CheckpointAfter: CheckpointAfter, Logger: s.logger}
	if model == s.watchlist {
		log = sweep.Paced(log)
		// One damaged session must not keep the requests of all others from expiring.
		config.SkipDamaged = true
	} else {
		config.IsolateDamaged = true
	}
	running := runningModel{model, projections.Start(log, config, model)}
	s.running[model.Name()] = running
	return running
}

// Reset deletes the models' checkpoints, so that they start from zero. The models stay
// stopped until then, or they could write again what they loaded.
func (s *Set) Reset(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, running := range s.running {
		_ = running.runner.Close() // It fails only to write a checkpoint that is about to go.
	}
	_, sweeping := s.running[s.watchlist.Name()]
	clear(s.running)
	err := deleteCheckpoints(ctx, checkpoint.ForProjections(s.log))
	if sweeping {
		s.start(s.watchlist)
	}
	return err
}

// Close stops the models for good, and fails only if a checkpoint was not written.
func (s *Set) Close() error {
	s.mu.Lock()
	all := s.running
	s.running = nil
	s.closed = true
	s.mu.Unlock()
	var failures []error
	for _, running := range all {
		failures = append(failures, running.runner.Close())
	}
	return errors.Join(failures...)
}
