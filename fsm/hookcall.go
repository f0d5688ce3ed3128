package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Hooked marks a request that a hook has raised. Unless it is cancelled or abandoned, a
// [PermissionReleased] or an [AnswerUnused] says what became of its answer.
type Hooked struct {
	// Step is [HookGate] or [HookRequest].
	Step HookStep `json:"step"`
	// Digest finds the call in its other steps, since an agent's request has no id for it.
	Digest string `json:"digest"`
	// Raced is that of the [Hook].
	Raced bool `json:"raced,omitempty"`
}

// AllowReused says that the agent asked about a call that was allowed at the gate, and
// was given that allow.
type AllowReused struct {
	Permission string `json:"permission"`
}

// CallEnded says that the call which a hook was allowed is over.
type CallEnded struct {
	Permission string `json:"permission"`
}

// AnswerUnused says that the agent did not act on the answer to a hook's request.
type AnswerUnused struct {
	Permission string `json:"permission"`
	Reason     string `json:"reason"`
}

// hookedCall is what the rules keep of a hook's request until its call is over.
type hookedCall struct {
	Hooked
	Permission string  `json:"permission"`
	Key        string  `json:"key"`
	ToolCall   string  `json:"toolCall,omitempty"`
	Subagent   bool    `json:"subagent,omitempty"`
	Outcome    Outcome `json:"outcome"`
	// Restricted says that the request had approvers.
	Restricted bool `json:"restricted,omitempty"`
	// Told says that the hook has had the allow, and Reused that the agent's own request has.
	Told   bool `json:"told,omitempty"`
	Reused bool `json:"reused,omitempty"`
}

// digest takes only what is the same in all steps of a call.
func (c Hook) digest() string {
	return Ask{Tool: c.Call.Tool, Input: c.Call.Input, Volatile: c.Call.Volatile}.fingerprint()
}

// racedRefusal holds for a refusal that its hook cannot know to be in time. Only what the
// agent does next tells.
func (call hookedCall) racedRefusal() bool {
	return call.Raced && call.Outcome != Pending && call.Outcome != Allowed
}

// AwaitsDelivery reports whether a link or a hook has yet to record that it told its agent
// how a request ended, and would do so by itself.
func (s State) AwaitsDelivery(permission string) bool {
	if call, ok := s.hookedCall(permission); ok {
		return !call.Told && !call.racedRefusal()
	}
	return slices.ContainsFunc(s.Undelivered, func(r Resolution) bool { return r.Permission == permission })
}

func anyCall(hookedCall) bool { return true }

func (s State) hookedCall(permission string) (hookedCall, bool) {
	return find(s.memory.Calls, func(call hookedCall) bool { return call.Permission == permission })
}

// gate decides on a call that the agent may be about to make unasked.
func (d *decision) gate(c Hook) error {
	if c.Question {
		return d.refuseIfFrozen()
	}
	digest := c.digest()
	open, repeated := find(d.memory.Calls, func(call hookedCall) bool {
		twin := call.Outcome == Pending && call.ToolCall != "" && call.ToolCall == c.Call.ToolCall && call.Digest == digest
		return twin || call.Key == c.Call.Key
	})
	if repeated {
		return d.collect(open.Permission)
	}
	d.endRefused(digest)
	d.goOnAfterCancel()
	var wide string
	if reads := c.Call.Kind == KindRead || c.Call.Kind == KindSearch; !reads && !d.Link.Live {
		wide = d.whyTooWide(c.Report)
	}
	if err := (CheckCall{Call: c.Call}).decide(d); wide == "" && !errors.Is(err, ErrMustAsk) {
		return err
	}
	return d.raiseHooked(c, wide)
}

// endRefused follows a call that is tried again, which shows that its refusal has won the race.
func (d *decision) endRefused(digest string) {
	d.endCalls("", func(call hookedCall) bool {
		return call.Digest == digest && call.racedRefusal()
	})
}

func (d *decision) refuseIfFrozen() error {
	if d.Imposed.Frozen != "" {
		d.reply = d.frozenReply()
	}
	return nil
}

// gateBesideLink leaves a call to a proxy that has asked about it, but not to a remote link,
// which the agent itself may hold. In another's session it can block, and not raise a request.
func (d *decision) gateBesideLink(c Hook) error {
	if d.env.Confined && d.Link.Holder != d.env.Actor {
		if err := (CheckCall{Call: c.Call}).decide(d); err != nil && !c.Question {
			d.reply = HookReply{Action: HookDeny, Reason: err.Error()}
		}
		return d.refuseIfFrozen()
	}
	id, epoch := c.Call.ToolCall, d.Link.Epoch
	asks := slices.ContainsFunc(d.Pending, func(r Request) bool { return r.ToolCall == id && r.Epoch == epoch })
	resolution, asked := find(d.memory.Resolutions, func(r *Resolution) bool {
		return r.ToolCall == id && r.Epoch == epoch && r.Via != ViaHook && requestNumber(r.Permission) > d.memory.BeforeTurn
	})
	switch {
	case id == "" || d.Link.Remote || !asks && !asked:
		return d.gate(c)
	case asked && !resolution.Allowed():
		d.reply = d.denial(*resolution)
	case d.ruling(c.Call).Verdict == VerdictDeny:
		return d.gate(c) // The link may have been told less of the call.
	}
	return d.refuseIfFrozen()
}

// hookedRequest decides on a call that the agent asks about. Its user alone answers a question.
func (d *decision) hookedRequest(c Hook) error {
	if c.Question {
		return d.refuseIfFrozen()
	}
	if open, repeated := find(d.memory.Calls, func(call hookedCall) bool { return call.Key == c.Call.Key }); repeated {
		return d.collect(open.Permission)
	}
	digest := c.digest()
	d.endRefused(digest)
	ruling := d.ruling(c.Call)
	gated, covered := find(d.memory.Calls, func(call hookedCall) bool { return call.Digest == digest && call.Told && call.covers(ruling) })
	if !covered || d.forbids(c.Call, ruling) {
		d.goOnAfterCancel()
		return d.raiseHooked(c, "")
	}
	d.emit(AllowReused{Permission: gated.Permission})
	d.reply = HookReply{Action: HookAllow, Permission: gated.Permission}
	return nil
}

// covers reports whether the call's allow answers the agent's own request too. Anybody's
// allow does not stand in for that of approvers.
func (call hookedCall) covers(ruling Ruling) bool {
	enough := call.Restricted || !slices.ContainsFunc(ruling.Demands, Demand.restricts)
	return call.Step == HookGate && call.Outcome == Allowed && !call.Reused && enough
}

// forbids reports whether a call would now be denied, whoever has allowed it.
func (d *decision) forbids(call Ask, ruling Ruling) bool {
	_, remembered := d.grantFor(Request{Fingerprint: call.fingerprint()}, Deny)
	return remembered || ruling.Verdict == VerdictDeny || d.Imposed.Frozen != ""
}

// goOnAfterCancel takes an agent that goes on to be in a new turn, since no hook can stop one.
func (d *decision) goOnAfterCancel() {
	if !d.Turn.Cancelled || d.Link.Live {
		return
	}
	d.emit(TurnEnded{Reason: "cancelled"})
	if d.Imposed.Frozen == "" {
		d.emit(TurnStarted{})
	}
}

func (d *decision) raiseHooked(c Hook, why string) error {
	call := c.Call
	call.Options, call.HeldBack = nil, true
	call.Timeout = min(cmp.Or(d.Policy.Expire, DefaultTimeout), MaxHookWait)
	d.hooked = Hooked{Step: c.Step, Digest: c.digest(), Raced: c.Raced && c.Step == HookRequest}
	d.remark = why
	if err := call.decide(d); err != nil {
		return err
	}
	if raised, ok := d.hookedCall(d.permission); ok && raised.Outcome != Pending && raised.Outcome != Allowed {
		d.release(d.permission) // Nobody has had the time to answer at the agent's own prompt.
	}
	return d.collect(d.permission)
}

// collect makes the reply to a request. An allow is released first, and only while it stands.
func (d *decision) collect(permission string) error {
	if err := d.CheckExists(); err != nil {
		return err
	}
	request, err := d.pendingRequest(permission, "")
	settled, ok := errors.AsType[*SettledError](err)
	if !ok {
		d.reply = HookReply{Action: HookWait, Permission: permission, WaitSeconds: int(request.Deadline.Sub(d.now)/time.Second) + 1}
		return err
	}
	resolution := settled.Resolution
	call, open := d.hookedCall(permission)
	switch {
	case resolution.Via == ViaHook && resolution.Outcome == Cancelled:
		d.reply = HookReply{Action: HookPass, Permission: permission}
	case !resolution.Allowed():
		if open && !call.Raced {
			d.release(permission)
		}
		d.reply = d.denial(resolution)
	case !open:
		d.reply = HookReply{Action: HookDeny, Permission: permission, Reason: "the allow came too late for this call"}
	case d.Imposed.Frozen != "":
		d.endCall(call, d.Imposed.Frozen)
		d.reply = d.frozenReply()
	default:
		if !call.Told {
			d.release(permission)
		}
		d.reply = HookReply{Action: HookAllow, Permission: permission}
		if call.Step == HookGate && resolution.Via != ViaAnswer {
			d.reply.Action = HookPass // Only a person overrules what the agent itself would refuse.
		}
	}
	return nil
}

func (d *decision) release(permission string) {
	resolution, _ := d.Resolution(permission)
	d.emit(PermissionReleased{Permission: permission, Option: resolution.Option})
}

// denial says in words for the model how a request ended.
func (s State) denial(r Resolution) HookReply {
	reply := HookReply{Action: HookDeny, Permission: r.Permission}
	switch {
	case s.Imposed.Frozen != "":
		reply.Reason, reply.Stop = s.Imposed.Frozen, true
	case r.Outcome == Expired:
		reply.Reason = "nobody answered the request in time"
	case r.Outcome == Denied && r.Via == ViaGrant:
		reply.Reason = "the same call was denied before"
	case r.Outcome == Denied:
		reply.Reason = cmp.Or(r.Reason, fmt.Sprintf("denied by %s", r.Actor))
	default:
		reply.Reason = strings.TrimSuffix(fmt.Sprintf("the request was %s: %s", cmp.Or(r.Outcome, "settled"), r.Reason), ": ")
	}
	return reply
}

// leave ends the request of a hook that has given the agent nothing.
func (d *decision) leave(key, reason string) {
	call, ok := find(d.memory.Calls, func(call hookedCall) bool { return call.Key == key })
	switch {
	case !ok || call.Told:
	case call.Outcome == Pending:
		d.endCall(call, reason)
	default:
		d.markUnused(call, reason)
	}
}

// hookedResult follows a call that has run. If its request is still open or was refused,
// the agent's own prompt has won.
func (d *decision) hookedResult(c Hook) error {
	digest := c.digest()
	call, asked := find(d.memory.Calls, func(call hookedCall) bool { return call.ToolCall != "" && call.ToolCall == c.Call.ToolCall })
	if !asked {
		call, asked = find(d.memory.Calls, func(call hookedCall) bool { return call.ToolCall == "" && call.Digest == digest })
	}
	switch {
	case c.Question:
	case !asked:
		return RecordCall{Call: c.Call, Failed: c.Failed}.decide(d)
	case call.Outcome == Pending && call.Step == HookRequest:
		d.giveWay(call, "it was answered at the agent's own prompt")
	case call.Outcome == Pending || call.Told:
		d.endCall(call, "the agent made the call without waiting for the answer")
	default:
		d.markUnused(call, "the agent had made the call without it")
	}
	return nil
}

// giveWay cancels a pending request that is put to somebody in another way. Its hook then
// has no objection, so no sender may choose this end.
func (d *decision) giveWay(call hookedCall, reason string) {
	request, _ := d.Request(call.Permission)
	d.settle(request, ending{on: onCancel, via: ViaHook, actor: d.env.Actor, reason: reason})
}

func (d *decision) endCalls(reason string, ends func(hookedCall) bool) {
	for _, call := range d.memory.Calls {
		if ends(call) {
			d.endCall(call, reason)
		}
	}
}

// endCall records the last event about a call that is not known to have run against its answer.
func (d *decision) endCall(call hookedCall, reason string) {
	switch request, settled := d.Request(call.Permission); {
	case settled == nil:
		d.settle(request, ending{on: onCancel, via: ViaCancel, actor: d.env.Actor, reason: reason})
	case call.Told:
		d.emit(CallEnded{Permission: call.Permission})
	case call.racedRefusal():
		d.release(call.Permission)
	default:
		d.markUnused(call, reason)
	}
}

func (d *decision) markUnused(call hookedCall, reason string) {
	answer := string(call.Outcome)
	if resolution, ok := d.Resolution(call.Permission); ok {
		answer += " by " + resolution.Actor.String()
	}
	d.emit(AnswerUnused{Permission: call.Permission, Reason: clip(answer+", but "+reason, MaxNameBytes)})
}

// shareWithHook keeps a link from asking again what a hook has asked about the same call.
// The link's request takes the place of one that is pending, and shares an allow, which
// it reports.
func (d *decision) shareWithHook(ask Ask, request Request, ruling Ruling) bool {
	call, asked := find(d.memory.Calls, func(call hookedCall) bool { return call.ToolCall != "" && call.ToolCall == request.ToolCall })
	if !asked || request.Epoch == 0 || d.Link.Remote || d.forbids(ask, ruling) {
		return false
	}
	earlier, settled := d.Request(call.Permission)
	if settled == nil && sameDemands(earlier.Demands, request.Demands) {
		d.giveWay(call, "the agent's proxy asks about the call instead")
	}
	option, notJustOnce := request.allowOnce()
	if !call.covers(ruling) || notJustOnce != nil || request.Kind == KindSwitchMode || d.checkAllow(option) != nil {
		return false
	}
	d.emit(AllowReused{Permission: call.Permission})
	d.settle(request, ending{on: onAllow, option: option, via: ViaHook, actor: byPolicy(string(ViaHook)), reason: "the call was allowed as " + call.Permission})
	return true
}

func sameDemands(a, b []Demand) bool {
	return slices.EqualFunc(a, b, func(x, y Demand) bool { return x.Rule == y.Rule })
}

// followHooks applies what other events mean for hooks.
func (s *State) followHooks(e Event) {
	switch p := e.Data.(type) {
	case ChangeRequested:
		if s.Hooks.Attached && p.Setting == SettingMode && e.Actor.Kind != ActorPolicy {
			s.Hooks.Limit = p.mode()
		}
	case PermissionRequested:
		if p.Hook.Step != "" {
			call := hookedCall{
				Hooked: p.Hook, Permission: p.ID, Key: p.Key, ToolCall: p.ToolCall,
				Subagent: p.Origin != "", Outcome: Pending, Restricted: p.restricted(),
			}
			s.memory.Calls = keepLast(s.memory.Calls, call, MaxPending)
		}
	case PermissionResolved:
		s.changeCall(p.Permission, func(call *hookedCall) { call.Outcome = p.Outcome })
		s.dropCalls(func(call hookedCall) bool { return call.Outcome == Cancelled || call.Outcome == Abandoned })
	case PermissionReleased:
		s.changeCall(p.Permission, func(call *hookedCall) { call.Told = true })
		s.dropCalls(func(call hookedCall) bool { return call.Told && call.Outcome != Allowed })
	case TurnEnded:
		s.dropCalls(func(call hookedCall) bool { return call.Told && !call.Subagent })
	case AgentAttached:
		if !p.Continued {
			s.Hooks, s.memory.Calls = Hooks{}, nil
		}
	case AgentDetached, SessionClosed:
		s.memory.Calls = nil
	}
}

func (s *State) changeCall(permission string, edit func(*hookedCall)) {
	if i := slices.IndexFunc(s.memory.Calls, func(call hookedCall) bool { return call.Permission == permission }); i >= 0 {
		s.memory.Calls = slices.Clone(s.memory.Calls)
		edit(&s.memory.Calls[i])
	}
}

func (s *State) dropCalls(drop func(hookedCall) bool) { s.memory.Calls = without(s.memory.Calls, drop) }

func (p AllowReused) apply(s *State, _ Event) {
	s.changeCall(p.Permission, func(call *hookedCall) { call.Reused = true })
}

func (p CallEnded) apply(s *State, _ Event) {
	s.dropCalls(func(call hookedCall) bool { return call.Permission == p.Permission })
}

func (p AnswerUnused) apply(s *State, e Event) { CallEnded{p.Permission}.apply(s, e) }
