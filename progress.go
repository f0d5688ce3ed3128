package turnstile

import (
	"github.com/turnstile/turnstile/internal/pass"
)

// Progress is how much of a log [Host.Export], [Host.Restore], [Host.Verify] or
// [Host.Rebuild] has been through.
type Progress struct {
	Sessions int `json:"sessions"`
	Commits  int `json:"commits"`
	Events   int `json:"events"`
	// Added is how many of the events a restore has appended.
	Added int `json:"added,omitempty"`
	// Erased is how many of the sessions a restore has left out, since the store has erased them.
	Erased int `json:"erased,omitempty"`
}

// ScanOption qualifies a pass over a whole log.
type ScanOption func(*scan)

// OnProgress is called after each commit, and never concurrently. It holds up the
// work, so it should return at once.
func OnProgress(report func(Progress)) ScanOption { return func(s *scan) { s.report = report } }

// scan is the options of one pass.
type scan struct {
	Progress
	report func(Progress)
}

func newTally(options []ScanOption) *pass.Tally {
	var s scan
	for _, option := range options {
		option(&s)
	}
	if s.report == nil {
		return &pass.Tally{}
	}
	return &pass.Tally{Report: func(count pass.Count) {
		s.Progress = Progress(count)
		s.report(s.Progress)
	}}
}

func (h *Host) reader() pass.Reader { return pass.Reader{Log: h.log, Life: h.life} }
