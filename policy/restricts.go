package policy

// Restricts reports whether the policy has a deny or an ask rule.
func (p *Policy) Restricts() bool { return len(p.rules.guards) > 0 }
