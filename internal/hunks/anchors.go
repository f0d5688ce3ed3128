package hunks

import (
	"slices"
	"sort"
)

// anchor is the index of a line in each of two texts.
type anchor struct{ a, b int }

// anchors returns the most lines that each text has exactly once, and in the same order.
func anchors(a, b []rune, distinct int) []anchor {
	type tally struct{ inA, inB, indexInB int }
	tallies := make([]tally, distinct)
	for _, id := range a {
		tallies[id].inA++
	}
	for i, id := range b {
		tallies[id].inB++
		tallies[id].indexInB = i
	}
	var unique []anchor
	for i, id := range a {
		if t := tallies[id]; t.inA == 1 && t.inB == 1 {
			unique = append(unique, anchor{i, t.indexInB})
		}
	}
	return longestRising(unique)
}

// longestRising returns the longest subsequence in which b rises, by patience sorting.
func longestRising(all []anchor) []anchor {
	// ends[n] ends the best subsequence of length n. That of none is -1.
	ends := []int{-1}
	previous := make([]int, len(all))
	for i, next := range all {
		length := sort.Search(len(ends)-1, func(n int) bool { return all[ends[n+1]].b > next.b })
		previous[i] = ends[length]
		if length+1 == len(ends) {
			ends = append(ends, i)
		}
		ends[length+1] = i
	}
	var rising []anchor
	for i := ends[len(ends)-1]; i >= 0; i = previous[i] {
		rising = append(rising, all[i])
	}
	slices.Reverse(rising)
	return rising
}
