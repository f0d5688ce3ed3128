package fsm

import (
	"cmp"
	"maps"
)

// Init creates a session for an agent that keeps its own state in Turnstile.
// It is refused with [ErrExists] if the session exists.
type Init struct {
	Agent  string
	Cwd    string
	Labels map[string]string
	Policy Policy

	// Modes, Models and Thoughts are the catalogs. A setting without one takes
	// any value. Other options are declared with a [Report].
	Modes, Models, Thoughts []Choice
	Mode, Model, Thought    string
}

// Open records that an agent without a link has a session. It creates the
// session, or reopens one that is detached or closed.
type Open struct {
	Agent string
	Cwd   string
	// How is [OpenedNew] or [OpenedAgain] if the agent started afresh, which
	// abandons older requests. Nothing is restored.
	How    Opening
	Report Report
}

// Opening is how an agent came to have a session.
type Opening string

// The ways to open a session.
const (
	// OpenedUnseen is a session that was first met in the middle of its life.
	OpenedUnseen Opening = ""
	// OpenedNew is a new session. It inherits nothing but labels and policy
	// from an earlier one with its id.
	OpenedNew Opening = "new"
	// OpenedAgain is a session that was loaded or resumed.
	OpenedAgain Opening = "again"
)

// Close ends a session and cancels what is pending. Its history stays.
type Close struct{}

// Erase marks a session as erased. It is final, and can be repeated.
type Erase struct{}

// Label sets labels. An empty value removes its label.
type Label struct {
	Labels map[string]string
}

// SessionInitialized is the first event of a session.
type SessionInitialized struct {
	Agent  string            `json:"agent,omitempty"`
	Cwd    string            `json:"cwd,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// SessionReopened says that an agent without a link loaded the session.
type SessionReopened struct {
	Agent string `json:"agent,omitempty"`
	Cwd   string `json:"cwd,omitempty"`
}

// SessionReset says that an agent gave the id to a new session, which clears
// settings, wishes and grants.
type SessionReset struct{}

// SessionClosed ends the session, and its link.
type SessionClosed struct {
	// Whole says that the link's owner closed it, so that none of its facts is missing.
	Whole bool `json:"whole,omitempty"`
}

// SessionErased is the tombstone of a session.
type SessionErased struct{}

// LabelsChanged holds all labels after a change.
type LabelsChanged struct {
	Labels map[string]string `json:"labels,omitempty"`
}

func (c Init) decide(d *decision) error {
	if d.Version > 0 {
		return ErrExists
	}
	labels, err := mergeLabels(nil, d.env.Scope.Complete(c.Labels))
	if err := cmp.Or(err, checkOrigin(c.Agent, c.Cwd)); err != nil {
		return err
	}
	d.initialize(SessionInitialized{Agent: c.Agent, Cwd: c.Cwd, Labels: labels})
	settings := []struct {
		name, value string
		choices     []Choice
	}{{SettingMode, c.Mode, c.Modes}, {SettingModel, c.Model, c.Models}, {SettingThought, c.Thought, c.Thoughts}}
	var offer Report
	for _, s := range settings {
		if len(s.choices) > 0 {
			offer.Catalogs = append(offer.Catalogs, Catalog{Setting: s.name, Choices: s.choices})
		}
	}
	if err := cmp.Or(d.record(offer), d.setPolicy(c.Policy)); err != nil {
		return err
	}
	for _, s := range settings {
		if s.value == "" {
			continue
		}
		if err := (Set{Setting: s.name, Value: s.value}).decide(d); err != nil {
			return err
		}
	}
	return nil
}

func (c Open) decide(d *decision) error {
	if err := cmp.Or(d.speaksForAgent(), checkOrigin(c.Agent, c.Cwd), c.How.check()); err != nil {
		return err
	}
	switch {
	case d.Version == 0:
		d.initialize(SessionInitialized{Agent: c.Agent, Cwd: c.Cwd})
	case c.How != OpenedUnseen || d.Phase == Detached || d.Phase == Closed:
		d.settleAll(onAbandon, ViaDetach, d.env.Actor, "the session was opened again")
		if d.Phase != Idle || cmp.Or(c.Cwd, d.Cwd) != d.Cwd || cmp.Or(c.Agent, d.Agent) != d.Agent {
			d.emit(SessionReopened{Agent: c.Agent, Cwd: c.Cwd})
		}
	}
	if c.How == OpenedNew {
		d.reset()
	}
	return d.record(c.Report)
}

func (d *decision) initialize(first SessionInitialized) {
	first.Labels = d.env.Scope.Complete(first.Labels)
	d.emit(first)
	d.impose()
}

func (d *decision) reset() {
	if len(d.Settings) > 0 || len(d.Grants) > 0 {
		d.emit(SessionReset{})
	}
}

func (Close) decide(d *decision) error {
	d.settleAll(onCancel, ViaCancel, d.env.Actor, "the session was closed")
	if sessionMachine.can(d.Phase, onClose) {
		d.emit(SessionClosed{Whole: d.env.Epoch != 0})
	}
	return nil
}

func (Erase) decide(d *decision) error {
	if !d.Erased {
		d.emit(SessionErased{})
	}
	return nil
}

func (c Label) decide(d *decision) error {
	if !d.observing && len(d.withoutEscapes(c.Labels)) < len(c.Labels) {
		return failf(ErrFrozen, "%s; the labels that a freeze names stay until it ends", d.Imposed.Frozen)
	}
	labels, err := mergeLabels(d.Labels, c.Labels)
	if err == nil && !maps.Equal(labels, d.Labels) {
		d.emit(LabelsChanged{Labels: labels})
	}
	return err
}

func mergeLabels(old, changes map[string]string) (map[string]string, error) {
	labels := make(map[string]string, len(old)+len(changes))
	maps.Copy(labels, old)
	for key, value := range changes {
		if key == "" {
			return nil, failf(ErrInvalid, "a label has no key")
		}
		if err := cmp.Or(checkText("label key", key, MaxLabelBytes), checkText("label", value, MaxLabelBytes)); err != nil {
			return nil, err
		}
		labels[key] = value
		if value == "" {
			delete(labels, key)
		}
	}
	switch {
	case len(labels) > MaxLabels:
		return nil, failf(ErrTooLarge, "the session would have %d labels; the limit is %d", len(labels), MaxLabels)
	case len(labels) == 0:
		return nil, nil
	}
	return labels, nil
}

func checkOrigin(agent, cwd string) error {
	return cmp.Or(checkNames("agent name", agent), checkText("working directory", cwd, MaxPathBytes))
}

func (o Opening) check() error {
	if o != OpenedUnseen && o != OpenedNew && o != OpenedAgain {
		return failf(ErrInvalid, "%.80q is not a way to open a session; choose new or again", string(o))
	}
	return nil
}

func (SessionInitialized) apply(s *State, e Event) { s.addOwner(e.Actor) }

func (SessionReopened) apply(s *State, _ Event) { s.Turn = Turn{} }

func (SessionReset) apply(s *State, _ Event) {
	s.Settings, s.Grants, s.memory.TrustNext, s.memory.FirstSeen = nil, nil, false, false
	s.keepGuards(nil)
}

func (p SessionClosed) apply(s *State, _ Event) {
	if s.Link.Live {
		s.memory.Whole = p.Whole
	}
	s.Link.Live, s.Turn = false, Turn{}
}

func (SessionErased) apply(s *State, _ Event) { *s = State{Summary: s.Summary} }
func (LabelsChanged) apply(*State, Event)     {}
