// Command turnstile reads and changes the control state of AI-agent sessions.
//
// It parses and prints; the rules are the library's. See docs/cli.md for its
// commands, flags, exit codes and JSON.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// Without this, a write to a closed pipe would kill the process while it may
	// be serving the store to others. Ignoring the signal instead would pass that
	// on to child processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	// The first signal asks for an orderly end, and a second one kills.
	context.AfterFunc(ctx, stop)

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv, ownsProcess: true, grace: openingGrace}
	os.Exit(a.run(ctx, os.Args[1:]))
}

func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Asking for a hangup would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}
