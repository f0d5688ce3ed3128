// Package workload is one host of a trial. It uses Turnstile as a platform would,
// through the public API alone, and reports all that it does and sees.
//
// Each host has some sessions of its own, and shares the rest. On the unlinked
// ones it changes settings and asks for permissions; to the linked ones it
// attaches agents, which take them over from each other; and it races the other
// hosts to answer the requests of both. Now and then it applies a policy, or freezes half of them.
package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

const (
	unlinkedSessions = 48
	linkedSessions   = 16
	// homeSessions are written by one host only, so its cache is warm and its
	// commits can be grouped.
	homeSessions = 64
	// Each host runs this many of each kind of client.
	setters, askers, agents = 2, 3, 3
	// lease is shorter than many of the faults, so that it lapses.
	lease = 2 * time.Second
)

func unlinked(i int) string { return fmt.Sprint("unlinked-", i) }
func linked(i int) string   { return fmt.Sprint("linked-", i) }

// modes are those that people ask for.
var modes = []string{"plan", "read-only", "auto-edit", "auto"}

// Config describes one life of a host.
type Config struct {
	// Name is unique within a trial.
	Name string
	// Place tells the hosts apart, and stays the same across a restart.
	Place int
	// First is set for the first life, which creates the sessions.
	First bool
	Seed  uint64
	// Pace is the mean time between a client's steps.
	Pace time.Duration
}

// Workload is a running host and its clients.
type Workload struct {
	Config
	*recorder
	host      *turnstile.Host
	observers *observers

	// working ends when the clients should stop.
	working context.Context
	stop    context.CancelFunc
	clients sync.WaitGroup
	// requests holds those that a watcher has seen and nobody here has answered.
	requests chan fsm.Request
}

// Start starts a host and its clients. The history
// goes to out, a line of JSON in each write.
func Start(log eventlog.Log, config Config, out io.Writer, logger *slog.Logger) (*Workload, error) {
	w := &Workload{Config: config, recorder: &recorder{host: config.Name, out: out}, requests: make(chan fsm.Request, 64)}
	var err error
	w.host, err = turnstile.New(log, turnstile.WithLease(lease), turnstile.WithLogger(logger), turnstile.WithInterceptor(w.intercept))
	if err != nil {
		return nil, err
	}
	w.working, w.stop = context.WithCancel(context.Background())
	if w.First {
		w.createSessions()
	}
	w.observers = w.observe()
	var serial uint64
	for _, kind := range []struct {
		count int
		step  func(*client)
	}{{setters, (*client).setMany}, {askers, (*client).ask}, {agents, (*client).runAgent}, {askers + agents, (*client).answer}, {1, (*client).govern}} {
		for range kind.count {
			serial++
			c := &client{Workload: w, random: rand.New(rand.NewPCG(config.Seed, serial))}
			w.clients.Go(func() {
				for w.working.Err() == nil {
					kind.step(c)
				}
			})
		}
	}
	return w, nil
}

func (w *Workload) createSessions() {
	var creating sync.WaitGroup
	insist := func(session string, command fsm.Command) {
		for again := true; again; {
			_, err := w.send(context.Background(), session, command, history.Terms{})
			again = isOutage(err)
		}
	}
	creating.Go(func() { insist(fsm.NamespaceID, policyFile(fsm.Allow, "the first")) })
	for i, session := range append(shared(), w.home()...) {
		init := fsm.Init{Mode: modes[0], Model: "first"}
		if i%2 == 1 {
			init.Labels = ward()
		}
		creating.Go(func() { insist(session, init) })
	}
	creating.Wait()
}

func (w *Workload) home() (ids []string) {
	for i := range homeSessions {
		ids = append(ids, fmt.Sprint("home-", w.Place, "-", i))
	}
	return ids
}

func shared() (ids []string) {
	for i := range unlinkedSessions {
		ids = append(ids, unlinked(i))
	}
	for i := range linkedSessions {
		ids = append(ids, linked(i))
	}
	return ids
}

// Drain stops the clients, whose agents detach. The host goes on sweeping.
func (w *Workload) Drain() {
	w.stop()
	w.clients.Wait()
}

// Finish reports what the watchers and projections have seen, once they have
// caught up with a log that is at rest or ctx has ended, and closes the host.
func (w *Workload) Finish(ctx context.Context) error {
	return errors.Join(w.observers.finish(ctx), w.host.Close())
}

// send runs a command, and tells the recorder of its terms.
func (w *Workload) send(ctx context.Context, session string, command fsm.Command, terms history.Terms) (turnstile.Result, error) {
	options := []turnstile.CallOption{
		turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: w.Name}), turnstile.Key(terms.Key),
	}
	if terms.IfVersion != 0 {
		options = append(options, turnstile.IfVersion(terms.IfVersion))
	}
	return w.host.Session(session).Do(context.WithValue(ctx, termsKey{}, sent{command.CommandName(), terms}), command, options...)
}
