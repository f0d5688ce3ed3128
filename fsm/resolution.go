package fsm

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Via is the mechanism that settled a request.
type Via string

// The mechanisms that settle requests.
const (
	ViaAnswer   Via = "answer"
	ViaLevel    Via = "level"
	ViaGrant    Via = "grant"
	ViaRule     Via = "rule"
	ViaCeiling  Via = "ceiling"
	ViaFreeze   Via = "freeze"
	ViaDeadline Via = "deadline"
	ViaCancel   Via = "cancel"
	ViaDetach   Via = "detach"
	ViaHook     Via = "hook" // a hook's call was asked about twice, and the other request counts
)

// Resolution is how a request ended.
type Resolution struct {
	Permission string  `json:"permission"`
	Outcome    Outcome `json:"outcome"`
	// Option is what the agent is told. If it is empty, the agent is told that
	// the request was cancelled.
	Option string    `json:"option,omitempty"`
	Via    Via       `json:"via"`
	Grant  string    `json:"grant,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Actor  Actor     `json:"actor"`
	Time   time.Time `json:"time"`
	// PolicyVersion is that of the policy whose rule decided.
	PolicyVersion uint64 `json:"policyVersion,omitempty"`
	InForce

	// These repeat the request's, so that a reply can be made without it.
	Key      string   `json:"key,omitempty"`
	Kind     ToolKind `json:"kind,omitempty"`
	ToolCall string   `json:"toolCall,omitempty"`
	Trace    string   `json:"trace,omitempty"`
	Epoch    uint64   `json:"epoch,omitempty"`
}

// Allowed reports whether the tool may run.
func (r Resolution) Allowed() bool { return r.Outcome == Allowed }

// Cancel withdraws one request, named by its id or else its key. It does
// nothing to one that is settled.
type Cancel struct {
	Permission string
	Key        string
	Reason     string
}

// Release records what the owner of a link tells its agent. The owner sends it
// before it delivers an allow, so that a replaced owner delivers none, and after
// it delivers anything else.
type Release struct {
	Permission string
	// Option is the resolution's option, another reject option, or empty for
	// "cancelled".
	Option string
}

// PermissionResolved settles a request.
type PermissionResolved struct {
	Resolution
}

// PermissionReleased says what the agent was told.
type PermissionReleased struct {
	Permission string `json:"permission"`
	Option     string `json:"option,omitempty"`
	Epoch      uint64 `json:"epoch"`
}

// ToolCallFailed follows a denial or an expiry.
type ToolCallFailed struct {
	Permission string `json:"permission"`
	ToolCall   string `json:"toolCall,omitempty"`
	Error      string `json:"error"`
}

// Resolution returns how a request ended, if it is among the last [MaxRemembered].
func (s State) Resolution(permission string) (Resolution, bool) {
	for _, resolution := range slices.Backward(s.memory.Resolutions) {
		if resolution.Permission == permission {
			return *resolution, true
		}
	}
	return Resolution{}, false
}

// Request returns a pending request. Otherwise the error is a [*SettledError]
// or matches [ErrNoPermission].
func (s State) Request(permission string) (Request, error) {
	if request, ok := find(s.Pending, func(r Request) bool { return r.ID == permission }); ok {
		return request, nil
	}
	if resolution, ok := s.Resolution(permission); ok {
		return Request{}, &SettledError{resolution}
	}
	if n := requestNumber(permission); n > 0 && n <= s.memory.Requests && permission == "p"+strconv.Itoa(n) {
		return Request{}, &SettledError{Resolution{Permission: permission}}
	}
	return Request{}, failf(ErrNoPermission, "there is no request %.80q", permission)
}

func requestNumber(permission string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(permission, "p"))
	return n
}

// pendingRequest expires the request if it is overdue, so that a late answer never wins.
func (d *decision) pendingRequest(permission, key string) (Request, error) {
	if permission == "" && key == "" {
		return Request{}, failf(ErrInvalid, "the command names no request")
	}
	d.permission = cmp.Or(permission, d.openUnder(key, d.env.Epoch))
	if d.permission == "" {
		return Request{}, failf(ErrNoPermission, "no open request has the key %.80q", key)
	}
	if request, err := d.Request(d.permission); err == nil && request.Overdue(d.now) {
		d.expire(request)
	}
	return d.Request(d.permission)
}

// ending is what settles a request.
type ending struct {
	on            trigger
	option        Option
	via           Via
	actor         Actor
	grant         string
	reason        string
	policyVersion uint64
}

func (d *decision) settle(request Request, end ending) {
	outcome := permissionMachine.next(Pending, end.on)
	resolution := Resolution{
		Permission: request.ID, Outcome: outcome, Option: end.option.ID, Via: end.via, Grant: end.grant,
		Reason: end.reason, Actor: end.actor, Time: d.env.Time, PolicyVersion: end.policyVersion, InForce: d.inForce(),
		Key: request.Key, Kind: request.Kind, ToolCall: request.ToolCall, Trace: request.Trace, Epoch: request.Epoch,
	}
	d.settled++
	if d.settled > maxUnabridged {
		resolution = resolution.abridged()
	}
	d.emitAs(end.actor, PermissionResolved{resolution})
	switch {
	case outcome == Denied || outcome == Expired:
		d.emitAs(end.actor, ToolCallFailed{Permission: request.ID, ToolCall: request.ToolCall, Error: "permission " + string(outcome)})
	case outcome == Allowed && end.option.Mode != "" && d.Link.Epoch == 0 && !d.observing:
		// With a link, only the agent's own report changes the mode.
		d.confirmMode(d.modeOf(end.option.Mode, LevelUnknown))
	}
}

// maxUnabridged is how many resolutions of one commit repeat long names in full. One
// commit must be able to end [MaxPending] requests, and other events hold those names.
const maxUnabridged = 4

func (r Resolution) abridged() Resolution {
	r.Actor = Actor{Kind: abridge(r.Actor.Kind), ID: abridge(r.Actor.ID)}
	r.Mode, r.Model = abridge(r.Mode), abridge(r.Model)
	return r
}

func (d *decision) settleAll(on trigger, via Via, actor Actor, reason string) {
	for _, request := range d.Pending {
		d.settle(request, ending{on: on, via: via, actor: actor, reason: reason})
	}
}

func (c Cancel) decide(d *decision) error {
	request, err := d.pendingRequest(c.Permission, c.Key)
	if err == nil {
		d.settle(request, ending{on: onCancel, via: ViaCancel, actor: d.env.Actor, reason: d.conceal(c.Reason)})
	} else if errors.Is(err, ErrSettled) || c.Permission == "" && c.Key != "" {
		return nil
	}
	return err
}

func (c Release) decide(d *decision) error {
	if err := cmp.Or(d.ownsLink(), checkNames("option", c.Option)); err != nil {
		return err
	}
	resolution, ok := find(d.Undelivered, func(r Resolution) bool { return r.Permission == c.Permission })
	if !ok {
		return d.checkReleased(c.Permission)
	}
	if resolution.Allowed() && c.Option == resolution.Option {
		if d.Phase == Closed {
			return d.wrongPhase()
		}
		if err := cmp.Or(d.checkFrozen(), d.checkCeiling()); err != nil {
			return err
		}
		// The ceiling or policy came after the answer, or a host of an earlier release took it.
		if d.keepsAllows() && d.unreleased(c.Permission).Saved {
			return failf(ErrAboveCeiling, "the agent would save option %q beyond the reach of its ceiling and policy", c.Option)
		}
	}
	d.emit(PermissionReleased{Permission: c.Permission, Option: c.Option, Epoch: d.env.Epoch})
	return nil
}

// checkReleased accepts a repeated release, and no other.
func (d *decision) checkReleased(permission string) error {
	if resolution, ok := d.Resolution(permission); ok && resolution.Epoch == d.env.Epoch {
		return nil
	}
	return failf(ErrNoPermission, "no settled request %.80q awaits its release in this epoch", permission)
}

// unreleased is what the rules keep of a settled request until its agent has been told.
type unreleased struct {
	Permission  string `json:"permission"`
	Fingerprint string `json:"fingerprint"`
	// Saved is that of the option which was chosen.
	Saved bool `json:"saved,omitempty"`
}

func (s State) unreleased(permission string) unreleased {
	found, _ := find(s.memory.Unreleased, func(u unreleased) bool { return u.Permission == permission })
	return found
}

func (p PermissionResolved) apply(s *State, _ Event) {
	request, _ := find(s.Pending, func(r Request) bool { return r.ID == p.Permission })
	s.Pending = without(s.Pending, func(r Request) bool { return r.ID == p.Permission })
	s.memory.Resolutions = keepLast(s.memory.Resolutions, &p.Resolution, MaxRemembered)
	if s.Link.Live && p.Epoch == s.Link.Epoch {
		s.Undelivered = with(s.Undelivered, p.Resolution)
		option, _ := request.option(p.Option)
		s.memory.Unreleased = with(s.memory.Unreleased, unreleased{p.Permission, request.Fingerprint, option.Saved && option.Mode == ""})
	}
	if p.Allowed() && p.Kind == KindSwitchMode {
		s.memory.TrustNext = true
	}
}

func (p PermissionReleased) apply(s *State, _ Event) {
	s.Undelivered = without(s.Undelivered, func(r Resolution) bool { return r.Permission == p.Permission })
	s.memory.Unreleased = without(s.memory.Unreleased, func(u unreleased) bool { return u.Permission == p.Permission })
}

func (ToolCallFailed) apply(*State, Event) {}
