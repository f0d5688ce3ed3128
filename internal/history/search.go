package history

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/readahead"
	"github.com/turnstile/turnstile/internal/states"
)

// probeCommits is how far one probe reads for a commit with a bearing. It is what five
// pages hold that double from one.
const probeCommits = 31

// bearing is where a commit lies, as seen from the one that is sought.
type bearing int

const (
	unknown bearing = iota
	early
	there
	late
)

// span is the positions past one, through another.
type span struct{ after, through eventlog.Position }

// search returns the place before the commit that is sought, or before the last one that
// is early. An earlier place only costs reading, so a failure just ends the search.
//
// It is a binary search, except that a probe may learn nothing. Both halves then stay
// open, and the widest go first, so that a long run of such commits is not read whole.
func (r Reader) search(ctx context.Context, from *states.Folded, end eventlog.Position, bearingOf func(eventlog.Commit) bearing) *states.Folded {
	bounds := span{from.Position, end}
	for open := []span{bounds}; len(open) > 0; open = open[1:] {
		s := span{max(open[0].after, bounds.after), min(open[0].through, bounds.through)}
		if s.after >= s.through {
			continue
		}
		middle := s.after + (s.through-s.after)/2
		commit, found, err := r.probe(ctx, span{middle, s.through}, bearingOf)
		switch {
		case errors.Is(err, eventlog.ErrCorrupt), found == late:
			bounds.through = middle
		case err != nil:
			return from
		case found == there:
			return states.Before(commit)
		case found == early:
			from, bounds.after = states.Before(commit), commit.Position
		}
		open = append(open, span{s.after, middle}, span{max(commit.Position, middle+1), s.through})
	}
	return from
}

// probe returns the first commit of a span that has a bearing, or else the last one that
// it has read. The end of the session is late.
func (r Reader) probe(ctx context.Context, s span, bearingOf func(eventlog.Commit) bearing) (eventlog.Commit, bearing, error) {
	read := 0
	for commit, err := range r.Log.Read(readahead.Probe(ctx), r.Session, s.after) {
		if err != nil {
			return commit, unknown, err
		}
		read++
		found := bearingOf(commit)
		if found != unknown || read == probeCommits || commit.Position >= s.through {
			return commit, found, nil
		}
	}
	return eventlog.Commit{}, late, nil
}
