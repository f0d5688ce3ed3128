package turnstile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/projections"
)

// checkpointAfter is how many events a host replays rather than write a checkpoint.
const checkpointAfter = 2000

// views are the host's own projections. Each starts when it is first needed, and
// has a runner of its own, so that nobody loads what they do not read.
type views struct {
	agenda agenda

	mu sync.Mutex
	// running holds the views by name.
	running map[string]runningView
	closed  bool
}

// runningView is a projection and the runner that feeds it.
type runningView struct {
	view   projections.Projection
	runner *projections.Runner
}

// runner returns the running view of a name, and starts the given one if there is none.
func (h *Host) runner(view projections.Projection) (runningView, error) {
	v, name := &h.views, view.Name()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return runningView{}, ErrClosed
	}
	if running, ok := v.running[name]; ok && running.runner.Err() == nil {
		return running, nil
	}
	log, config := h.log, projections.Config{CheckpointAfter: checkpointAfter, Logger: h.config.logger}
	if view == &v.agenda {
		// One damaged session must not keep the requests of all others from expiring.
		log, config.SkipDamaged = pacedLog{log}, true
	} else {
		config.IsolateDamaged = true
	}
	if v.running == nil {
		v.running = map[string]runningView{}
	}
	v.running[name] = runningView{view, projections.Start(log, config, view)}
	return v.running[name], nil
}

// synced returns the host's projection of a type once it has seen every write so
// far, and the sessions that it has set aside. Each runner feeds a projection of its
// own, so a rebuild never empties one under a reader.
func synced[V projections.Projection](ctx context.Context, h *Host, empty V) (V, []projections.Damage, error) {
	running, err := h.runner(empty)
	if err != nil {
		return empty, nil, err
	}
	damaged, err := syncPastErasures(ctx, running.runner)
	if slices.ContainsFunc(damaged, func(d projections.Damage) bool { return d.Session == "" }) {
		// No tombstone can clear this, so the next list has to look again.
		_ = running.runner.Close() // It writes no checkpoint beside damage.
	}
	return running.view.(V), damaged, err
}

// retryStopped lists again if the list's runner was stopped under it, as a rebuild
// does. On a closed host the next try fails with [ErrClosed].
func retryStopped[T any](list func() (projections.Page[T], error)) (projections.Page[T], error) {
	for {
		if page, err := list(); !errors.Is(err, projections.ErrStopped) {
			return page, err
		}
	}
}

// reset stops the views, and keeps them from starting until drop has returned. It
// reports whether the agenda was running.
func (v *views) reset(drop func() error) (sweeping bool, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, running := range v.running {
		_ = running.runner.Close() // It fails only to write a checkpoint that is about to go.
	}
	_, sweeping = v.running[v.agenda.Name()]
	v.running = nil
	return sweeping, drop()
}

func (v *views) close() error {
	v.mu.Lock()
	all := v.running
	v.running, v.closed = nil, true
	v.mu.Unlock()
	var failures []error
	for _, running := range all {
		failures = append(failures, running.runner.Close())
	}
	return errors.Join(failures...)
}

// Sessions lists sessions in the order of their ids.
//
// If some are damaged, the page still holds all others. Its Damaged and the error,
// which matches [eventlog.ErrCorrupt], name those that are left out.
func (h *Host) Sessions(ctx context.Context, query projections.Query) (projections.Page[fsm.Summary], error) {
	return retryStopped(func() (page projections.Page[fsm.Summary], err error) {
		sessions, damaged, err := synced(ctx, h, &projections.Sessions{})
		if err != nil {
			return page, fmt.Errorf("list sessions: %w", err)
		}
		if page, err = sessions.List(query); err != nil {
			return page, err
		}
		page = withoutDamaged(page, query, damaged, func(s fsm.Summary) string { return s.ID })
		return page, damageError("list sessions", page.Damaged)
	})
}

// Pending lists the pending requests of all sessions, oldest first. It treats damaged
// sessions as [Host.Sessions] does.
func (h *Host) Pending(ctx context.Context, query projections.Query) (projections.Page[fsm.Request], error) {
	return retryStopped(func() (page projections.Page[fsm.Request], err error) {
		var sessions *projections.Sessions
		inbox, damaged, err := synced(ctx, h, &projections.Inbox{})
		if err == nil && (query.Phase != "" || len(query.Labels) > 0) {
			var more []projections.Damage
			sessions, more, err = synced(ctx, h, &projections.Sessions{})
			damaged = append(damaged, more...)
		}
		if err != nil {
			return page, fmt.Errorf("list pending requests: %w", err)
		}
		if page, err = inbox.List(query, sessions); err != nil {
			return page, err
		}
		page = withoutDamaged(page, query, damaged, func(r fsm.Request) string { return r.Session })
		return page, damageError("list pending requests", page.Damaged)
	})
}

// withoutDamaged moves damaged sessions from a page's items to its Damaged. Their
// phases and labels are unknown, so only a query for another session rules them out.
func withoutDamaged[T any](page projections.Page[T], query projections.Query, damaged []projections.Damage, session func(T) string) projections.Page[T] {
	named := map[string]bool{}
	for _, damage := range damaged {
		if !named[damage.Session] && (query.Session == "" || damage.Session == "" || damage.Session == query.Session) {
			named[damage.Session] = true
			page.Damaged = append(page.Damaged, damage)
		}
	}
	page.Items = slices.DeleteFunc(page.Items, func(item T) bool { return named[session(item)] })
	return page
}
