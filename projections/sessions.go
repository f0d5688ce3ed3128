package projections

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	json "github.com/goccy/go-json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/checkpoint"
	"github.com/turnstile/turnstile/internal/codec"
)

// Sessions is the phase, directory, labels, current mode and model state of every session.
// The zero value is ready for use.
type Sessions struct {
	mu   sync.RWMutex
	rows map[string]*sessionRow
	// forgotten holds the sessions that an erasure took out of the checkpoint, until
	// their tombstones come.
	forgotten map[string]bool
	// index is nil until a list needs it, so that a replay does not pay for it.
	index *sessionIndex
}

// Name returns the projection's name.
func (*Sessions) Name() string {
	return checkpoint.BuiltIn + "sessions.3.fold" + strconv.Itoa(fsm.FoldVersion)
}

// Apply takes the next event. It fails if the session's versions have a gap.
func (s *Sessions) Apply(_ context.Context, event fsm.Event) error {
	if event.Session == fsm.NamespaceID {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, erases := event.Data.(fsm.SessionErased)
	row, known := s.rows[event.Session]
	if !known {
		if s.forgotten[event.Session] && !erases {
			return nil
		}
		row = newSessionRow(strings.Clone(event.Session))
	}
	if err := codec.CheckOrder(event, row.version); err != nil {
		return err
	}
	if erases {
		s.remove(row)
		return nil
	}
	if row.frozen {
		row = s.thaw(row)
	}
	was := *row
	row.evolve(&event)
	if !known {
		s.add(row)
	} else if s.index != nil {
		s.index.update(row, was)
	}
	return nil
}

func (s *Sessions) add(row *sessionRow) {
	if s.rows == nil {
		s.rows = map[string]*sessionRow{}
	}
	s.rows[row.id] = row
	if s.index != nil {
		s.index.add(row)
	}
}

func (s *Sessions) remove(row *sessionRow) {
	delete(s.rows, row.id)
	delete(s.forgotten, row.id)
	if s.index != nil {
		s.index.remove(row)
	}
}

// thaw replaces a frozen row with a copy that may change.
func (s *Sessions) thaw(frozen *sessionRow) *sessionRow {
	row := *frozen
	row.frozen = false
	s.add(&row)
	return &row
}

// Get returns one session.
func (s *Sessions) Get(session string) (fsm.Summary, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if row, ok := s.rows[session]; ok {
		return row.summary(), true
	}
	return fsm.Summary{}, false
}

// batchRows is how many rows a list looks at under one hold of the lock, so that a search
// which passes over many does not keep events waiting.
const batchRows = 1024

// List returns sessions in the order of their ids. The first list sorts them, and a
// later page costs about the same however many there are, unless it is of a search.
func (s *Sessions) List(query Query) (Page[fsm.Summary], error) {
	page := Page[fsm.Summary]{Items: []fsm.Summary{}}
	after, badQuery := query.start()
	filter, badSearch := newFilter(query)
	if err := cmp.Or(badQuery, badSearch); err != nil {
		return page, err
	}
	for more := true; more; {
		after, more = s.addBatch(&page, filter, after)
	}
	return page, nil
}

// addBatch adds to a page from the rows past an id. If there may be more to add, it
// returns the id to go on from.
func (s *Sessions) addBatch(page *Page[fsm.Summary], filter *filter, after string) (last string, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := 0
	for row := range s.candidates(Query(filter.query), after) {
		if filter.passes(row) && !page.add(row.summary(), filter.query.Limit, func(s fsm.Summary) string { return s.ID }) {
			break
		}
		seen++
		if seen == batchRows {
			return row.id, true
		}
	}
	return "", false
}

// candidates yields the sessions past an id that may match a query, in order.
func (s *Sessions) candidates(query Query, after string) iter.Seq[*sessionRow] {
	if query.Session != "" {
		var only []*sessionRow
		if row, ok := s.rows[query.Session]; ok && row.id > after {
			only = append(only, row)
		}
		return slices.Values(only)
	}
	if s.index == nil {
		s.index = newSessionIndex(slices.AppendSeq(make([]*sessionRow, 0, len(s.rows)), maps.Values(s.rows)))
	}
	return s.index.candidates(query, after)
}

// Checkpoint returns the state.
func (s *Sessions) Checkpoint() ([]byte, error) { return s.freezeRows().Data() }

// freezeRows returns the state as it is now, to be encoded while events go on coming.
func (s *Sessions) freezeRows() checkpoint.Rows {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := make([]*sessionRow, 0, len(s.rows))
	ids := make([]string, 0, len(s.rows)+len(s.forgotten))
	for id, row := range s.rows {
		row.frozen = true
		rows = append(rows, row)
		ids = append(ids, id)
	}
	ids = slices.AppendSeq(ids, maps.Keys(s.forgotten))
	return checkpoint.Rows{Sessions: ids, Encode: func(i int) ([]byte, error) {
		if i >= len(rows) {
			return []byte(checkpoint.Forgotten), nil
		}
		return json.MarshalWithOption(new(rows[i].summary()), json.UnorderedMap(), json.DisableHTMLEscape())
	}}
}

// Restore replaces the state with a checkpoint's, or empties it if data is nil.
func (s *Sessions) Restore(data []byte) error {
	var rows checkpoint.Rows
	var err error
	if data != nil {
		rows, err = checkpoint.SplitRows(data)
	}
	if err != nil {
		return err
	}
	return s.restoreRows(rows.Each)
}

func (s *Sessions) restoreRows(each func(visit func(session string, row []byte) error) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows, s.forgotten, s.index = nil, map[string]bool{}, nil
	var summary fsm.Summary // One for all rows, since it escapes to the heap.
	return each(func(session string, encoded []byte) error {
		if string(encoded) == checkpoint.Forgotten {
			s.forgotten[session] = true
			return nil
		}
		summary = fsm.Summary{}
		if err := json.Unmarshal(encoded, &summary); err != nil {
			return err
		}
		row := newSessionRow(session)
		row.set(&summary)
		row.labels = packLabels(summary.Labels)
		s.add(row)
		return nil
	})
}
