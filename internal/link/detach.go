package link

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/lifetime"
	"github.com/turnstile/turnstile/internal/pause"
)

// end queues the link's last fact, unless it has been queued.
func (l *Link) end(call Call) *Fact {
	if l.detach == nil {
		l.detach, l.lost = l.newFact(call), cmp.Or(l.lost, errDetached)
		l.turn = agentTurn{cancelDue: l.turn.cancelDue}
		l.abandonRequests("the agent is gone")
		for len(l.prompts) > 0 {
			l.dropPrompt(l.prompts[0], l.lost)
		}
		l.enqueue(l.detach)
		signal(l.ready)
	}
	return l.detach
}

// giveUp fails what is still queued when the link stops, and leaves the detachment to
// the host. Nobody else would make it, since the host goes on renewing its lease.
func (l *Link) giveUp() {
	l.owner.forget(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	cause := context.DeadlineExceeded
	if l.owner.Life.Ended() {
		cause = lifetime.ErrClosed
		l.lose(cause)
	}
	detach := l.end(Call{Command: fsm.Detach{}, Actor: l.owner.Actor})
	if closed(detach.done) {
		return
	}
	err := fmt.Errorf("the log did not take the last facts (%w), and lacks these of session %.300q: %s", cause, l.session, l.unrecorded())
	l.dropped = l.dropped || len(l.queue.facts) > 1
	call, attachment := detach.call, l.terms().ID
	call.Command = l.commandOf(detach, l.state)
	for _, f := range slices.Clone(l.queue.facts) {
		f.finish(fsm.Decision{}, err)
		l.queue.remove(f)
	}
	if !l.mayBeAttached {
		return
	}
	l.owner.Life.Spawn(func(ctx context.Context) {
		_ = pause.Retry(ctx, eventlog.Transient, func() error { return l.detachAlone(ctx, call, attachment) }) // Nobody is left to tell.
	})
}

// detachAlone also ends an attachment that was recorded without the link learning of it.
func (l *Link) detachAlone(ctx context.Context, call Call, attachment string) error {
	state, err := l.owner.Sessions.State(ctx, l.session)
	if err != nil {
		return err
	}
	detach := call.Command.(fsm.Detach)
	if state.Link.ID == attachment && state.Link.Owner == l.owner.ID {
		detach.Epoch = state.Link.Epoch
	}
	if detach.Epoch == 0 {
		return nil // It never attached, and even a detachment of nothing may write to the session.
	}
	call.Command = detach
	_, err = l.owner.Sessions.Do(ctx, l.session, call)
	return err
}

// unrecorded says what the queue still holds, the changes of settings first.
func (l *Link) unrecorded() string {
	l.queue.unspill()
	ahead, others := l.state, map[string]bool{}
	for _, f := range l.queue.facts {
		if f.discarded {
			continue
		}
		if f != l.detach {
			ahead = l.after(ahead, []*Fact{f}, nil)
		}
		others[f.call.Command.CommandName()] = true
	}
	var facts []string
	for _, setting := range ahead.Settings {
		known := l.state.Setting(setting.Name)
		if setting.Wish.Relayed && setting.Wish != known.Wish {
			facts = append(facts, fmt.Sprintf("%.80s %.80q", setting.Name, setting.Wish.Value))
		} else if setting.Value != known.Value {
			facts = append(facts, fmt.Sprintf("%.80s %.80q", setting.Name, setting.Value))
		}
	}
	return strings.Join(append(facts, slices.Sorted(maps.Keys(others))...), ", ")
}
