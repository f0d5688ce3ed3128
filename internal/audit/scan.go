package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/listing"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/projections"
)

// nearCommits is what reading ahead fetches at first. A session does little while it waits.
const nearCommits = 16

// errDeclined unwinds a scan whose caller has left the loop.
var errDeclined = errors.New("the caller stopped")

// scan is one audit or replay.
type scan struct {
	survey *survey
	query  projections.AuditQuery
	// judge, if there is one, rules on each request.
	judge func(fsm.State, fsm.Request) fsm.Ruling
	// emit takes each entry in turn, until it returns false.
	emit  func(*entry) bool
	queue queue
}

func (s *scan) run(ctx context.Context, doing string) error {
	damaged, err := s.read(ctx)
	switch {
	case errors.Is(err, errDeclined):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", doing, err)
	case len(damaged) > 0:
		return &DamageError{corruption.LeftOut(doing, damaged), damaged}
	}
	return nil
}

func (s *scan) read(ctx context.Context) ([]projections.Damage, error) {
	if s.survey.reader.Life.Ended() {
		return nil, lifetime.ErrClosed
	}
	if err := s.survey.take(ctx); err != nil {
		return nil, err
	}
	s.queue.waiting = map[*session][]*entry{}
	for commit, err := range s.survey.reader.Commits(ctx, 0) {
		if commit.Position > s.survey.end {
			break
		}
		of, events, err := s.survey.decode(commit, err)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			s.follow(of, event, commit.Position)
		}
		if err := s.drain(ctx, false); err != nil {
			return nil, err
		}
	}
	if err := s.drain(ctx, true); err != nil {
		return nil, err
	}
	return s.survey.damage(ctx)
}

func (s *scan) follow(of *session, event fsm.Event, position eventlog.Position) {
	switch event.Data.(type) {
	case fsm.PermissionRequested, fsm.CallRecorded:
		if s.selects(of, event.Time) {
			s.queue.push(s.newEntry(of, event, position))
		}
	default:
		of.locate(event)
		s.queue.apply(of, event)
	}
}

func (s *scan) selects(of *session, at time.Time) bool {
	if at.Before(s.query.Since) || !s.query.Until.IsZero() && !at.Before(s.query.Until) {
		return false
	}
	return len(s.query.Labels) == 0 || listing.Query{Labels: s.query.Labels}.Matches(of.state().Summary)
}

func (s *scan) newEntry(of *session, event fsm.Event, position eventlog.Position) *entry {
	e := &entry{session: of, position: position, version: event.Version, progress: progress{settled: true}}
	e.row.Session, e.row.Time = strings.Clone(event.Session), event.Time
	e.row.Apply(event)
	if request, ok := event.Data.(fsm.PermissionRequested); ok {
		e.progress, e.last = raised(request.Request, event.Version), of.lastEventOf(request.ID)
		if s.judge != nil {
			e.ruling = s.judge(of.state(), request.Request)
		}
	}
	return e
}

// drain emits the entries that are ready, and more until the queue has room or, with all, is empty.
func (s *scan) drain(ctx context.Context, all bool) error {
	for len(s.queue.entries) > 0 {
		if first := s.queue.entries[0]; !first.ready() {
			if !all && !s.queue.full() {
				return nil
			}
			if err := s.readAhead(ctx, first); err != nil {
				return err
			}
		}
		if e := s.queue.pop(); !e.session.leftOut && !s.emit(e) {
			return errDeclined
		}
	}
	return nil
}

// readAhead reads an entry's session until the entry is ready. The survey has seen its
// end, so if that is gone the session has been erased or damaged since.
func (s *scan) readAhead(ctx context.Context, e *entry) error {
	for commit, err := range s.survey.reader.Log.Read(readahead.Expect(ctx, nearCommits), e.row.Session, e.position) {
		var events []fsm.Event
		if err == nil {
			events, err = codec.Events(commit, commit.Version-1)
		}
		if errors.Is(err, eventlog.ErrCorrupt) || commit.Position > s.survey.end {
			break
		}
		if err != nil {
			return err
		}
		for _, event := range events {
			s.queue.apply(e.session, event)
		}
		if e.ready() {
			return nil
		}
	}
	s.survey.setAside(e.row.Session, e.position, fmt.Sprintf("the end of request %q can no longer be read", e.row.ID))
	return nil
}
