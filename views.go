package turnstile

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// checkpointAfter is how many events a host replays rather than write a checkpoint.
const checkpointAfter = 2000

// views are the host's own projections. Each starts when it is first needed, and
// has a runner of its own, so that nobody loads what they do not read.
type views struct {
	sessions projections.Sessions
	inbox    projections.Inbox
	agenda   agenda

	mu      sync.Mutex
	runners map[projections.Projection]*projections.Runner
	closed  bool
}

func (h *Host) runner(view projections.Projection) (*projections.Runner, error) {
	v := &h.views
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, ErrClosed
	}
	if v.runners == nil {
		v.runners = map[projections.Projection]*projections.Runner{}
	}
	// A runner that met a damaged commit starts again, since an erasure mends that.
	if runner := v.runners[view]; runner == nil || runner.Err() != nil {
		// One damaged session must not keep the requests of all others from expiring.
		config := projections.Config{CheckpointAfter: checkpointAfter, SkipDamaged: view == &v.agenda, Logger: h.config.logger}
		log := h.log
		if view == &v.agenda {
			log = pacedLog{log}
		}
		v.runners[view] = projections.Start(log, config, view)
	}
	return v.runners[view], nil
}

func (h *Host) sync(ctx context.Context, view projections.Projection) error {
	runner, err := h.runner(view)
	if err != nil {
		return err
	}
	if err = runner.Sync(ctx); errors.Is(err, projections.ErrStopped) {
		return ErrClosed
	}
	return err
}

func (v *views) close() error {
	v.mu.Lock()
	runners := v.runners
	v.runners, v.closed = nil, true
	v.mu.Unlock()
	var failures []error
	for _, runner := range runners {
		failures = append(failures, runner.Close())
	}
	return errors.Join(failures...)
}

// Sessions lists sessions in the order of their ids.
func (h *Host) Sessions(ctx context.Context, query projections.Query) (projections.Page[fsm.Summary], error) {
	if err := h.sync(ctx, &h.views.sessions); err != nil {
		return projections.Page[fsm.Summary]{}, fmt.Errorf("list sessions: %w", err)
	}
	return h.views.sessions.List(query)
}

// Pending lists the pending requests of all sessions, oldest first.
func (h *Host) Pending(ctx context.Context, query projections.Query) (projections.Page[fsm.Request], error) {
	var sessions *projections.Sessions
	err := h.sync(ctx, &h.views.inbox)
	if err == nil && (query.Phase != "" || len(query.Labels) > 0) {
		sessions = &h.views.sessions
		err = h.sync(ctx, sessions)
	}
	if err != nil {
		return projections.Page[fsm.Request]{}, fmt.Errorf("list pending requests: %w", err)
	}
	return h.views.inbox.List(query, sessions)
}
