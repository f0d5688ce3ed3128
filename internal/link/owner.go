// Package link does the duties of whoever holds a live agent, whatever its protocol.
// The root package's Link is its face, and states the contract.
//
// A [Link] has one lock. Its recorder goroutine takes facts from the queue to the log,
// its watch brings states back, and its upkeep keeps deadlines and the namespace's policy;
// none calls the adapter. All that is due to the
// agent is worked out when the adapter polls, from [fsm.State.Duties] of the newest
// state or, while the log is late, of the state that the queue should lead to.
package link

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/mandate"
)

// Call is a command with its terms.
type Call struct {
	Command    fsm.Command
	Actor      fsm.Actor
	Trace, Key string
	Epoch      uint64
	Version    *uint64
	Confined   bool
	Scope      fsm.Scope
	// Own marks what the host does of its own accord, which no authorizer is asked about.
	Own bool
}

// Sessions is how a link reaches the log.
type Sessions interface {
	Do(ctx context.Context, session string, call Call) (fsm.Decision, error)
	State(ctx context.Context, session string) (fsm.State, error)
	States(ctx context.Context, session string) iter.Seq2[fsm.State, error]
}

// Owner is a host as its links see it.
type Owner struct {
	Sessions Sessions
	Mandates *mandate.Keeper
	// ID and Lease are those that the host puts in an attachment.
	ID    string
	Lease time.Duration
	// Actor is the author of what a link records of its own accord.
	Actor fsm.Actor
	// Forbidden is the error of the host's authorizer.
	Forbidden error
	Life      *lifetime.Lifetime

	draining atomic.Bool

	mu sync.Mutex
	// links holds the links of each session, oldest first, for its forks and sub-agents to find.
	links map[string][]*Link
}

// Link starts a link that has yet to attach.
func (o *Owner) Link(session string, logger *slog.Logger) *Link {
	l := &Link{
		owner: o, session: session, logger: logger,
		ready: make(chan struct{}, 1), wake: make(chan struct{}, 1), moved: make(chan struct{}, 1),
		stopped: make(chan struct{}),
	}
	var life context.Context
	life, l.stop = o.Life.Bind(context.Background())
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.links == nil {
		o.links = map[string][]*Link{}
	}
	o.links[session] = append(o.links[session], l)
	// On a host that has closed, the link still runs, to fail what it is given.
	o.Life.Spawn(func(context.Context) { <-l.stopped })
	go l.run(life)
	return l
}

// find returns the newest link that holds the session, or else the newest. One that
// has yet to attach may be refused, and must not hide the one that holds the agent.
func (o *Owner) find(session string) (found *Link) {
	o.mu.Lock()
	links := slices.Clone(o.links[session])
	o.mu.Unlock()
	var anyAttached bool
	for _, l := range links {
		l.mu.Lock()
		attached := l.epoch != 0 && l.lost == nil
		l.mu.Unlock()
		if attached || !anyAttached {
			found, anyAttached = l, attached
		}
	}
	return found
}

func (o *Owner) forget(l *Link) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.links[l.session] = slices.DeleteFunc(o.links[l.session], func(other *Link) bool { return other == l })
	if len(o.links[l.session]) == 0 {
		delete(o.links, l.session)
	}
}
