package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
	"github.com/turnstile/turnstile/internal/corruption"
	"github.com/turnstile/turnstile/internal/pass"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/projections"
)

// survey is what must be known of the sessions before the first row can be given out.
type survey struct {
	reader   pass.Reader
	scope    fsm.Scope
	sessions map[string]*session
	damaged  map[string]projections.Damage
	// end is the position of the last commit that the audit covers.
	end eventlog.Position
}

func newSurvey(reader pass.Reader, scope fsm.Scope) *survey {
	return &survey{reader: reader, scope: scope, sessions: map[string]*session{}, damaged: map[string]projections.Damage{}}
}

// take makes the first pass, and leaves the sessions ready for the second.
func (v *survey) take(ctx context.Context) error {
	for commit, err := range v.reader.Commits(ctx, 0) {
		s, events, err := v.decode(commit, err)
		if err != nil {
			return err
		}
		v.end = commit.Position
		for _, event := range events {
			s.track(event)
			s.place(event, v.scope)
		}
		s.trim()
	}
	for id, s := range v.sessions {
		s.version = 0
		if !v.scope.IsZero() && !s.inScope {
			v.leaveOut(id)
		}
	}
	return nil
}

// decode takes what a pass yields. It notes erasures and damage, and returns no events
// of a session that is left out.
func (v *survey) decode(commit eventlog.Commit, err error) (*session, []fsm.Event, error) {
	if damage, ok := errors.AsType[*eventlog.CorruptError](err); ok {
		v.setAside(damage.Session, damage.Position, fmt.Sprint(damage.Cause))
		return v.session(damage.Session), nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	s := v.session(commit.Session)
	if states.IsTombstone(commit) {
		v.leaveOut(commit.Session)
	}
	if s.leftOut {
		return s, nil, nil
	}
	events, err := codec.Events(commit, s.version)
	if err != nil {
		v.setAside(commit.Session, commit.Position, corruption.Cause(err))
		return s, nil, nil
	}
	s.version += uint64(len(events))
	return s, events, nil
}

func (v *survey) session(id string) *session {
	s := v.sessions[id]
	if s == nil {
		s = newSession()
		s.leftOut = id == fsm.NamespaceID
		v.sessions[strings.Clone(id)] = s
	}
	return s
}

func (v *survey) setAside(id string, position eventlog.Position, cause string) {
	if s := v.session(id); !s.leftOut {
		id = strings.Clone(id)
		s.leftOut, s.open = true, nil
		v.damaged[id] = projections.Damage{Session: id, Position: position, Cause: cause}
	}
}

// leaveOut passes over a session without naming it.
func (v *survey) leaveOut(id string) {
	s := v.session(id)
	s.leftOut, s.open = true, nil
	delete(v.damaged, id)
}

// damage returns the damaged sessions in the log's order. A purge that overtakes a reader
// looks like damage, so it first reads on for tombstones.
func (v *survey) damage(ctx context.Context) ([]projections.Damage, error) {
	if len(v.damaged) == 0 {
		return nil, nil
	}
	for commit, err := range v.reader.Commits(ctx, v.end) {
		if err != nil && !errors.Is(err, eventlog.ErrCorrupt) {
			return nil, err
		}
		if err == nil && states.IsTombstone(commit) {
			v.leaveOut(commit.Session)
		}
	}
	return slices.SortedFunc(maps.Values(v.damaged), func(a, b projections.Damage) int { return cmp.Compare(a.Position, b.Position) }), nil
}
