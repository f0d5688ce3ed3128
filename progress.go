package turnstile

import (
	"context"
	"errors"
	"iter"

	"github.com/turnstile/turnstile/eventlog"
)

// Progress is how much of a log [Host.Export], [Host.Restore], [Host.Verify] or
// [Host.Rebuild] has been through.
type Progress struct {
	Sessions int `json:"sessions"`
	Commits  int `json:"commits"`
	Events   int `json:"events"`
	// Added is how many of the events a restore has appended.
	Added int `json:"added,omitempty"`
}

// ScanOption qualifies a pass over a whole log.
type ScanOption func(*scan)

// OnProgress is called after each commit, and never concurrently. It holds up the
// work, so it should return at once.
func OnProgress(report func(Progress)) ScanOption { return func(s *scan) { s.report = report } }

// scan is the tally of one pass.
type scan struct {
	Progress
	report func(Progress)
}

func newScan(options []ScanOption) *scan {
	s := &scan{}
	for _, option := range options {
		option(s)
	}
	return s
}

func (s *scan) commit(events, sessions int) {
	s.Commits, s.Events, s.Sessions = s.Commits+1, s.Events+events, sessions
	if s.report != nil {
		s.report(s.Progress)
	}
}

// commits yields the log's commits past a position, through the newest one when
// it began. If its caller goes on after an [*eventlog.CorruptError], so does it.
func (h *Host) commits(ctx context.Context, after eventlog.Position) iter.Seq2[eventlog.Commit, error] {
	return func(yield func(eventlog.Commit, error) bool) {
		ctx, cancel := h.bind(ctx)
		defer cancel()
		head, err := h.log.Head(ctx)
		for err == nil && after < head {
			for commit, failure := range h.log.Follow(ctx, after, nil) {
				if damage, ok := errors.AsType[*eventlog.CorruptError](failure); ok && damage.Position > after {
					commit.Position = damage.Position
				} else if err = failure; err != nil {
					break
				}
				if after = commit.Position; !yield(commit, failure) || after >= head {
					return
				}
			}
		}
		if err != nil && errors.Is(context.Cause(ctx), ErrClosed) {
			err = ErrClosed
		}
		if err != nil {
			yield(eventlog.Commit{}, err)
		}
	}
}
