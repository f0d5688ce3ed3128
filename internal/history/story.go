package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/internal/states"
)

// Story is all that a session's history says of one request.
type Story struct {
	// Request has the approvals that it got, and Version is that of the event that raised it.
	Request fsm.Request
	Version uint64
	// Resolution is nil while the request is pending.
	Resolution *fsm.Resolution
	// Told is that of the audit, and Unused says why the answer reached no agent.
	Told, Unused string
	// Grant is the one that settled the request, if one did.
	Grant *Given
}

// Story returns the story of a request, as of the session's current state.
func (r Reader) Story(ctx context.Context, state fsm.State, permission string) (Story, error) {
	request, err := state.Request(permission)
	if err != nil && !errors.Is(err, fsm.ErrSettled) {
		return Story{}, err
	}
	pending := err == nil
	head, err := r.Log.Head(ctx)
	if err != nil {
		return Story{}, err
	}
	now := &states.Folded{State: state, Position: head}
	if pending {
		version, err := r.versionOf(ctx, now, request)
		return Story{Request: request, Version: version}, err
	}
	return r.settledStory(ctx, now, permission)
}

// versionOf finds the event that raised a pending request. Since its time is known, every
// commit has a bearing.
func (r Reader) versionOf(ctx context.Context, now *states.Folded, request fsm.Request) (uint64, error) {
	from := &states.Folded{}
	if now.State.Version > near {
		byTime, byNumber := bearingOfTime(request.Time), bearingOfRequest(number(request.ID), request.Time)
		from = r.search(ctx, from, now.Position, func(commit eventlog.Commit) bearing {
			if byTime(commit) == early {
				return early
			}
			return byNumber(commit)
		})
	}
	for event, err := range r.eventsUnlessErased(readahead.Probe(ctx), from) {
		if err != nil {
			return 0, err
		}
		if raised, ok := event.Data.(fsm.PermissionRequested); ok && raised.ID == request.ID {
			return event.Version, nil
		}
	}
	return 0, errBehind
}

// settledStory reads what a page of the audit would that had only this request.
func (r Reader) settledStory(ctx context.Context, now *states.Folded, permission string) (story Story, err error) {
	w := newWindow(now.State, number(permission)-1, 1)
	w.story = &story
	if err := r.complete(ctx, w, now.Position); err != nil {
		return Story{}, err
	}
	entries := w.audit.Of(r.Session)
	if len(entries) == 0 || story.Version == 0 || story.Resolution == nil {
		return Story{}, fmt.Errorf("%w: the history lacks part of request %q", eventlog.ErrCorrupt, permission)
	}
	story.Told = entries[0].Told
	if id := story.Resolution.Grant; id != "" {
		story.Grant, err = r.grant(ctx, now, id, story.Version)
	}
	return story, err
}

func (s *Story) apply(permission string, event fsm.Event) {
	switch data := event.Data.(type) {
	case fsm.PermissionRequested:
		if data.ID == permission {
			s.Request, s.Version = data.Request, event.Version
		}
	case fsm.PermissionApproved:
		if data.Permission == permission {
			s.Request = s.Request.Approved(data.Approval)
		}
	case fsm.PermissionResolved:
		if data.Permission == permission {
			s.Resolution = &data.Resolution
		}
	case fsm.AnswerUnused:
		if data.Permission == permission {
			s.Unused = data.Reason
		}
	}
}
