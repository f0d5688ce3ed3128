package bus

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

// slowestRead bounds how long a lease that was given up stays free.
const slowestRead = 500 * time.Millisecond

// errLeaseLost ends a relay's time as the active one.
var errLeaseLost = errors.New("the lease was taken, or could not be renewed in time")

// lease elects one holder of a key.
type lease struct {
	bucket eventlog.Bucket
	key    string
	self   tenure

	seen leases.Sighting
	// until is when this holder stands down unless it has renewed. That is a little
	// before a rival may find the lease lapsed, since stopping takes time.
	until time.Time
}

// tenure is the value of a lease. Without a holder the lease is free.
type tenure struct {
	Holder string        `json:"holder,omitempty"`
	Term   time.Duration `json:"term,omitempty"`
}

func (l *lease) readInterval() time.Duration {
	return min(l.self.Term/leases.ReadsPerTerm, slowestRead)
}

// claim takes or renews the lease, and reports false if a rival holds it.
func (l *lease) claim(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, l.self.Term/2)
	defer cancel()
	current, err := l.read(ctx)
	if err != nil {
		return false, err
	}
	if current.Holder != "" && current.Holder != l.self.Holder && !l.seen.Lapsed(current.Term) {
		return false, nil
	}
	began := time.Now()
	switch err := l.write(ctx, l.self); {
	case errors.Is(err, eventlog.ErrConflict):
		return false, nil
	case err != nil:
		return false, err
	}
	l.until = began.Add(l.self.Term - l.self.Term/leases.ReadsPerTerm)
	return true, nil
}

func (l *lease) read(ctx context.Context) (tenure, error) {
	value, revision, err := l.bucket.Get(ctx, l.key)
	if err != nil {
		l.seen = leases.Sighting{}
		return tenure{}, err
	}
	l.seen = l.seen.Next(revision, l.self.Term)
	var current tenure
	_ = json.Unmarshal(value, &current) // One that is missing or damaged is free.
	return current, nil
}

func (l *lease) write(ctx context.Context, value tenure) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = l.bucket.Put(ctx, l.key, data, l.seen.Revision)
	}
	return err
}

// keep renews the lease, and returns when it is lost or ctx ends.
func (l *lease) keep(ctx context.Context) {
	for wait := l.self.Term / leases.RenewalsPerTerm; pause.For(ctx, min(wait, time.Until(l.until))); {
		inTime, cancel := context.WithDeadline(ctx, l.until)
		held, err := l.claim(inTime)
		cancel()
		switch {
		case held:
			wait = l.self.Term / leases.RenewalsPerTerm
		case err != nil && time.Now().Before(l.until):
			wait = l.readInterval()
		default:
			return
		}
	}
}

// release frees the lease if it is still this holder's. Deleting the key could
// free a rival's, since only a write is conditional.
func (l *lease) release(ctx context.Context) error {
	current, err := l.read(ctx)
	if err == nil && current.Holder == l.self.Holder {
		err = l.write(ctx, tenure{})
	}
	if errors.Is(err, eventlog.ErrConflict) {
		return nil
	}
	return err
}
