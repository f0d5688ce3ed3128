package fsm

import (
	"fmt"
	"time"
	"unicode/utf8"
)

// Every error of [Decide] matches one of these four.
var (
	// ErrInvalid means that a command is malformed.
	ErrInvalid error = &failure{text: "invalid command"}
	// ErrTooLarge means that a command is over a limit.
	ErrTooLarge error = &failure{text: "over a limit"}
	// ErrNotFound means that a session, request or grant does not exist.
	ErrNotFound error = &failure{text: "not found"}
	// ErrRefused means that the rules forbid a command in this state.
	ErrRefused error = &failure{text: "refused"}
)

// Kinds of [ErrNotFound].
var (
	ErrNoSession    error = &failure{"no such session", ErrNotFound}
	ErrErased       error = &failure{"the session was erased", ErrNoSession}
	ErrNoPermission error = &failure{"no such request", ErrNotFound}
	ErrNoGrant      error = &failure{"no such grant", ErrNotFound}
)

// Kinds of [ErrRefused].
var (
	ErrExists       error = &failure{"the session already exists", ErrRefused}
	ErrPhase        error = &failure{"not possible in this phase", ErrRefused}
	ErrNotOffered   error = &failure{"not on offer", ErrRefused}
	ErrAboveCeiling error = &failure{"above the ceiling", ErrRefused}
	ErrSettled      error = &failure{"the request is settled", ErrRefused}
	ErrFenced       error = &failure{"the sender does not own the agent's link", ErrRefused}
	ErrConfined     error = &failure{"the session is another agent's", ErrRefused}
	ErrOutOfScope   error = &failure{"beyond the sender's labels", ErrRefused}
	ErrHeld         error = &failure{"prompts are held until the agent's settings are back", ErrRefused}
	ErrBlocked      error = &failure{"prompts are blocked", ErrRefused}
	ErrFrozen       error = &failure{"the session is frozen", ErrRefused}
	ErrNotApprover  error = &failure{"the actor may not give that answer", ErrRefused}
	ErrDenied       error = &failure{"a rule denies it", ErrRefused}
	ErrMustAsk      error = &failure{"the call has to be raised as a request", ErrRefused}
	ErrVersion      error = &failure{"the session is at another version", ErrRefused}
	ErrKeyReused    error = &failure{"the idempotency key belongs to another command", ErrRefused}
)

// failure is an error with its own words that also matches a wider kind.
type failure struct {
	text string
	kind error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.kind }

func failf(kind error, format string, args ...any) error {
	return &failure{fmt.Sprintf(format, args...), kind}
}

// SettledError tells a late answer what won. It matches [ErrSettled].
type SettledError struct {
	// Resolution has only its Permission if it is too old for the State.
	Resolution Resolution
}

func (e *SettledError) Error() string {
	r := e.Resolution
	if r.Outcome == "" {
		return fmt.Sprintf("%q is already settled", r.Permission)
	}
	return fmt.Sprintf("%q is already %s by %s at %s", r.Permission, r.Outcome, r.Actor, r.Time.Format(time.RFC3339))
}

func (e *SettledError) Unwrap() error { return ErrSettled }

func checkText(what, text string, limit int) error {
	switch {
	case len(text) > limit:
		return failf(ErrTooLarge, "the %s has %d bytes; the limit is %d", what, len(text), limit)
	case !utf8.ValidString(text):
		return failf(ErrInvalid, "the %s %q is not UTF-8", what, text)
	}
	return nil
}
