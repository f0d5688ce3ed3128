package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// The exit codes are a contract.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitRefused     = 3
	exitNotFound    = 4
	exitUnconfirmed = 5
)

// exitStatus is an error that ends the program with a code and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// codedError is an error whose exit code does not follow from its kind.
type codedError struct {
	error
	code int
}

func (e codedError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), exitUsage}
}

// failed gives any error exit code 1: a bad line in a file is no mistake of usage.
func failed(err error) error {
	if err == nil {
		return nil
	}
	return codedError{err, exitFailed}
}

// report prints an error as one line, and returns its exit code.
func (a *app) report(ctx context.Context, err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err == nil || errors.Is(err, errReaderLeft) {
		return exitDone
	}
	text := strings.ReplaceAll(err.Error(), "\n", "; ")
	if ctx.Err() != nil {
		text = strings.ReplaceAll(text, context.Canceled.Error(), "interrupted")
	}
	a.note(text)
	return exitCode(err)
}

// note prints a line on stderr.
func (a *app) note(text string) {
	if a.logs.format == logJSON {
		a.logger().Error(text)
		return
	}
	_, _ = fmt.Fprintln(a.stderr, "turnstile:", escapeForTerminal(text))
}

func exitCode(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	switch {
	case errors.Is(err, eventlog.ErrCorrupt):
		return exitFailed
	case errors.Is(err, turnstile.ErrUnconfirmed), errors.Is(err, turnstile.ErrUndelivered):
		return exitUnconfirmed
	case errors.Is(err, fsm.ErrNotFound):
		return exitNotFound
	case errors.Is(err, fsm.ErrRefused), errors.Is(err, fsm.ErrTooLarge):
		return exitRefused
	case errors.Is(err, fsm.ErrInvalid), errors.Is(err, eventlog.ErrInvalid), errors.Is(err, eventlog.ErrTooLarge):
		return exitUsage
	}
	return exitFailed
}
