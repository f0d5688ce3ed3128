// Package hook answers the command hooks of Claude Code and Codex.
//
// Such an agent starts a process for each of its events, gives it the event on stdin, and
// reads its reply from stdout. [Parse] reads the event, and [Hook.Handle] records it, waits
// for an answer if one is needed, and returns the reply. The process must print that and
// exit 0 even after an error: both agents run a call whose hook has merely failed.
//
// Any number of hooks may handle events of one session at once, in any processes.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/cause"
	"github.com/turnstile/turnstile/internal/pause"
)

const (
	// stepTimeout bounds a step that waits for nobody.
	stepTimeout = 10 * time.Second
	// leaveTimeout is short, since the agent may be about to kill the process.
	leaveTimeout = 3 * time.Second
)

// Hook handles events. It needs a Host or a Server.
type Hook struct {
	// Host runs the commands. Without one, they go to the HTTP API at the URL Server, under
	// a Token with agent access, and through Client if that is set.
	Host          *turnstile.Host
	Server, Token string
	Client        *http.Client

	// For is whom the agent works for, who becomes one of each session's owners.
	For fsm.Actor
	// Labels are set on each session, and Policy changes its ceiling and expiry.
	Labels map[string]string
	Policy fsm.SetPolicy

	// PassOnError leaves a call to the agent when it cannot be decided. One that is known to
	// need an answer is still denied.
	PassOnError bool
	// Waiting, if set, is called before a hook starts to wait, and Settled once its request
	// has ended. If the process may end between the two, have another call [Hook.Leave] then.
	Waiting, Settled func(Event)
}

// store is where the sessions are.
type store interface {
	send(ctx context.Context, session string, step fsm.Hook) (fsm.HookReply, error)
	// await returns once a request is settled, or sooner.
	await(ctx context.Context, session, permission string) error
	transient(error) bool
}

func (h *Hook) store(agent Agent) store {
	if h.Host != nil {
		return local{h.Host, fsm.Actor{Kind: fsm.ActorAgent, ID: string(agent)}}
	}
	return remote{h.Server, h.Token, h.Client}
}

// Handle returns what to print for an event, which is often nothing. It does so beside an
// error too. If ctx ends while it waits, the request is cancelled.
func (h *Hook) Handle(ctx context.Context, event Event) ([]byte, error) {
	if event.resumed && h.Host != nil {
		if err := cause.Of(endDeadLink(ctx, h.Host, event.Session)); err != nil {
			return h.Fail(event, err), err
		}
	}
	step := event.step
	step.For, step.Labels, step.Policy = h.For, h.Labels, h.Policy
	reply, err := send(ctx, h.store(event.Agent), event.Session, step)
	switch {
	case reply.Action == fsm.HookWait:
		return h.seeThrough(ctx, event, reply)
	case err == nil:
		return event.reply(reply), nil
	case event.asks() && (ctx.Err() != nil || h.store(event.Agent).transient(err)):
		_ = h.Leave(context.WithoutCancel(ctx), event) // It may have raised a request. That also ends with the turn.
	}
	return h.Fail(event, err), err
}

// seeThrough waits for a request, and ends it if that fails.
func (h *Hook) seeThrough(ctx context.Context, event Event, waiting fsm.HookReply) ([]byte, error) {
	if h.Waiting != nil {
		h.Waiting(event)
	}
	reply, err := h.wait(ctx, event, waiting)
	var leftOpen error
	if err != nil {
		leftOpen = h.Leave(context.WithoutCancel(ctx), event)
	}
	if leftOpen == nil && h.Settled != nil {
		h.Settled(event)
	}
	switch {
	case err == nil:
		return event.reply(reply), nil
	case event.name == eventGate:
		return event.refusal(err), err
	}
	return h.Fail(event, err), err
}

// Fail returns what to print for an event that cannot be handled, even one that [Parse] refused.
func (h *Hook) Fail(event Event, why error) []byte {
	if h.PassOnError {
		return nil
	}
	return event.refusal(why)
}

// Leave ends the request of a hook that has given its agent no answer, if there is one.
// Of the event it needs only the exported fields.
func (h *Hook) Leave(ctx context.Context, event Event) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	step := fsm.Hook{Step: fsm.HookLeave, Call: fsm.Ask{Key: event.Key}, Reason: "the agent stopped waiting for its hook"}
	_, err := h.store(event.Agent).send(ctx, event.Session, step)
	return err
}

// wait rides out an outage, but not beyond the request's deadline.
func (h *Hook) wait(ctx context.Context, event Event, waiting fsm.HookReply) (fsm.HookReply, error) {
	overdue := errors.New("the request is past its deadline, and the store does not answer")
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(waiting.WaitSeconds)*time.Second+stepTimeout, overdue)
	defer cancel()
	store, reply := h.store(event.Agent), waiting
	for reply.Action == fsm.HookWait {
		err := pause.Retry(ctx, store.transient, func() (err error) {
			if err := store.await(ctx, event.Session, waiting.Permission); err != nil {
				return err
			}
			reply, err = send(ctx, store, event.Session, fsm.Hook{Step: fsm.HookCollect, Permission: waiting.Permission})
			return err
		})
		if err != nil {
			return fsm.HookReply{}, inWords(cmp.Or(context.Cause(ctx), err))
		}
	}
	return reply, nil
}

func send(ctx context.Context, to store, session string, step fsm.Hook) (fsm.HookReply, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	reply, err := to.send(ctx, session, step)
	switch {
	case err != nil:
		return fsm.HookReply{}, inWords(err)
	case reply.Action == fsm.HookPass, reply.Action == fsm.HookAllow, reply.Action == fsm.HookDeny, reply.Action == fsm.HookWait:
		return reply, nil
	}
	return fsm.HookReply{}, fmt.Errorf("the reply has the unknown action %.40q; check the server's URL and version", string(reply.Action))
}

// inWords says what the end of a context means for a hook.
func inWords(err error) error {
	words := strings.NewReplacer(
		context.Canceled.Error(), "the hook was stopped before it had an answer",
		context.DeadlineExceeded.Error(), "there was no answer in time",
	)
	return cause.Worded(err, "%s", words.Replace(err.Error()))
}
