package fsm

import "time"

// Policy is what every host applies to a session. The zero Policy is all off.
type Policy struct {
	// Ceiling is the widest permitted level.
	Ceiling Level `json:"ceiling,omitempty"`
	// Auto answers requests by the level of the mode.
	Auto bool `json:"auto,omitempty"`
	// Expire is how long a request may stay pending.
	Expire time.Duration `json:"expireNs,omitempty"`
}

// SetPolicy changes the fields of the policy that it names.
type SetPolicy struct {
	Ceiling *Level
	Auto    *bool
	Expire  *time.Duration
}

// PolicySet holds the whole policy after a change.
type PolicySet struct {
	Policy
}

func (c SetPolicy) decide(d *decision) error {
	policy := d.Policy
	if c.Ceiling != nil {
		policy.Ceiling = *c.Ceiling
	}
	if c.Auto != nil {
		policy.Auto = *c.Auto
	}
	if c.Expire != nil {
		policy.Expire = *c.Expire
	}
	return d.setPolicy(policy)
}

func (d *decision) setPolicy(policy Policy) error {
	if policy.Expire < 0 {
		return failf(ErrInvalid, "the expiry %s is negative", policy.Expire)
	}
	if policy.Ceiling == LevelUnrated {
		return failf(ErrInvalid, "a ceiling needs a level of the ladder")
	}
	if err := policy.Ceiling.check(); err != nil || policy == d.Policy {
		return err
	}
	d.emit(PolicySet{policy})
	return nil
}

func (p PolicySet) apply(s *State, _ Event) {
	s.Policy = p.Policy
	s.changeGuards(func(g *guard) { g.Exceeded = false })
}
