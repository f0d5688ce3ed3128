package fsm

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Scope is the sessions that have all of some labels, such as those of one team. The zero
// Scope is every session. A scope never changes; compare two with [Scope.Equal].
type Scope struct {
	// A pointer keeps the structs that hold a scope comparable.
	labels *map[string]string
}

// ScopeOf returns the scope of some labels, or without any that of every session.
func ScopeOf(labels map[string]string) Scope {
	if len(labels) == 0 {
		return Scope{}
	}
	return Scope{new(maps.Clone(labels))}
}

// IsZero reports whether the scope is every session.
func (s Scope) IsZero() bool { return s.labels == nil }

// Labels returns a copy of the labels, which is nil for the zero Scope.
func (s Scope) Labels() map[string]string { return maps.Clone(s.shared()) }

func (s Scope) shared() map[string]string {
	if s.IsZero() {
		return nil
	}
	return *s.labels
}

// Equal reports whether two scopes have the same labels.
func (s Scope) Equal(other Scope) bool { return maps.Equal(s.shared(), other.shared()) }

// Check returns an error if no session could have the labels, as when a value is empty.
// Such a scope covers nothing.
func (s Scope) Check() error { return checkSelector(s.shared()) }

// Covers reports whether a session with some labels is in the scope.
func (s Scope) Covers(labels map[string]string) bool {
	for key, value := range s.shared() {
		if value == "" || labels[key] != value {
			return false
		}
	}
	return true
}

// Overlaps reports whether a session of the scope could have all of some labels.
func (s Scope) Overlaps(labels map[string]string) bool { return s.Covers(s.Complete(labels)) }

// Complete returns some labels, together with those of the scope whose keys they lack.
func (s Scope) Complete(labels map[string]string) map[string]string {
	if s.IsZero() {
		return labels
	}
	all := s.Labels()
	maps.Copy(all, labels)
	return all
}

// String returns the labels as KEY="VALUE", in order.
func (s Scope) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s.shared())) {
		pairs = append(pairs, key+"="+strconv.Quote(s.shared()[key]))
	}
	return strings.Join(pairs, " ")
}

// MarshalJSON writes the labels as an object.
func (s Scope) MarshalJSON() ([]byte, error) { return json.Marshal(s.shared()) }

// UnmarshalJSON reads what [Scope.MarshalJSON] wrote.
func (s *Scope) UnmarshalJSON(data []byte) error {
	var labels map[string]string
	if err := json.Unmarshal(data, &labels); err != nil {
		return err
	}
	*s = ScopeOf(labels)
	return nil
}

// checkReach takes a session outside the sender's scope for one that does not exist. It
// comes before every other look at the state, since any other refusal would tell of it.
func (env Env) checkReach(s State, command Command) error {
	switch {
	case env.Session == NamespaceID || isForNamespace(command):
		return env.checkGoverns(command)
	case s.Version == 0 || env.Scope.Covers(s.Labels):
		return nil
	case creates(command):
		return failf(ErrNoSession, "no such session with the labels %s, and its id is taken; choose another", env.Scope)
	}
	return ErrNoSession
}

// checkGoverns keeps a sender with a scope to the freezes of its own sessions.
func (env Env) checkGoverns(command Command) error {
	var covered map[string]string
	switch c := command.(type) {
	case Freeze:
		covered = c.Labels
	case Unfreeze:
		covered = c.Labels
	case ApplyPolicy:
	default:
		return nil
	}
	if !env.Scope.Covers(covered) {
		return failf(ErrOutOfScope, "%s may govern only sessions with the labels %s, and this reaches others", env.Actor, env.Scope)
	}
	return nil
}

// checkStillInScope refuses any command that would take its session out of its sender's scope.
func (d *decision) checkStillInScope() error {
	if d.env.Session == NamespaceID || d.Version == 0 || d.Erased || d.env.Scope.Covers(d.Labels) {
		return nil
	}
	return failf(ErrOutOfScope, "the sessions of %s have the labels %s, and it cannot change those", d.env.Actor, d.env.Scope)
}

// checkMayLift keeps a sender with a scope from ending or replacing a freeze that came
// from beyond it. That freeze may be there to stop this very sender.
func (d *decision) checkMayLift(labels map[string]string) error {
	frozen, ok := find(d.Namespace().FreezesAt(d.now), sameLabels(labels))
	if ok && !d.env.Scope.Covers(frozen.Within) {
		return failf(ErrOutOfScope, "%s made this freeze, and reaches more than %s does; it takes as much to end or replace it", frozen.Actor, d.env.Actor)
	}
	return nil
}

// checkShare keeps senders with scopes from using up the freezes of each other, or of those without.
func (d *decision) checkShare(others []Frozen) error {
	scoped := without(others, func(f Frozen) bool { return len(f.Within) == 0 })
	own := without(scoped, func(f Frozen) bool { return !d.env.Scope.Covers(f.Within) })
	if !d.env.Scope.IsZero() && (len(own) >= MaxScopeFreezes || len(scoped) >= MaxFreezes/2) {
		return failf(ErrTooLarge, "there is no room for another freeze within %s; end one, or replace one", d.env.Scope)
	}
	return nil
}
