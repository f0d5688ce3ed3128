package fsm

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Approval is an allow that has left its request pending, since that needs more.
type Approval struct {
	Actor  Actor     `json:"actor"`
	Time   time.Time `json:"time"`
	Option string    `json:"option"`
	Reason string    `json:"reason,omitempty"`
}

// PermissionApproved records an approval that is not the last.
type PermissionApproved struct {
	Permission string `json:"permission"`
	Approval
}

func (d Demand) restricts() bool { return d.Approvals > 1 || len(d.Approvers) > 0 || d.NotOwner }

// restricted reports whether not just anybody's one answer settles the request.
func (r Request) restricted() bool { return slices.ContainsFunc(r.Demands, Demand.restricts) }

// Needs returns how many different actors must allow the request.
func (r Request) Needs() int {
	needs := 1
	for _, demand := range r.Demands {
		needs = max(needs, demand.Approvals)
	}
	return needs
}

// WaitsFor says in words what the request's demands still require, such as
// "1 more approval from user:*, but not the session's owner". Without any it is empty.
func (r Request) WaitsFor() string {
	if !r.restricted() {
		return ""
	}
	left := r.Needs() - len(r.Approvals)
	text := fmt.Sprint(left)
	if len(r.Approvals) > 0 {
		text += " more"
	}
	text += " approval"
	if left > 1 {
		text += "s"
	}
	var groups []string
	for _, demand := range r.Demands {
		if group := strings.Join(demand.Approvers, " or "); group != "" && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	if len(groups) > 0 {
		text += " from " + strings.Join(groups, ", who must also be ")
	}
	if slices.ContainsFunc(r.Demands, func(d Demand) bool { return d.NotOwner }) {
		text += ", but not the session's owner"
	}
	return clip(text, MaxNameBytes)
}

// SettlesAlone reports whether an actor's allow would be all that a request's demands need.
func (s State) SettlesAlone(r Request, actor Actor) bool {
	return r.Needs() == 1 && s.checkApprover(r, actor, Allow) == nil
}

// checkApprover returns why an actor may not answer a request with an effect.
func (s State) checkApprover(r Request, actor Actor, effect Effect) error {
	owner := slices.Contains(s.Owners, actor)
	for _, demand := range r.Demands {
		switch {
		case owner && effect == Deny:
		case owner && demand.NotOwner:
			return failf(ErrNotApprover, "%s owns the session, and rule %q needs somebody else to allow %q", actor, demand.Rule, r.ID)
		case len(demand.Approvers) > 0 && !slices.ContainsFunc(demand.Approvers, actor.matches):
			return failf(ErrNotApprover, "%s is no approver of rule %q; %q waits for %s", actor, demand.Rule, r.ID, r.WaitsFor())
		}
	}
	return nil
}

// matches hides slashes from path.Match, and all of its syntax but * and ?.
func (a Actor) matches(pattern string) bool {
	pattern = strings.NewReplacer("/", "\x00", `\`, `\\`, "[", `\[`).Replace(pattern)
	matched, _ := path.Match(pattern, strings.ReplaceAll(a.String(), "/", "\x00")) // No such pattern is malformed.
	return matched
}

// checkDemands returns why a request's demands refuse an answer. They bind an import too,
// whose own requests have none.
func (d *decision) checkDemands(c Answer, r Request, effect Effect, option Option) error {
	if !r.restricted() {
		return nil
	}
	if err := d.checkApprover(r, d.env.Actor, effect); err != nil {
		return err
	}
	switch {
	case c.Remember:
		return failf(ErrRefused, "%q has approvers, so its answer cannot be remembered", r.ID)
	case effect == Deny:
	case option.Kind != AllowOnce:
		return failf(ErrNotOffered, "%q has approvers, so it can only be allowed once, and option %q is of kind %s", r.ID, option.ID, option.Kind)
	case len(r.Approvals) > 0 && r.Approvals[0].Option != option.ID:
		return failf(ErrNotOffered, "%s has approved option %q of %q; choose the same, or deny", r.Approvals[0].Actor, r.Approvals[0].Option, r.ID)
	}
	return nil
}

// approve counts an allow, and reports whether it is the last that the request needs.
func (d *decision) approve(r Request, end ending) (last bool) {
	again := slices.ContainsFunc(r.Approvals, func(a Approval) bool { return a.Actor == end.actor })
	if !again && len(r.Approvals)+1 >= r.Needs() {
		return true
	}
	if !again {
		d.emit(PermissionApproved{r.ID, Approval{Actor: end.actor, Time: d.env.Time, Option: end.option.ID, Reason: end.reason}})
	}
	return false
}

// Approved returns the request with one more approval.
func (r Request) Approved(approval Approval) Request {
	r.Approvals = with(r.Approvals, approval)
	return r
}

func (p PermissionApproved) apply(s *State, _ Event) {
	if i := slices.IndexFunc(s.Pending, func(r Request) bool { return r.ID == p.Permission }); i >= 0 {
		s.Pending = slices.Clone(s.Pending)
		s.Pending[i] = s.Pending[i].Approved(p.Approval)
	}
}

func (s *State) addOwner(owner Actor) {
	if owner != (Actor{}) && !slices.Contains(s.Owners, owner) {
		s.Owners = with(s.Owners, owner)
	}
}

// MinWriter keeps out an earlier release, for which anybody's answer would do.
func (p PermissionRequested) MinWriter() int {
	if p.restricted() {
		return policyFormat
	}
	return 1
}
