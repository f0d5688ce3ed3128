package fsm

import (
	"cmp"
	"slices"
)

// Mark is how much of an imported source a session has seen.
type Mark struct {
	Source string `json:"source"`
	// Count is a number of messages, and Hash the hash of those first messages.
	Count int    `json:"count"`
	Hash  string `json:"hash"`
}

// Import records the commands of one message of a transcript. It enforces
// nothing: no wishes, no policy and no deadlines. It does nothing if the session
// has seen that much of the source.
type Import struct {
	Mark     Mark
	Commands []Command
	// Always records the mark even if the commands change nothing.
	Always bool
}

// SourceRead carries the mark of an import whose last messages changed nothing.
type SourceRead struct {
	Messages int `json:"messages"`
}

// Marks returns how much of each imported source the session has seen.
func (s State) Marks() []Mark { return slices.Clone(s.memory.Marks) }

// Imported reports whether the request was read from a transcript, so that no agent waits
// for its answer. Any other has a link or a deadline to end it.
func (r Request) Imported() bool { return r.Epoch == 0 && r.Deadline.IsZero() }

func (c Import) decide(d *decision) error {
	if err := checkNames("source", c.Mark.Source, "hash", c.Mark.Hash); err != nil {
		return err
	}
	if seen, ok := find(d.memory.Marks, func(m Mark) bool { return m.Source == c.Mark.Source }); ok && seen.Count >= c.Mark.Count {
		return nil
	}
	// Imported requests have no deadline, but the session may hold others.
	d.expireOverdue(passingExpiryBytes)
	d.observing, d.note.Mark = true, c.Mark
	for _, command := range c.Commands {
		if err := cmp.Or(d.speaksForAgent(), d.observe(command)); err != nil {
			return err
		}
	}
	if c.Always && len(d.events) == 0 && d.Version > 0 {
		d.emit(SourceRead{Messages: c.Mark.Count})
	}
	return nil
}

func (d *decision) observe(command Command) error {
	switch c := command.(type) {
	case Open:
		return c.decide(d)
	case StartTurn:
		command = StartTurn{Observed: true}
	case Report, Ask, Answer, Cancel, CancelTurn, EndTurn, ReportActivity, Close:
	default:
		return failf(ErrInvalid, "an import cannot hold a %T", command)
	}
	if err := d.CheckExists(); err != nil {
		return err
	}
	return command.decide(d)
}

func (SourceRead) apply(*State, Event) {}
