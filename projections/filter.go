package projections

import (
	"github.com/turnstile/turnstile/internal/listing"
)

// filter tests rows against a query. It allocates nothing for a row, since a search may
// pass over them all, and so it is not safe for concurrent use.
type filter struct {
	query  listing.Query
	search *listing.Search
	// labels are those of the row at hand.
	labels map[string]string
}

func newFilter(query Query) (*filter, error) {
	search, err := listing.ParseSearch(query.Search)
	return &filter{query: listing.Query(query), search: search, labels: map[string]string{}}, err
}

func (f *filter) passes(row *sessionRow) bool {
	clear(f.labels)
	row.labels.unpackInto(f.labels)
	summary := row.withLabels(f.labels)
	return f.search.Matches(f.labels, summary.ID, summary.Cwd, summary.Agent) && f.query.Matches(summary)
}

// Filter returns a test of whether the session with an id passes a query's filters, as it
// is at the time of the test. The test is not safe for concurrent use.
func (s *Sessions) Filter(query Query) (func(session string) bool, error) {
	filter, err := newFilter(query)
	if err != nil {
		return nil, err
	}
	return func(session string) bool {
		s.mu.RLock()
		defer s.mu.RUnlock()
		row, ok := s.rows[session]
		return ok && filter.passes(row)
	}, nil
}
