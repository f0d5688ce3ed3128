package view

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

// PolicyChange is one version of the policy, without its text.
type PolicyChange struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	Actor   fsm.Actor `json:"actor"`
	SHA256  string    `json:"sha256"`
}

// Policy returns the policy that was in force at a moment, or that is now if that is nil.
// If there is none, the error matches [fsm.ErrNotFound].
func (r *Reader) Policy(ctx context.Context, at *fsm.Moment) (fsm.AppliedPolicy, error) {
	state, _, err := stateAt(ctx, r.host.Session(fsm.NamespaceID), at)
	applied := state.Namespace().Policy
	switch {
	case err != nil && !errors.Is(err, fsm.ErrNotFound):
		return fsm.AppliedPolicy{}, err
	case err == nil && applied.Version > 0:
		return applied, nil
	case at == nil:
		return fsm.AppliedPolicy{}, fmt.Errorf("policy %w: none has been applied", fsm.ErrNotFound)
	}
	return fsm.AppliedPolicy{}, fmt.Errorf("policy %w at that version or time; its log lists the versions", fsm.ErrNotFound)
}

// PolicyLog yields the policy's versions past one, oldest first.
func (r *Reader) PolicyLog(ctx context.Context, after uint64) iter.Seq2[PolicyChange, error] {
	return func(yield func(PolicyChange, error) bool) {
		for event, err := range r.host.Session(fsm.NamespaceID).Events(ctx, after) {
			if err != nil {
				if !errors.Is(err, fsm.ErrNoSession) {
					yield(PolicyChange{}, err)
				}
				return
			}
			applied, ok := event.Data.(fsm.PolicyApplied)
			if ok && !yield(PolicyChange{event.Version, event.Time, event.Actor, fmt.Sprintf("%x", sha256.Sum256([]byte(applied.Text)))}, nil) {
				return
			}
		}
	}
}

// Rules returns the policy in force, which is an empty one if none has been applied.
func (r *Reader) Rules(ctx context.Context) (*policy.Policy, error) {
	namespace, err := r.host.Namespace(ctx)
	if err != nil {
		return nil, err
	}
	return r.parse(namespace.Policy)
}

func (r *Reader) parse(applied fsm.AppliedPolicy) (*policy.Policy, error) {
	text := cmp.Or(applied.Text, "{}")
	if last := r.parsed.Load(); last != nil && last.Text() == text {
		return last, nil
	}
	parsed, err := policy.Parse([]byte(text))
	if err != nil {
		// The cause is not wrapped, since it would pass for a mistake of the caller's.
		return nil, fmt.Errorf("%w: version %d of the policy cannot be read by this release: %s", eventlog.ErrCorrupt, applied.Version, err.Error())
	}
	r.parsed.Store(parsed)
	return parsed, nil
}

// Freezes returns the freezes of a namespace that are in force, oldest first, and never nil.
func Freezes(namespace fsm.Namespace) []fsm.Frozen {
	return append([]fsm.Frozen{}, namespace.FreezesAt(time.Now())...)
}
