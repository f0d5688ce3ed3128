package fsm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// NamespaceID is the id under which a log keeps the events of its [Namespace]. They are
// stored as a session's are, but it is no session: only [ApplyPolicy], [Freeze] and
// [Unfreeze] go there, and no list shows it.
const NamespaceID = "turnstile:namespace"

// Namespace is what has been decided for all sessions of a log.
type Namespace struct {
	// Policy is the zero value until one is applied.
	Policy AppliedPolicy `json:"policy,omitzero"`
	// Freezes may include some that have ended; see [Namespace.FreezesAt].
	Freezes []Frozen `json:"freezes,omitempty"`
}

// AppliedPolicy is a policy file, with the version, time and author of its event.
type AppliedPolicy struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	Actor   Actor     `json:"actor"`
	Text    string    `json:"text"`
}

// ApplyPolicy makes a file the namespace's policy, unless it is that already. The host
// checks the file.
type ApplyPolicy struct {
	Text string
}

// Freeze stops the sessions that have all of some labels, or without labels all sessions.
// It replaces a freeze of the same labels.
type Freeze struct {
	Labels map[string]string
	Reason string
	// For ends the freeze by itself, unless it is zero.
	For time.Duration
}

// Unfreeze ends the freeze of exactly these labels, if there is one.
type Unfreeze struct {
	Labels map[string]string
}

// PolicyApplied holds the whole file.
type PolicyApplied struct {
	Text string `json:"text"`
}

// Frozen begins a freeze.
type Frozen struct {
	Labels map[string]string `json:"labels,omitempty"`
	Reason string            `json:"reason,omitempty"`
	Actor  Actor             `json:"actor"`
	// Within holds the labels of the actor's [Scope], if it had one.
	Within map[string]string `json:"within,omitempty"`
	// Since and Until are by the clock of the host that decided.
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
}

// Unfrozen ends a freeze before its time.
type Unfrozen struct {
	Labels map[string]string `json:"labels,omitempty"`
}

// FreezesAt returns the freezes that are in force at a time, oldest first.
func (n Namespace) FreezesAt(now time.Time) []Frozen {
	return without(n.Freezes, func(f Frozen) bool { return f.ended(now) })
}

func (f Frozen) ended(now time.Time) bool { return !f.Until.IsZero() && !now.Before(f.Until) }

// Covers reports whether the freeze is for a session with some labels.
func (f Frozen) Covers(labels map[string]string) bool {
	for key, value := range f.Labels {
		if labels[key] != value {
			return false
		}
	}
	return true
}

// why is what a session is told.
func (f Frozen) why() string {
	var text strings.Builder
	text.WriteString("the session is frozen")
	if f.Actor != (Actor{}) {
		fmt.Fprintf(&text, " by %s", abridge(f.Actor.String()))
	}
	if !f.Until.IsZero() {
		fmt.Fprintf(&text, " until %s", f.Until.Format(time.RFC3339))
	}
	if f.Reason != "" {
		fmt.Fprintf(&text, ": %s", f.Reason)
	}
	return clip(text.String(), MaxNameBytes)
}

// runInNamespace decides a command that is for the namespace, or was sent to it.
func (d *decision) runInNamespace(command Command) error {
	switch {
	case !isForNamespace(command):
		return failf(ErrInvalid, "%q holds the namespace's policy, and is no session; choose another id", NamespaceID)
	case d.env.Session != NamespaceID:
		return failf(ErrInvalid, "the command %q is for the namespace, and not for a session", command.CommandName())
	case d.env.Confined:
		return failf(ErrConfined, "%s may not change what holds for other agents", d.env.Actor)
	}
	if _, applying := command.(ApplyPolicy); applying && d.env.MustExist && d.Namespace().Policy.Version == 0 {
		return failf(ErrVersion, "no policy has been applied yet")
	}
	if err := d.checkVersion(); err != nil {
		return err
	}
	return command.decide(d)
}

func isForNamespace(command Command) bool {
	switch command.(type) {
	case ApplyPolicy, Freeze, Unfreeze:
		return true
	}
	return false
}

func (c ApplyPolicy) decide(d *decision) error {
	if current := d.Namespace().Policy; current.Version == 0 || current.Text != c.Text {
		d.emit(PolicyApplied(c))
	}
	return nil
}

func (c Freeze) decide(d *decision) error {
	if err := cmp.Or(checkSelector(c.Labels), checkNames("reason", c.Reason), d.checkMayLift(c.Labels)); err != nil {
		return err
	}
	others := without(d.Namespace().FreezesAt(d.now), sameLabels(c.Labels))
	switch {
	case c.For < 0:
		return failf(ErrInvalid, "the term %s is negative", c.For)
	case len(others) >= MaxFreezes:
		return failf(ErrTooLarge, "%d freezes are in force, which is the limit; end one, or freeze everything", MaxFreezes)
	}
	if err := d.checkShare(others); err != nil {
		return err
	}
	frozen := Frozen{Labels: cloneLabels(c.Labels), Reason: d.conceal(c.Reason), Actor: d.env.Actor, Within: d.env.Scope.Labels(), Since: d.now}
	if c.For > 0 {
		frozen.Until = d.now.Add(c.For)
	}
	d.emit(frozen)
	return nil
}

func (c Unfreeze) decide(d *decision) error {
	if err := cmp.Or(checkSelector(c.Labels), d.checkMayLift(c.Labels)); err != nil {
		return err
	}
	if slices.ContainsFunc(d.Namespace().FreezesAt(d.now), sameLabels(c.Labels)) {
		d.emit(Unfrozen{Labels: cloneLabels(c.Labels)})
	}
	return nil
}

func checkSelector(labels map[string]string) error {
	for key, value := range labels {
		if value == "" {
			return failf(ErrInvalid, "the label %.80q needs a value", key)
		}
	}
	_, err := mergeLabels(nil, labels)
	return err
}

// cloneLabels returns nil for none, as they are after a snapshot.
func cloneLabels(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return nil
	}
	return maps.Clone(labels)
}

func sameLabels(labels map[string]string) func(Frozen) bool {
	return func(f Frozen) bool { return maps.Equal(f.Labels, labels) }
}

// Namespace returns what the state of [NamespaceID] holds, which must not be changed.
func (s State) Namespace() Namespace {
	if s.memory.Namespace == nil {
		return Namespace{}
	}
	return *s.memory.Namespace
}

func (p PolicyApplied) apply(s *State, e Event) {
	applied := AppliedPolicy{Version: e.Version, Time: e.Time, Actor: e.Actor, Text: p.Text}
	s.memory.Namespace = &Namespace{Policy: applied, Freezes: s.Namespace().Freezes}
}

func (f Frozen) apply(s *State, _ Event) {
	n := s.Namespace()
	n.Freezes = with(without(n.FreezesAt(f.Since), sameLabels(f.Labels)), f)
	s.memory.Namespace = &n
}

func (p Unfrozen) apply(s *State, _ Event) {
	n := s.Namespace()
	n.Freezes = without(n.Freezes, sameLabels(p.Labels))
	s.memory.Namespace = &n
}

// policyFormat is the stored format that brought the namespace's policy.
const policyFormat = 2

// MinWriter keeps an earlier release from taking the namespace for a session.
func (PolicyApplied) MinWriter() int { return policyFormat }

// MinWriter keeps an earlier release from taking the namespace for a session.
func (Frozen) MinWriter() int { return policyFormat }

// MinWriter keeps an earlier release from taking the namespace for a session.
func (Unfrozen) MinWriter() int { return policyFormat }
