// Package leases renews a lease, and tells when one has lapsed without comparing two
// clocks: an observer has read the same revision of it for a full term. A host has a
// lease on its links, and a [Seat] is one that hosts compete for.
package leases

import "time"

// RenewalsPerTerm is how often the holder of a lease renews it.
const RenewalsPerTerm = 4

// Sighting is an unbroken run of reads that found one revision. After a read that
// fails, an observer starts again from the zero Sighting: the owner could not have
// renewed either, so an outage of the log ends no lease.
type Sighting struct {
	Revision    uint64
	first, last time.Time
}

// Next returns the sighting after a read. A slow read breaks the run, as a failed one does.
func (s Sighting) Next(revision uint64, term time.Duration) Sighting {
	now := time.Now()
	if revision != s.Revision || now.Sub(s.last) > term/2 {
		s.Revision, s.first = revision, now
	}
	s.last = now
	return s
}

// Lapsed reports whether the run has lasted a full term.
func (s Sighting) Lapsed(term time.Duration) bool { return s.last.Sub(s.first) >= term }
