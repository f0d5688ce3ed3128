package leases

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/pause"
)

// Seat is one contender's part in electing the holder of a key. It is for one goroutine
// at a time. A holder that is paused can outstay its term, so a seat saves work from
// being done twice, and must not be what makes it safe.
type Seat struct {
	bucket eventlog.Bucket
	key    string
	self   tenure

	seen Sighting
	// unrivalled says that no rival held the seat when the log last answered.
	unrivalled bool
	// until is when this holder stands down unless it has renewed. That is a little
	// before a rival may find the lease lapsed, since stopping takes time.
	until time.Time
}

// tenure is the value of a seat's lease. Without a holder the seat is free.
type tenure struct {
	Holder string        `json:"holder,omitempty"`
	Term   time.Duration `json:"term,omitempty"`
	// Interim marks a holder that gives way to any claim.
	Interim bool `json:"interim,omitempty"`
}

// NewSeat returns a contender that, once it holds the seat, may be silent for a term.
// To take over from a dead holder it must claim more than twice in a term.
func NewSeat(log eventlog.Log, key, holder string, term time.Duration) *Seat {
	return &Seat{bucket: log.Bucket(eventlog.Leases), key: key, self: tenure{Holder: holder, Term: term}}
}

// Claim takes or renews the seat, and reports false if a rival holds it that did not borrow it.
func (s *Seat) Claim(ctx context.Context) (bool, error) { return s.take(ctx, false) }

// Borrow takes a vacant seat, and yields to those who were waiting: one that was given up
// is kept from other borrowers, but goes to the next claim.
func (s *Seat) Borrow(ctx context.Context) (bool, error) { return s.take(ctx, true) }

func (s *Seat) take(ctx context.Context, borrow bool) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.self.Term/2)
	defer cancel()
	current, err := s.read(ctx)
	if err != nil {
		return false, err
	}
	s.unrivalled = s.vacant(current) || current.Interim && !borrow
	if !s.unrivalled {
		return false, nil
	}
	next := s.self
	next.Interim = borrow && s.seen.Revision != 0
	began := time.Now()
	switch err := s.write(ctx, next); {
	case errors.Is(err, eventlog.ErrConflict):
		s.unrivalled = false
		return false, nil
	case err != nil:
		return false, err
	}
	s.until = began.Add(s.self.Term * 7 / 8)
	return true, nil
}

// Look reads the seat, and leaves it as it is.
func (s *Seat) Look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.self.Term/2)
	defer cancel()
	current, err := s.read(ctx)
	if err == nil {
		s.unrivalled = s.vacant(current)
	}
	return err
}

// vacant reports whether no live rival has the seat that was just read.
func (s *Seat) vacant(current tenure) bool {
	return current.Holder == "" || current.Holder == s.self.Holder || s.seen.Lapsed(current.Term)
}

// Unrivalled reports whether the last claim or look that reached the log met no live rival,
// even if it could not be written.
func (s *Seat) Unrivalled() bool { return s.unrivalled }

// Revision returns that of the seat's lease when it was last read.
func (s *Seat) Revision() uint64 { return s.seen.Revision }

func (s *Seat) read(ctx context.Context) (tenure, error) {
	value, revision, err := s.bucket.Get(ctx, s.key)
	if err != nil {
		s.seen = Sighting{}
		return tenure{}, err
	}
	s.seen = s.seen.Next(revision, s.self.Term)
	var current tenure
	_ = json.Unmarshal(value, &current) // One that is missing or damaged is free.
	return current, nil
}

func (s *Seat) write(ctx context.Context, value tenure) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = s.bucket.Put(ctx, s.key, data, s.seen.Revision)
	}
	return err
}

// Keep renews the seat, and returns when it is lost or ctx ends. After a failure it
// tries again within retry.
func (s *Seat) Keep(ctx context.Context, retry time.Duration) {
	for wait := s.self.Term / RenewalsPerTerm; pause.For(ctx, min(wait, time.Until(s.until))); {
		inTime, cancel := context.WithDeadline(ctx, s.until)
		held, err := s.Claim(inTime)
		cancel()
		switch {
		case held:
			wait = s.self.Term / RenewalsPerTerm
		case err != nil && time.Now().Before(s.until):
			wait = retry
		default:
			return
		}
	}
}

// Release frees the seat if it is still this holder's. Deleting the key could
// free a rival's, since only a write is conditional.
func (s *Seat) Release(ctx context.Context) error {
	current, err := s.read(ctx)
	if err == nil && current.Holder == s.self.Holder {
		err = s.write(ctx, tenure{})
	}
	if errors.Is(err, eventlog.ErrConflict) {
		return nil
	}
	return err
}
