package hook

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/leases"
	"github.com/turnstile/turnstile/internal/pause"
)

// leaseReadsPerTerm is often, since an agent waits meanwhile.
const leaseReadsPerTerm = 60

// local is a host in this process.
type local struct {
	host  *turnstile.Host
	agent fsm.Actor
}

func (l local) send(ctx context.Context, session string, step fsm.Hook) (fsm.HookReply, error) {
	result, err := l.host.Session(session).Do(ctx, step, turnstile.As(l.agent))
	return result.Reply, cause.Of(err)
}

func (l local) await(ctx context.Context, session, permission string) error {
	_, err := l.host.Session(session).Await(ctx, permission)
	return cause.Of(err)
}

func (local) transient(err error) bool {
	return eventlog.Transient(err) || errors.Is(err, context.DeadlineExceeded)
}

// endDeadLink does the sweeper's work for one session, since where agents have only hooks
// no host may be sweeping. Beside the link of a proxy that was killed, no mode would bind.
// It returns when the link's lease is renewed, or after a term.
func endDeadLink(ctx context.Context, host *turnstile.Host, id string) error {
	reading, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	session := host.Session(id)
	state, err := session.State(reading)
	if errors.Is(err, fsm.ErrNoSession) {
		return nil
	}
	link := state.Link
	if err != nil || !link.Live || !lapses(ctx, leases.Store{Log: host.Log()}, link) {
		return err
	}
	_, err = session.Do(ctx, fsm.Detach{Epoch: link.Epoch, Reason: "its host's lease has lapsed"}, turnstile.As(host.Actor()))
	return err
}

// lapses reports whether a lease stays unrenewed for a term.
func lapses(ctx context.Context, store leases.Store, link fsm.Link) bool {
	ctx, cancel := context.WithTimeout(ctx, link.Lease+stepTimeout)
	defer cancel()
	first := store.Look(ctx, link.Owner, link.Lease, leases.Sighting{})
	for seen := first; seen.Revision == first.Revision && pause.For(ctx, link.Lease/leaseReadsPerTerm); {
		seen = store.Look(ctx, link.Owner, link.Lease, seen)
		if seen.Lapsed(link.Lease) {
			return true
		}
	}
	return false
}
