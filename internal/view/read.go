package view

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/mandate"
	"github.com/turnstile/turnstile/internal/states"
	"github.com/turnstile/turnstile/policy"
)

// Reader reads the forms from a host. It is safe for concurrent use.
type Reader struct {
	host *turnstile.Host
	// mandates follows the namespace as the host does, so that a rehearsal meets what an answer would.
	mandates *mandate.Keeper
	// parsed spares each read the parsing of a policy that has not changed.
	parsed atomic.Pointer[policy.Policy]
}

// NewReader returns a reader of a host.
func NewReader(host *turnstile.Host) *Reader {
	quiet := slog.New(slog.DiscardHandler)                // The host logs what is wrong with its namespace.
	snapshots, _ := states.NewCache(host.Log(), quiet, 1) // It fails only for a size below 1.
	return &Reader{host: host, mandates: &mandate.Keeper{Log: host.Log(), States: snapshots, Logger: quiet}}
}

// Session returns a session as it was at a moment, or as it is now if that is nil.
func (r *Reader) Session(ctx context.Context, id string, at *fsm.Moment) (Session, error) {
	if id == fsm.NamespaceID {
		return Session{}, fmt.Errorf("%w: %q holds the namespace's policy and freezes; read those, or its events", fsm.ErrNoSession, id)
	}
	state, then, err := stateAt(ctx, r.host.Session(id), at)
	if err != nil {
		return Session{}, err
	}
	if at == nil {
		state.Imposed = r.imposed(ctx, state, then)
	}
	return Of(state, then), nil
}

// imposed returns what will bind a session's next command. Its own record is only as new
// as its last one, but has to do if the namespace cannot be read.
func (r *Reader) imposed(ctx context.Context, state fsm.State, now time.Time) fsm.Imposed {
	namespace, err := r.host.Namespace(ctx)
	if err != nil {
		return state.Imposed
	}
	rules, err := r.parse(namespace.Policy)
	if err != nil {
		return state.Imposed
	}
	next, err := fsm.Decide(state, fsm.Enforce{}, fsm.Env{
		Session: state.ID, Time: now, Actor: fsm.Actor{Kind: fsm.ActorHost, ID: "reader"},
		Mandate: &fsm.Mandate{Ceiling: rules.Ceiling, Freezes: namespace.Freezes},
	})
	if err != nil {
		return state.Imposed
	}
	return next.State.Imposed
}

func stateAt(ctx context.Context, session *turnstile.Session, at *fsm.Moment) (fsm.State, time.Time, error) {
	switch {
	case at == nil:
		state, err := session.State(ctx)
		return state, time.Now(), err
	case at.Timed:
		state, err := session.StateAtTime(ctx, at.Time)
		return state, at.Time, err
	}
	state, err := session.StateAt(ctx, at.Version)
	return state, state.Updated, err
}
