// Package cause keeps why something failed apart from what was being done.
//
// A program's author wants both, as in `answer in session "s1": no such request`. An agent's
// model and its user never sent such a command, and get only the cause.
package cause

import (
	"fmt"
	"strings"
)

type located struct {
	prefix string
	cause  error
}

func (e *located) Error() string { return e.prefix + e.cause.Error() }
func (e *located) Unwrap() error { return e.cause }

// In returns an error that starts with what was being done to a session, or nil for nil.
func In(doing, session string, err error) error {
	if err == nil {
		return nil
	}
	return &located{prefix(doing, session), err}
}

// InCommand is [In] for a command, by its name.
func InCommand(name, session string, err error) error { return In(name+" in", session, err) }

func prefix(doing, session string) string { return fmt.Sprintf("%s session %.300q: ", doing, session) }

// Of undoes [In].
func Of(err error) error {
	if e, ok := err.(*located); ok { //nolint:errorlint // Words around it would be lost.
		return Of(e.cause)
	}
	return err
}

// OfText undoes [In] for an error that has come as text, and reports whether it was one.
func OfText(text, session string) (string, bool) {
	_, words, found := strings.Cut(text, prefix("", session))
	return words, found
}

type worded struct {
	words string
	kind  error
}

func (e *worded) Error() string { return e.words }
func (e *worded) Unwrap() error { return e.kind }

// Worded returns an error that matches kind, and has only its own words.
func Worded(kind error, format string, args ...any) error {
	return &worded{fmt.Sprintf(format, args...), kind}
}
