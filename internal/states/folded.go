package states

import (
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/codec"
)

// Folded is a session as of one commit, or with the zero value before its first.
// It never changes.
type Folded struct {
	State    fsm.State
	Position eventlog.Position
	// MinWriter is the highest of the commits that were folded. One that starts from a
	// snapshot leaves out those before it, none of which is above [eventlog.Format].
	MinWriter int
	// Bare marks a place in the history, whose state knows only its version and whether
	// it is erased. It serves to read on from, and is never cached.
	Bare bool
}

// Before returns the bare place that a commit follows.
func Before(commit eventlog.Commit) *Folded {
	return &Folded{State: fsm.State{Summary: fsm.Summary{Version: commit.Version - 1}}, Position: commit.Position - 1, Bare: true}
}

// Follow returns the session after its next commit, and that commit's events.
func (at *Folded) Follow(commit eventlog.Commit) (*Folded, []fsm.Event, error) {
	events, err := codec.Events(commit, at.State.Version)
	if err != nil {
		return nil, nil, err
	}
	if at.Bare {
		summary := fsm.Summary{}.Evolve(events[len(events)-1])
		return &Folded{State: fsm.State{Summary: summary}, Position: commit.Position, Bare: true}, events, nil
	}
	next := &Folded{State: at.State, Position: commit.Position, MinWriter: max(at.MinWriter, commit.MinWriter)}
	for _, event := range events {
		next.State = fsm.Evolve(next.State, event)
	}
	return next, events, nil
}

// writable reports whether this release knows all that it must to append, or to take
// a snapshot.
func (at *Folded) writable() bool { return at.MinWriter <= eventlog.Format }
