// Package sweep expires overdue requests, and detaches the sessions of dead hosts.
//
// One elected host sweeps for a namespace, so that no other reads the whole log or
// anybody's lease. Its [Watchlist] may be behind, and two hosts may sweep at once: they
// only send commands, which are decided on a session's real state, so each thing is
// recorded once. A session that cannot be swept holds up no other.
package sweep

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	interval    = 100 * time.Millisecond
	concurrency = 64
	// rest is how long a session is left alone after it could not be swept.
	rest = 30 * time.Second
)

// Sender runs a command of the host's own accord.
type Sender interface {
	Send(ctx context.Context, session string, command fsm.Command) error
}

// Runner feeds the watchlist.
type Runner interface {
	// RunWatchlist starts to, unless it is doing so. It fails only for good.
	RunWatchlist() error
	// StopWatchlist stops, and leaves a checkpoint for the next sweeper.
	StopWatchlist()
}

// Sweeper is one host's part in the sweep. Set all its fields, and call [Sweeper.Run].
type Sweeper struct {
	// Self is the host's id as an owner of links. Its own lease is not watched.
	Self string
	// Lease is the host's own term, which also bounds its term as the sweeper.
	Lease     time.Duration
	Watchlist *Watchlist
	Runner    Runner
	Sender    Sender
	Leases    leases.Store
	Logger    *slog.Logger

	failures failures
	// sending bounds the commands under way.
	sending *semaphore.Weighted
	// resting holds the sessions that failed for a lasting reason.
	resting sync.Map
}

// start sweeps in the background until stop is called, which waits for the end.
func (s *Sweeper) start() (stop func()) {
	life := lifetime.New()
	life.Spawn(s.keepWatchlist)
	life.Spawn(s.watchDeadlines)
	life.Spawn(s.watchLeases)
	return func() {
		life.End()
		s.Runner.StopWatchlist()
	}
}

// keepWatchlist starts the watchlist's runner, and starts it again if it has stopped.
func (s *Sweeper) keepWatchlist(ctx context.Context) {
	for next := time.Duration(0); pause.For(ctx, next); next = rest {
		if err := s.Runner.RunWatchlist(); err != nil {
			return
		}
	}
}

func (s *Sweeper) watchDeadlines(ctx context.Context) {
	for pause.For(ctx, interval) {
		commands := map[string]fsm.Command{}
		for _, session := range s.Watchlist.overdue(time.Now()) {
			commands[session] = fsm.Expire{}
		}
		s.send(ctx, commands)
	}
}

// send runs a command in each of some sessions, and reports whether all worked.
func (s *Sweeper) send(ctx context.Context, commands map[string]fsm.Command) bool {
	var group errgroup.Group
	all := true
	for session, command := range commands {
		if _, resting := s.resting.Load(session); resting {
			all = false
			continue
		}
		if err := s.sending.Acquire(ctx, 1); err != nil {
			all = false
			break
		}
		group.Go(func() error {
			defer s.sending.Release(1)
			err := s.Sender.Send(ctx, session, command)
			if ctx.Err() != nil {
				return err
			}
			s.failures.note(err)
			if err != nil && !eventlog.Transient(err) && !errors.Is(err, fsm.ErrErased) {
				s.Logger.Error("a session cannot be swept", "error", err)
				s.resting.Store(session, true)
				time.AfterFunc(rest, func() { s.resting.Delete(session) })
			}
			return err
		})
	}
	return group.Wait() == nil && all
}
