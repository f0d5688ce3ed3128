package states

import (
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnstile/turnstile/internal/codec"
)

const (
	// maxHeavyBytes bounds the pending requests of the heavy states in a cache, which are
	// those that hold more than lightBytes.
	maxHeavyBytes = 32 << 20
	lightBytes    = 8 << 10
	// A heavy state stays beyond that bound until busyFor others have been cached since its
	// last use, or each command on a session with many large requests would read them all.
	busyFor = 8
	// bytesPerEvent spaces out the snapshots of a heavy state, so that their cost per event
	// is bounded.
	bytesPerEvent = 1 << 10
)

// weight is the size of the pending requests, which no other part of a state comes near.
func (at *Folded) weight() (bytes int) {
	for i := range at.State.Pending {
		bytes += codec.RequestBytes(&at.State.Pending[i])
	}
	return bytes
}

// snapshotEvery is the number of events between snapshots of a state like this one.
func (at *Folded) snapshotEvery() uint64 {
	return uint64(max(SnapshotEvery, at.weight()/bytesPerEvent))
}

// scale keeps account of the heavy states in a cache.
type scale struct {
	heavy *simplelru.LRU[string, heavyState]
	bytes int
	// clock counts the heavy states that have been cached.
	clock int
}

type heavyState struct{ bytes, used int }

// put notes what a session's new state weighs.
func (s *scale) put(session string, bytes int) {
	s.remove(session)
	if bytes > lightBytes {
		s.clock++
		s.bytes += bytes
		s.heavy.Add(session, heavyState{bytes, s.clock})
	}
}

func (s *scale) use(session string) {
	if state, ok := s.heavy.Peek(session); ok {
		s.heavy.Add(session, heavyState{state.bytes, s.clock})
	}
}

func (s *scale) remove(session string) {
	state, _ := s.heavy.Peek(session)
	s.bytes -= state.bytes
	s.heavy.Remove(session)
}

// excess returns a session whose state has to go, if there is one.
func (s *scale) excess() (string, bool) {
	session, state, _ := s.heavy.GetOldest()
	return session, s.bytes > maxHeavyBytes && s.clock-state.used >= busyFor
}
