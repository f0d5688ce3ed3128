package inbox

import (
	"iter"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/internal/listing"
)

// Page returns the entries of a query's page, and the token of the next page if there is
// one. It takes only those of the sessions that are wanted, and a page with a limit also
// ends at maxBytes of requests.
func (q *Queue) Page(query listing.Query, maxBytes int, wanted func(session string) bool) (entries []*Entry, next string, err error) {
	after, err := query.Start()
	if err != nil {
		return nil, "", err
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	size := 0
	for entry := range q.from(after, query.Session) {
		if !wanted(entry.Session) {
			continue
		}
		if query.Limit > 0 && (len(entries) == query.Limit || size >= maxBytes) {
			return entries, listing.Token(entries[len(entries)-1].age()), nil
		}
		entries = append(entries, entry)
		size += entry.size()
	}
	return entries, "", nil
}

// from yields the entries past a key in order, of one session or of all. It needs the lock.
func (q *Queue) from(after, session string) iter.Seq[*Entry] {
	if session == "" {
		return func(yield func(*Entry) bool) {
			q.byAge.Ascend(after+"\x00", func(_ string, entry *Entry) bool { return yield(entry) })
		}
	}
	// A session's times and ids only grow, so its entries are in order as they came.
	open := q.bySession[session]
	first, _ := slices.BinarySearchFunc(open, after+"\x00", func(e *Entry, key string) int { return strings.Compare(e.age(), key) })
	return slices.Values(open[first:])
}
