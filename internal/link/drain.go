package link

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnstile/turnstile/internal/pause"
)

const drainPoll = 20 * time.Millisecond

// ErrDraining is the verdict on a prompt for a host that is about to end.
var ErrDraining = errors.New("the host is shutting down, and takes no new prompt; load the session on another")

// Drain has all links refuse prompts from now on, and waits until none is at work.
func (o *Owner) Drain(ctx context.Context) error {
	o.draining.Store(true)
	for _, l := range o.all() {
		signal(l.ready)
	}
	for slices.ContainsFunc(o.all(), (*Link).atWork) {
		if !pause.For(ctx, drainPoll) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (o *Owner) all() (links []*Link) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, ofSession := range o.links {
		links = append(links, ofSession...)
	}
	return links
}

// atWork reports whether the agent has a turn or a request open, or the link something to
// record. A remote agent does not end with the host, and attaches to another.
func (l *Link) atWork() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.turn.prompted || len(l.requests) > 0 || len(l.prompts) > 0
	return open && l.lost == nil && !l.state.Link.Remote || len(l.queue.facts) > 0
}
