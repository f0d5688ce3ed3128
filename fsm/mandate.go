package fsm

import (
	"cmp"
	"maps"
	"time"
)

// Mandate is what a [Namespace] asks of each session, as a host has confirmed it. The zero
// Mandate asks nothing.
type Mandate struct {
	// Version is that of the namespace, and PolicyVersion that of its policy, or 0.
	Version, PolicyVersion uint64
	// A session's own ceiling and expiry count only where they are stricter than these.
	Ceiling Level
	Expire  time.Duration
	// RecordCalls has a [RecordCall] recorded.
	RecordCalls bool
	// Restricts says that the policy has deny or ask rules.
	Restricts bool
	// Judge applies the policy's rules. It is nil without a policy.
	Judge   func(State, Ask) Ruling
	Freezes []Frozen
	// Redact is the policy's own redactor. It gets the texts that [Env.Redact] does not.
	Redact Redactor
}

// Imposed is the part of a [Mandate] that a session has on record. Each command brings it
// up to date, so the session's history says what bound it when.
type Imposed struct {
	// Version is that of the namespace.
	Version uint64 `json:"version,omitempty"`
	Ceiling Level  `json:"ceiling,omitempty"`
	// Frozen says why the session is frozen, if it is.
	Frozen string `json:"frozen,omitempty"`
}

// Enforce brings a session under the [Mandate], as any other command would in passing.
type Enforce struct{}

// MandateChanged holds all that is imposed after a change.
type MandateChanged struct {
	Imposed
}

// Governs reports whether there is a policy, or a freeze in force.
func (m Mandate) Governs(now time.Time) bool {
	return m.PolicyVersion > 0 || len(m.freezes(now)) > 0
}

// Alters reports whether a command would change what is imposed on a session.
func (m Mandate) Alters(s State, now time.Time) bool {
	due := m.on(s, now)
	return s.CheckExists() == nil && (due.Ceiling != s.Imposed.Ceiling || due.Frozen != s.Imposed.Frozen)
}

func (m Mandate) on(s State, now time.Time) Imposed {
	imposed := Imposed{Version: m.Version, Ceiling: m.Ceiling}
	if freeze, ok := find(m.freezes(now), func(f Frozen) bool { return f.Covers(s.Labels) }); ok {
		imposed.Frozen = freeze.why()
	}
	return imposed
}

func (m Mandate) freezes(now time.Time) []Frozen { return Namespace{Freezes: m.Freezes}.FreezesAt(now) }

// mandate is the zero Mandate if the caller has given none.
func (d *decision) mandate() Mandate { return *cmp.Or(d.env.Mandate, &Mandate{}) }

func (d *decision) impose() {
	if m := d.env.Mandate; m != nil && !d.observing && m.Alters(d.State, d.now) {
		d.emitAs(byPolicy("namespace"), MandateChanged{m.on(d.State, d.now)})
	}
}

// enforceFreeze ends every commit, since the command may have changed the labels.
func (d *decision) enforceFreeze() {
	d.impose()
	if d.Imposed.Frozen != "" && d.InTurn && !d.Turn.Cancelled {
		d.cancelTurn(byFreeze(), d.Imposed.Frozen)
	}
}

func byFreeze() Actor { return byPolicy(string(ViaFreeze)) }

func (s State) checkFrozen() error {
	if s.Imposed.Frozen == "" {
		return nil
	}
	return failf(ErrFrozen, "%s", s.Imposed.Frozen)
}

// withoutEscapes returns the changes of labels that keep a session under its freezes.
func (d *decision) withoutEscapes(changes map[string]string) map[string]string {
	kept := maps.Clone(changes)
	for _, freeze := range d.mandate().freezes(d.now) {
		if freeze.Covers(d.Labels) {
			maps.DeleteFunc(kept, func(key, value string) bool { return freeze.Labels[key] != "" && freeze.Labels[key] != value })
		}
	}
	return kept
}

func (Enforce) decide(*decision) error { return nil }

func (p MandateChanged) apply(s *State, _ Event) {
	if p.Ceiling != s.Imposed.Ceiling {
		s.changeGuards(func(g *guard) { g.Exceeded = false })
	}
	s.Imposed = p.Imposed
}

// MinWriter keeps out an earlier release, which would allow and widen regardless.
func (MandateChanged) MinWriter() int { return policyFormat }
