package turnstile

import (
	"context"
	"errors"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/erase"
	"github.com/turnstile/turnstile/internal/states"
)

// Erase deletes all that is stored of the session, and leaves a tombstone that
// keeps its id from being used again. It is final, and also works on a damaged
// session.
//
// An error after the tombstone matches [eventlog.ErrUnknownOutcome]. Erasing the
// session again then finishes the work, and so does any [Host.Prune].
func (s *Session) Erase(ctx context.Context, options ...CallOption) error {
	return s.send(ctx, fsm.Erase{}, options)
}

// Prune erases the sessions that were closed or detached, and have not changed,
// for longer than an age. It also finishes every erasure that was interrupted,
// whatever its age, and reads the whole log to find those. It returns the ids of
// both kinds, also beside an error.
//
// A session that is damaged, or that needs a later release, is left alone and named
// in the error. The others are still pruned. Many are erased at once, so the host's
// authorizer and interceptors are called concurrently.
func (h *Host) Prune(ctx context.Context, age time.Duration, options ...CallOption) ([]string, error) {
	return h.eraser().Prune(ctx, age, h.models, pruneSender{h, options})
}

// pruneSender sends the erasures of one prune, with its caller's options.
type pruneSender struct {
	host    *Host
	options []CallOption
}

// Erase implements [erase.Sender].
func (p pruneSender) Erase(ctx context.Context, session string, target erase.Target) (eventlog.Position, error) {
	pruning := func(c *Call) { c.pruning, c.version, c.known = true, target.Version, target.Known }
	result, err := p.host.Session(session).Do(ctx, fsm.Erase{}, append([]CallOption{pruning}, p.options...)...)
	return result.Position, err
}

func (h *Host) erase(ctx context.Context, call Call) (Result, error) {
	result, err := h.commitTombstone(ctx, call)
	if errors.Is(err, eventlog.ErrCorrupt) {
		result, err = h.eraseDamaged(ctx, call, err)
	}
	if err != nil {
		return result, err
	}
	if call.pruning {
		return result, h.eraser().Purge(ctx, result.folded())
	}
	return result, h.eraser().Session(ctx, result.folded())
}

// commitTombstone spares loading a session of which a prune knows enough. The append
// proves that this is current, and all else is left to a load.
func (h *Host) commitTombstone(ctx context.Context, call Call) (Result, error) {
	// An interceptor may have changed the session, and a summary has no keys and no link.
	if call.known == nil || call.known.State.ID != call.Session || call.key != "" || call.confined {
		return h.commit(ctx, call)
	}
	decision, err := fsm.Decide(call.known.State, call.Command, h.env(call))
	if err != nil {
		return h.commit(ctx, call)
	}
	result, err := h.append(ctx, call.known, call.Actor, decision)
	if errors.Is(err, eventlog.ErrConflict) {
		return h.commit(ctx, call)
	}
	return result, err
}

func (h *Host) eraser() erase.Eraser { return erase.Eraser{Reader: h.reader(), States: h.states} }

// eraseDamaged needs only the session's last position, and a version past all others.
func (h *Host) eraseDamaged(ctx context.Context, call Call, damage error) (Result, error) {
	end, err := states.FindEnd(ctx, h.log, call.Session)
	if err != nil {
		return Result{}, err
	}
	if end.Erased != nil {
		// The damage is a purge that was cut short, and its tombstone stands.
		h.states.Keep(end.Erased)
		return h.commit(ctx, call)
	}
	if call.pruning {
		// Nothing shows that the session has ended.
		return Result{}, damage
	}
	at := &states.Folded{Position: end.Position}
	at.State.Version = max(end.Version, h.states.Snapshot(ctx, call.Session).State.Version)
	decision, err := fsm.Decide(at.State, call.Command, h.env(call))
	if err != nil {
		return Result{}, err
	}
	if err := h.states.Snapshots().Delete(ctx, call.Session); err != nil {
		return Result{}, err
	}
	h.states.Forget(call.Session)
	return h.append(ctx, at, call.Actor, decision)
}
