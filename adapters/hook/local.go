package hook

import (
	"context"
	"errors"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
)

// local is a host in this process.
type local struct {
	host  *turnstile.Host
	agent fsm.Actor
}

func (l local) send(ctx context.Context, session string, step fsm.Hook) (fsm.HookReply, error) {
	result, err := l.host.Session(session).Do(ctx, step, turnstile.As(l.agent))
	return result.Reply, err
}

func (l local) await(ctx context.Context, session, permission string) error {
	_, err := l.host.Session(session).Await(ctx, permission)
	return err
}

func (local) transient(err error) bool {
	return eventlog.Transient(err) || errors.Is(err, context.DeadlineExceeded)
}
