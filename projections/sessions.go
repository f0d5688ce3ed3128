package projections

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
)

// Sessions is the phase, labels, current mode and model state of every session.
// The zero value is ready for use.
type Sessions struct {
	table[*fsm.Summary]
	// sorted holds the ids in order, or is nil if it has to be made again.
	sorted []string
}

// Name returns the projection's name.
func (*Sessions) Name() string {
	return checkpoint.BuiltIn + "sessions.2.fold" + strconv.Itoa(fsm.FoldVersion)
}

// Apply takes the next event. It fails if the session's versions have a gap.
func (s *Sessions) Apply(_ context.Context, event fsm.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	row, known := s.rows[event.Session]
	if !known {
		row = &fsm.Summary{ID: strings.Clone(event.Session)}
	}
	if err := codec.CheckOrder(event, row.Version); err != nil {
		return err
	}
	event.Session = row.ID
	*row = row.Evolve(event)
	switch event.Data.(type) {
	case fsm.SessionErased:
		delete(s.rows, row.ID)
		s.sorted = nil
		return nil
	case fsm.ModeChanged:
		intern(&row.Mode)
		intern(&row.Level)
	case fsm.ModelChanged, fsm.ThoughtLevelChanged, fsm.SessionInitialized, fsm.SessionReopened, fsm.AgentAttached:
		intern(&row.Model, &row.Thought.Value, &row.Agent)
	}
	if !known {
		s.put(row.ID, row)
		s.sorted = nil
	}
	return nil
}

// Restore replaces the state with a checkpoint's, or empties it if data is nil.
func (s *Sessions) Restore(data []byte) error {
	err := s.table.Restore(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sorted = nil
	return err
}

// Get returns one session.
func (s *Sessions) Get(session string) (fsm.Summary, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if row, ok := s.rows[session]; ok {
		return cloneSummary(row), true
	}
	return fsm.Summary{}, false
}

// List returns sessions in the order of their ids.
func (s *Sessions) List(query Query) (Page[fsm.Summary], error) {
	page := Page[fsm.Summary]{Items: []fsm.Summary{}}
	after, err := query.start()
	if err != nil {
		return page, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.Sorted(maps.Keys(s.rows))
	}
	first, _ := slices.BinarySearch(s.sorted, after+"\x00")
	for _, id := range s.sorted[first:] {
		row := s.rows[id]
		if row != nil && query.matches(*row) && !page.add(cloneSummary(row), query.Limit, func(s fsm.Summary) string { return s.ID }) {
			break
		}
	}
	return page, nil
}

func cloneSummary(row *fsm.Summary) fsm.Summary {
	summary := *row
	summary.Labels = maps.Clone(summary.Labels)
	return summary
}
