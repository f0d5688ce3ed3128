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

// Verdict is what a [Rule] makes of a request.
type Verdict string

// The verdicts of a [Rule].
const (
	VerdictNone  Verdict = ""      // leave it to grants and automatic answers
	VerdictAllow Verdict = "allow" // allow once, if the request offers that
	VerdictDeny  Verdict = "deny"
	VerdictAsk   Verdict = "ask" // leave it to a person
)

// Rule judges a request, uncut and unredacted, ahead of the automatic answers.
// The ceiling and remembered denies still bind it. It may be called more than
// once for a request, and must not change its arguments.
type Rule func(State, Ask) Verdict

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

// applyPolicy settles a new request if something other than a person decides it.
func (d *decision) applyPolicy(ask Ask, request Request) {
	verdict, via, grant := d.judge(ask, request)
	end := ending{via: via, actor: byPolicy(string(via)), grant: grant}
	switch verdict {
	case VerdictDeny:
		end.on, end.option = onDeny, request.rejection()
		d.settle(request, end)
	case VerdictAllow:
		if option, err := request.allowOnce(); err == nil && d.checkAllow(option) == nil {
			end.on, end.option = onAllow, option
			d.settle(request, end)
		}
	}
}

// judge consults, in order: remembered denies, the user's rule, the level's
// denies, remembered allows, and the level's allows.
func (d *decision) judge(ask Ask, request Request) (_ Verdict, _ Via, grant string) {
	if g, ok := d.grantFor(request, Deny); ok && !ask.Provisional {
		return VerdictDeny, ViaGrant, g.ID
	}
	if d.env.Rule != nil {
		if verdict := d.env.Rule(d.State, ask); verdict != VerdictNone {
			return verdict, ViaRule, ""
		}
	}
	if ask.Provisional {
		return VerdictAsk, "", ""
	}
	byLevel := d.automatic(ask)
	if g, ok := d.grantFor(request, Allow); ok && byLevel != VerdictDeny {
		return VerdictAllow, ViaGrant, g.ID
	}
	return byLevel, ViaLevel, ""
}
