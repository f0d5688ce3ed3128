package turnstile

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/history"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// State returns the session as it is now. The error matches [fsm.ErrNoSession]
// if there is none.
func (s *Session) State(ctx context.Context) (fsm.State, error) {
	at, err := s.current(ctx)
	if err != nil {
		return fsm.State{}, s.failed("read", err)
	}
	return at.State.Clone(), nil
}

// StateAt returns the session as it was at a version. The error matches
// [fsm.ErrNotFound] if it never had that version.
func (s *Session) StateAt(ctx context.Context, version uint64) (fsm.State, error) {
	state, err := s.stateWhile(ctx, func(v uint64, _ time.Time) bool { return v <= version })
	if err == nil && (state.Version != version || version == 0) {
		err = fmt.Errorf("version %d %w", version, fsm.ErrNotFound)
	}
	return state, s.failed("read", err)
}

// StateAtTime returns the session as it was at a time. The error matches
// [fsm.ErrNoSession] if it did not exist yet.
func (s *Session) StateAtTime(ctx context.Context, moment time.Time) (fsm.State, error) {
	state, err := s.stateWhile(ctx, func(_ uint64, t time.Time) bool { return !t.After(moment) })
	if err == nil && state.Version == 0 {
		err = fmt.Errorf("%w at %s", fsm.ErrNoSession, moment.Format(time.RFC3339))
	}
	return state, s.failed("read", err)
}

func (s *Session) stateWhile(ctx context.Context, included func(uint64, time.Time) bool) (fsm.State, error) {
	at, err := s.current(ctx)
	if err != nil {
		return fsm.State{}, err
	}
	if included(at.State.Version, at.State.Updated) {
		return at.State.Clone(), nil
	}
	at = s.host.states.Snapshot(ctx, s.id)
	if !included(at.State.Version, at.State.Updated) {
		at = &states.Folded{}
	}
	state := at.State
	for event, err := range s.history().Events(ctx, at) {
		if err != nil {
			return fsm.State{}, err
		}
		if !included(event.Version, event.Time) {
			break
		}
		state = fsm.Evolve(state, event)
	}
	return state, nil
}

// Events yields the session's events past a version, up to the newest, without reading
// those before. The error matches [fsm.ErrNoSession] if there is no session; an erased
// one has only its tombstone.
func (s *Session) Events(ctx context.Context, after uint64) iter.Seq2[fsm.Event, error] {
	return func(yield func(fsm.Event, error) bool) {
		from, err := s.notAfter(ctx, after)
		if err != nil {
			yield(fsm.Event{}, s.failed("read", err))
			return
		}
		exists := from.Position > 0
		for event, err := range s.history().Events(ctx, from) {
			exists = true
			if (err != nil || event.Version > after) && !yield(event, s.failed("read", err)) {
				return
			}
		}
		if !exists {
			yield(fsm.Event{}, s.failed("read", fsm.ErrNoSession))
		}
	}
}

// Audit returns the session's requests in order, with how each one ended.
func (s *Session) Audit(ctx context.Context) ([]projections.AuditEntry, error) {
	if s.id == fsm.NamespaceID {
		return nil, s.failed("read", fsm.ErrNoSession)
	}
	var audit projections.Audit
	for event, err := range s.Events(ctx, 0) {
		if _, erased := event.Data.(fsm.SessionErased); erased {
			err = s.failed("read", fsm.ErrErased)
		}
		if err == nil {
			err = audit.Apply(ctx, event)
		}
		if err != nil {
			return nil, err
		}
	}
	return audit.Of(s.id), nil
}

// AuditPage returns part of [Session.Audit]: it passes over a number of entries without
// reading them, and ends after limit more, or sooner at about 1 MiB. Unless it is the
// last page, its Next is the number to pass over for the next one.
func (s *Session) AuditPage(ctx context.Context, after uint64, limit int) (page projections.Page[projections.AuditEntry], err error) {
	if limit < 1 {
		return page, fmt.Errorf("%w: the limit is %d; it must be at least 1", eventlog.ErrInvalid, limit)
	}
	if s.id == fsm.NamespaceID {
		return page, s.failed("read", fsm.ErrNoSession)
	}
	now, err := s.current(ctx)
	if err == nil {
		page, err = s.history().Audit(ctx, now, after, limit)
	}
	return page, s.failed("read", err)
}

// current returns the newest state of a session that exists.
func (s *Session) current(ctx context.Context) (*states.Folded, error) {
	if err := s.host.check(s.id); err != nil {
		return nil, err
	}
	at, err := s.host.states.Current(ctx, s.id)
	if err != nil {
		return nil, err
	}
	return at, at.State.CheckExists()
}

// notAfter returns a place that is not past a version, and near it.
func (s *Session) notAfter(ctx context.Context, version uint64) (*states.Folded, error) {
	if err := s.host.check(s.id); err != nil || version == 0 {
		return &states.Folded{}, err
	}
	from, _ := s.host.states.Cached(s.id)
	if from.State.Version > version {
		from = &states.Folded{}
	}
	return s.history().NotAfter(ctx, from, version), nil
}

func (s *Session) history() history.Reader { return history.Reader{Log: s.host.log, Session: s.id} }

func (s *Session) failed(doing string, err error) error { return cause.In(doing, s.id, err) }

// Entry is an event with its place in the whole log.
type Entry struct {
	Event fsm.Event
	// Cursor resumes after the event, on any host.
	Cursor eventlog.Cursor
}

// Events yields all sessions' events past a cursor, up to the newest.
func (h *Host) Events(ctx context.Context, after eventlog.Cursor) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		head, err := h.log.Head(ctx)
		if err == nil {
			err = after.Check(h.log)
		}
		if err != nil {
			yield(Entry{}, err)
			return
		}
		if after.Position() >= head {
			return
		}
		for entry, err := range h.follow(ctx, h.log, after) {
			if !yield(entry, err) || entry.Cursor.Position() >= head {
				return
			}
		}
	}
}

// Watch yields all sessions' events past a cursor: history, then live, with no
// gap and no repeat. It ends only with an error, such as that of ctx.
func (h *Host) Watch(ctx context.Context, after eventlog.Cursor) iter.Seq2[Entry, error] {
	return h.follow(ctx, h.tail, after)
}

func (h *Host) follow(ctx context.Context, log eventlog.Log, after eventlog.Cursor) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		ctx, cancel := h.bind(ctx)
		defer cancel()
		for stored, err := range eventlog.Follow(ctx, log, after) {
			entry := Entry{Cursor: stored.Cursor}
			if err == nil {
				entry.Event, err = codec.Event(stored)
			} else if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}
