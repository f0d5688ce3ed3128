package projections

import (
	"strings"
	"sync"
	"unique"

	json "github.com/goccy/go-json"
)

// table is a row for each session, which can be checkpointed.
type table[Row any] struct {
	mu   sync.RWMutex
	rows map[string]Row
}

// Checkpoint returns the state.
func (t *table[Row]) Checkpoint() ([]byte, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return json.MarshalWithOption(t.rows, json.UnorderedMap(), json.DisableHTMLEscape())
}

// Restore replaces the state with a checkpoint's, or empties it if data is nil.
func (t *table[Row]) Restore(data []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows = nil
	if data == nil {
		return nil
	}
	return json.Unmarshal(data, &t.rows)
}

// put needs the lock.
func (t *table[Row]) put(session string, row Row) {
	if t.rows == nil {
		t.rows = map[string]Row{}
	}
	t.rows[strings.Clone(session)] = row
}

// intern shares one copy of a common string. A decoded string would otherwise
// keep its whole commit in memory.
func intern[S ~string](texts ...*S) {
	for _, text := range texts {
		if *text != "" {
			*text = unique.Make(*text).Value()
		}
	}
}

// keepLast appends to a list that holds at most limit items, or any number if
// limit is 0.
func keepLast[T any](items []T, item T, limit int) []T {
	if limit > 0 && len(items) >= limit {
		items = items[len(items)-limit+1:]
	}
	return append(items, item)
}
