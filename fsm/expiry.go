package fsm

import "time"

// Expire settles the requests whose deadline has passed, or as many as one commit
// holds. Any other command that is accepted settles the oldest of them first.
type Expire struct{}

// How much of a commit its expiries may take: in passing, and for an [Expire].
const (
	passingExpiryBytes = 64 << 10
	allExpiryBytes     = 896 << 10
	// expiryBytes is at least what one expiry stores besides its request's ids.
	expiryBytes = 700
)

// Overdue reports whether the request's deadline has passed at a time.
func (r Request) Overdue(now time.Time) bool { return !r.Deadline.IsZero() && !now.Before(r.Deadline) }

func (d *decision) expireOverdue(room int) {
	for _, request := range d.Pending {
		if room > 0 && request.Overdue(d.now) {
			room -= expiryBytes + request.repeatedBytes() + storedSize(request.ToolCall)
			d.expire(request)
		}
	}
}

func (d *decision) expire(request Request) {
	d.settle(request, ending{on: onExpire, option: request.rejection(), via: ViaDeadline, actor: byPolicy(string(ViaDeadline))})
}

func (Expire) decide(d *decision) error {
	d.expireOverdue(allExpiryBytes - passingExpiryBytes)
	return nil
}
