package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// errAbsent ends the opening of a namespace that does not exist.
var errAbsent = errors.New("there is no such namespace")

const createsNothing = "createsNothing"

// creatingNothing marks commands that have no use for a new namespace. Were they
// to create it, a misspelt name would pass for an empty store from then on.
func creatingNothing(commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		command.Annotations = map[string]string{createsNothing: "true"}
	}
	return commands
}

// mayCreate reports whether a command is to create its namespace if need be.
func (f storeFlags) mayCreate(c *cobra.Command) bool {
	return c.Annotations[createsNothing] == "" || f.nats != "" && f.shaped
}

// absence says which namespace is missing, and from where.
func (f storeFlags) absence() string {
	place := "in " + f.dir
	if f.nats != "" {
		servers, _ := serverNames(f.nats) // They have been reached.
		place = "at " + servers
	}
	return fmt.Sprintf("there is no namespace %q %s", f.namespace, place)
}

func isMissing(dir string) bool {
	_, err := os.Stat(dir)
	return errors.Is(err, os.ErrNotExist)
}

func giveUp(context.Context) error { return errAbsent }

// waitingFor returns what lets a command wait until its namespace is created.
func (a *app) waitingFor(flags storeFlags) func(context.Context) error {
	tell := sync.OnceFunc(func() { a.note(flags.absence() + " yet; waiting for it") })
	return func(ctx context.Context) error {
		tell()
		pause.For(ctx, reconnectWait)
		return ctx.Err()
	}
}

// absentLog stands in for a namespace that does not exist, so that a command
// prints and exits as it does for an empty one.
type absentLog struct{ *memlog.Log }

func (absentLog) Append(context.Context, eventlog.Commit, eventlog.Position) (eventlog.Position, error) {
	return 0, errors.New("nothing was written")
}

// openingGrace is how long a reader waits for a session that does not exist. A hook or a proxy
// that was started just before it may be about to open that.
const openingGrace = time.Second

// onSession is [app.oneShot] for an action that only reads a session.
func (a *app) onSession(act action) func(*cobra.Command, []string) error {
	return func(c *cobra.Command, args []string) error {
		for deadline := time.Now().Add(a.grace); ; {
			err := a.oneShot(act)(c, args)
			absent := errors.Is(err, fsm.ErrNoSession) && !errors.Is(err, fsm.ErrErased)
			if !absent || !time.Now().Before(deadline) || !pause.For(c.Context(), a.grace/10) {
				return err
			}
		}
	}
}
