package inbox

import (
	"iter"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/internal/listing"
)

// batchEntries is how many entries are taken under one hold of the lock, so that a filter
// which passes over many does not keep events waiting.
const batchEntries = 128

// Page returns the entries of a query's page, and the token of the next page if there is
// one. It takes only those of the sessions that are wanted, and a page with a limit also
// ends at maxBytes of requests.
func (q *Queue) Page(query listing.Query, maxBytes int, wanted func(session string) bool) (entries []*Entry, next string, err error) {
	after, err := query.Start()
	if err != nil {
		return nil, "", err
	}
	size := 0
	for entry := range q.selected(query, after, wanted) {
		if query.Limit > 0 && (len(entries) == query.Limit || size >= maxBytes) {
			return entries, listing.Token(entries[len(entries)-1].age()), nil
		}
		entries = append(entries, entry)
		size += entry.size()
	}
	return entries, "", nil
}

// Total returns the number of entries on all pages of a query, or nil unless it asks for that.
func (q *Queue) Total(query listing.Query, wanted func(session string) bool) *int {
	if !query.Count {
		return nil
	}
	total := 0
	for range q.selected(query, "", wanted) {
		total++
	}
	return &total
}

// selected yields a query's entries past a key, in order.
func (q *Queue) selected(query listing.Query, after string, wanted func(session string) bool) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		batch := make([]*Entry, 0, batchEntries)
		for {
			batch = q.appendBatch(batch[:0], after, query.Session)
			for _, entry := range batch {
				if (query.Kind == "" || query.Kind == entry.Kind) && wanted(entry.Session) && !yield(entry) {
					return
				}
			}
			if len(batch) < batchEntries {
				return
			}
			after = batch[len(batch)-1].age()
		}
	}
}

// appendBatch appends the first entries past a key, of one session or of all.
func (q *Queue) appendBatch(batch []*Entry, after, session string) []*Entry {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if session == "" {
		q.byAge.Ascend(after+"\x00", func(_ string, entry *Entry) bool {
			batch = append(batch, entry)
			return len(batch) < batchEntries
		})
		return batch
	}
	// A session's times and ids only grow, so its entries are in order as they came.
	open := q.bySession[session]
	first, _ := slices.BinarySearchFunc(open, after+"\x00", func(e *Entry, key string) int { return strings.Compare(e.age(), key) })
	return append(batch, open[first:min(len(open), first+batchEntries)]...)
}
