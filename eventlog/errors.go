package eventlog

import (
	"context"
	"errors"
	"fmt"
)

// Errors that a [Log] returns, wrapped with their cause.
var (
	// ErrConflict means that another writer was first. Nothing was written.
	ErrConflict = errors.New("another writer was first")
	// ErrUnknownOutcome means that an append may or may not have been stored.
	ErrUnknownOutcome = errors.New("the outcome is unknown")
	// ErrUnavailable means that the log could not be reached, or could not
	// store anything, as when a quota is full or a permission is missing.
	// Nothing was written, and a later try may work.
	ErrUnavailable = errors.New("the log is unavailable")
	// ErrInvalid means that a session id, key, commit or cursor is malformed.
	ErrInvalid = errors.New("invalid input")
	// ErrTooLarge means that a commit, id, key or value is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrCorrupt means that stored data is damaged or missing.
	ErrCorrupt = errors.New("the log is damaged")
	// ErrForeignCursor means that a cursor came from another log.
	ErrForeignCursor = errors.New("the cursor belongs to another log")
	// ErrClosed means that the log has been closed.
	ErrClosed = errors.New("the log is closed")
)

// Transient reports whether an error may go away, so that the call is worth
// another try: an outage, a timeout, a conflict, an unknown outcome, or a refusal
// that an operator can lift.
func Transient(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownOutcome) ||
		errors.Is(err, ErrConflict) || errors.Is(err, context.DeadlineExceeded)
}

// CorruptError names a stored commit that cannot be read. It matches
// [ErrCorrupt]. A reader that wants to go on can follow from Position.
type CorruptError struct {
	Position Position
	Session  string // empty if that is unreadable too
	Cause    error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%v: position %d of session %q: %v", ErrCorrupt, e.Position, e.Session, e.Cause)
}

// Is reports whether target is [ErrCorrupt].
func (e *CorruptError) Is(target error) bool { return target == ErrCorrupt }
