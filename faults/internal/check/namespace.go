package check

import (
	"slices"
	"time"

	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// change is a policy or a freeze, and when its command returned.
type change struct {
	version  uint64
	returned int64
	// until is when a freeze ended, or when the next change of it was decided.
	until time.Time
}

// checkNamespace holds each decision against what had returned before its command began.
func (c *checker) checkNamespace() {
	policies, freezes := c.changes()
	for _, event := range c.Log {
		cmd, s := c.byID[event.Trace], c.session(event.Session)
		if cmd == nil {
			continue
		}
		freeze := slices.IndexFunc(freezes, func(f change) bool { return s.inWard && f.returned < cmd.Time && event.Time.Before(f.until) })
		if freeze >= 0 {
			c.Counts[FrozenEvents]++
		}
		if freeze >= 0 && s.letsAct(event) && !c.nearElection(cmd.Time) {
			c.violate(FreezesHold, "%s has a %s at version %d, after freeze %d had returned", event.Session, event.Type(), event.Version, freezes[freeze].version)
		}
		resolved, ok := event.Data.(fsm.PermissionResolved)
		if !ok || resolved.Via != fsm.ViaRule {
			continue
		}
		c.Counts[Ruled]++
		later := slices.ContainsFunc(policies, func(p change) bool { return p.returned < cmd.Time && p.version > resolved.PolicyVersion })
		if later && !c.nearElection(cmd.Time) {
			c.violate(PoliciesHold, "%s %s was %s by policy %d, after a later one had returned", event.Session, resolved.Permission, resolved.Outcome, resolved.PolicyVersion)
		}
	}
}

// changes returns those that were acknowledged. All freezes name the same labels.
func (c *checker) changes() (policies, freezes []change) {
	for _, event := range c.Log {
		if event.Session != fsm.NamespaceID {
			continue
		}
		made := change{version: event.Version, returned: never}
		if cmd := c.byID[event.Trace]; cmd != nil {
			made.returned = cmd.end.Time
		}
		if _, applied := event.Data.(fsm.PolicyApplied); applied {
			policies = append(policies, made)
			continue
		}
		if last := len(freezes) - 1; last >= 0 && event.Time.Before(freezes[last].until) {
			freezes[last].until = event.Time
		}
		if frozen, ok := event.Data.(fsm.Frozen); ok {
			made.until = frozen.Until
			freezes = append(freezes, made)
		}
	}
	c.Counts[Policies], c.Counts[Freezes] = len(policies), len(freezes)
	return policies, freezes
}

// letsAct reports whether an event allows a request, or passes an allow to its agent.
func (s *session) letsAct(event fsm.Event) bool {
	switch data := event.Data.(type) {
	case fsm.PermissionResolved:
		return data.Allowed()
	case fsm.PermissionReleased:
		r := s.request(data.Permission)
		return r.allowed && data.Option == r.option
	}
	return false
}

// nearElection reports whether a deposed leader may have confirmed what a host decided by.
func (c *checker) nearElection(at int64) bool {
	near := slices.ContainsFunc(c.Elections, func(e Span) bool { return e.From <= at && at <= e.To+int64(time.Second) })
	if near {
		c.Counts[StaleMandates]++
	}
	return near
}

// checkApprovals goes by the tool, and not by the demands that the request was stored with.
func (c *checker) checkApprovals(r *request, event fsm.Event) {
	if r.Tool != history.GuardedTool {
		return
	}
	c.Counts[Approved]++
	others := slices.DeleteFunc(slices.Clone(r.approvers), func(a fsm.Actor) bool { return a == event.Actor })
	if len(others)+1 < history.Approvals {
		c.violate(ApprovalsHold, "%s %s was allowed by %s after %v", event.Session, r.ID, event.Actor, r.approvers)
	}
}
