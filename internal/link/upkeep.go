package link

import (
	"context"
	"slices"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// upkeep sends what falls due in a session without anybody's command: the expiry of a
// request, whether or not any host sweeps, and a change of the namespace's policy or freezes.
func (l *Link) upkeep(ctx context.Context) {
	for fruitless := 0; ctx.Err() == nil; {
		namespace := l.owner.Mandates.Last()
		l.mu.Lock()
		state, holds := l.state, l.epoch != 0 && l.lost == nil
		l.mu.Unlock()
		command, next := chore(state, namespace.Mandate, time.Now())
		if holds && command != nil {
			result, _ := l.owner.Sessions.Do(ctx, l.session, Call{Command: command, Own: true}) // It is due again if it fails.
			l.mu.Lock()
			l.see(result.State)
			l.mu.Unlock()
			if result.State.Version <= state.Version {
				pause.Backoff(ctx, fruitless, 10*time.Millisecond, 2*time.Second)
				fruitless++
			}
			continue
		}
		fruitless = 0
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		select {
		case <-l.moved:
		case <-namespace.Superseded():
		case <-alarm:
		case <-ctx.Done():
		}
	}
}

// chore returns the command that is due, or else when one may be.
func chore(state fsm.State, m fsm.Mandate, now time.Time) (due fsm.Command, next time.Time) {
	switch {
	case state.Phase == fsm.Closed:
		return nil, next
	case m.Alters(state, now):
		return fsm.Enforce{}, next
	case slices.ContainsFunc(state.Pending, func(r fsm.Request) bool { return r.Overdue(now) }):
		return fsm.Expire{}, next
	}
	consider := func(t time.Time) {
		if t.After(now) && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	for _, request := range state.Pending {
		consider(request.Deadline)
	}
	for _, freeze := range m.Freezes {
		consider(freeze.Until)
	}
	return nil, next
}
