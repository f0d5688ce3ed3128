package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// ErrEnded is the refusal of what is still held when a session ends.
var ErrEnded = errors.New("the agent has ended")

// Ending is why a connection ends, and whose doing that is.
type Ending struct {
	Cause error
	// Host is set if it is the host's.
	Host fsm.Actor
}

// EndingOf returns how a connection that ran under ctx has ended.
func EndingOf(ctx context.Context, host *turnstile.Host) Ending {
	if ctx.Err() == nil {
		return Ending{Cause: ErrEnded}
	}
	machine, _ := os.Hostname() // Without a name, the actor still tells hosts apart.
	return Ending{fmt.Errorf("the host on %s was shut down", cmp.Or(machine, "an unknown machine")), host.Actor()}
}

// ByHost reports whether the agent was ended, and so cannot answer its open prompts.
func (e Ending) ByHost() bool { return e.Host != fsm.Actor{} }

// Detach records the end of a link that an agent had.
func (e Ending) Detach(link *turnstile.Link, agent fsm.Actor) {
	link.Record(fsm.Detach{Reason: e.Cause.Error()}, turnstile.As(cmp.Or(e.Host, agent)))
}
