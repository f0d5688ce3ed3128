package view

import (
	"context"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

// Read returns a session as it was at a moment, or as it is now if that is nil.
func Read(ctx context.Context, session *turnstile.Session, at *fsm.Moment) (Session, error) {
	state, then, err := stateAt(ctx, session, at)
	if err != nil {
		return Session{}, err
	}
	return Of(state, then), nil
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
