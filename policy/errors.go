package policy

import (
	"fmt"

	"github.com/turnstile/turnstile/fsm"
)

// fileError matches an error of fsm without taking on its words, which speak of commands.
type fileError struct {
	text string
	kind error
}

func (e *fileError) Error() string { return e.text }
func (e *fileError) Unwrap() error { return e.kind }

func invalid(line int, format string, args ...any) error {
	return &fileError{fmt.Sprintf("line %d: ", line) + fmt.Sprintf(format, args...), fsm.ErrInvalid}
}

func tooLarge(line int, format string, args ...any) error {
	return &fileError{fmt.Sprintf("line %d: ", line) + fmt.Sprintf(format, args...), fsm.ErrTooLarge}
}
