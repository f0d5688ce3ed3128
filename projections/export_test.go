package projections

// Candidates returns how many sessions a list without a limit looks at.
func (s *Sessions) Candidates(query Query) (count int) {
	for range s.candidates(query, "") {
		count++
	}
	return count
}
