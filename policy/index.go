package policy

import (
	"iter"
	"slices"
)

// index finds the few patterns that are worth trying, by a key that a match must have.
type index[T any] struct {
	byKey   map[string][]T
	keyless []T
}

// add files a value under the rarest of its keys, so that many patterns for one program
// do not all share a list.
func (x *index[T]) add(keys []string, value T) {
	if len(keys) == 0 {
		x.keyless = append(x.keyless, value)
		return
	}
	if x.byKey == nil {
		x.byKey = map[string][]T{}
	}
	key := slices.MinFunc(keys, func(a, b string) int { return len(x.byKey[a]) - len(x.byKey[b]) })
	x.byKey[key] = append(x.byKey[key], value)
}

// find yields each value that may match something with these keys, once.
func (x *index[T]) find(keys []string) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, value := range x.keyless {
			if !yield(value) {
				return
			}
		}
		seen := map[string]bool{}
		for _, key := range keys {
			values := x.byKey[key]
			if len(values) == 0 || seen[key] {
				continue
			}
			seen[key] = true
			for _, value := range values {
				if !yield(value) {
					return
				}
			}
		}
	}
}
