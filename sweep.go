package turnstile

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	sweepInterval    = 100 * time.Millisecond
	sweepConcurrency = 32
	// sweepRest is how long a session is left alone after it could not be swept.
	sweepRest = 30 * time.Second
)

// sweep expires requests and detaches the sessions of dead hosts. The agenda may
// be behind, and many hosts may sweep at once: the commands are decided on the
// session's real state, so each thing is recorded once.
func (h *Host) sweep(ctx context.Context) {
	agenda := &h.views.agenda
	s := &sweeper{host: h}
	h.spawn(s.keepAgenda)
	h.spawn(s.watchLeases)
	for pause.For(ctx, sweepInterval) {
		commands := map[string]fsm.Command{}
		for _, session := range agenda.overdue(time.Now()) {
			commands[session] = fsm.Expire{}
		}
		s.send(ctx, commands)
	}
}

type sweeper struct {
	host *Host
	// resting holds the sessions that failed for a lasting reason.
	resting sync.Map
}

// keepAgenda starts the agenda's runner, and starts it again if it has stopped.
func (s *sweeper) keepAgenda(ctx context.Context) {
	for next := time.Duration(0); pause.For(ctx, next); next = sweepRest {
		if _, err := s.host.runner(&s.host.views.agenda); err != nil {
			return
		}
	}
}

// send runs a command in each of some sessions, and reports whether all worked.
func (s *sweeper) send(ctx context.Context, commands map[string]fsm.Command) bool {
	var group errgroup.Group
	group.SetLimit(sweepConcurrency)
	all := true
	for session, command := range commands {
		if _, resting := s.resting.Load(session); resting {
			all = false
			continue
		}
		group.Go(func() error {
			_, err := s.host.Session(session).Do(ctx, command, s.host.ownAccord())
			if err != nil && ctx.Err() == nil && !eventlog.Transient(err) && !errors.Is(err, fsm.ErrErased) {
				s.host.config.logger.Error("a session cannot be swept", "error", err)
				s.resting.Store(session, true)
				time.AfterFunc(sweepRest, func() { s.resting.Delete(session) })
			}
			return err
		})
	}
	return group.Wait() == nil && all
}
