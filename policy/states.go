package policy

import (
	"iter"
	"math/bits"
)

// maxSteps limits the words of a command pattern and the parts of a path pattern, so
// that a states can hold each position.
const maxSteps = 63

// states is a set of positions in a pattern. A match follows them all at once, so no
// number of stars makes it go back.
type states uint64

func state(i int) states { return 1 << i }

func (s states) has(i int) bool { return s&state(i) != 0 }

// before yields the positions below end.
func (s states) before(end int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s & (state(end) - 1); rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(uint64(rest))) {
				return
			}
		}
	}
}

// skipping adds the positions that are reached when stars match nothing.
func (s states) skipping(stars states) states {
	for {
		next := s | (s&stars)<<1
		if next == s {
			return s
		}
		s = next
	}
}

// onward adds every position after the first that s has.
func (s states) onward() states { return s | -s }
