package fsm

import (
	"cmp"
	"slices"
)

// HookStep is what one run of an agent's hook is about.
type HookStep string

// The steps of a [Hook].
const (
	HookStart   HookStep = "start"   // the agent has started or resumed the session
	HookReport  HookStep = "report"  // it only says what its settings are
	HookPrompt  HookStep = "prompt"  // it is about to take a prompt
	HookGate    HookStep = "gate"    // it is about to make a call, asked or not
	HookRequest HookStep = "request" // it asks for permission
	HookResult  HookStep = "result"  // it has made a call
	HookStop    HookStep = "stop"    // its turn is over
	HookEnd     HookStep = "end"     // it leaves the session
	HookCollect HookStep = "collect" // a hook that was told to wait fetches the answer
	HookLeave   HookStep = "leave"   // that hook is gone, with no answer given to the agent
)

// Hook is one event of an agent that has no link, and runs a short-lived hook for each.
// Nothing can be sent to such an agent, so a mode is enforced by asking about its calls. The
// decision's Reply says what the hook does. A step can be sent again, and any but the last
// two creates the session. While the session has a link, only its gate counts.
type Hook struct {
	Step HookStep

	Agent string
	Cwd   string
	// For is whom the agent works for, who becomes one of the session's Owners. A confined
	// sender names them only in its first step.
	For Actor `json:",omitzero"`
	// Labels and Policy change what is stored. A confined sender chooses them only for a
	// session that it creates, and can later only make the policy stricter.
	Labels map[string]string
	Policy SetPolicy
	// Report is not recorded for a sub-agent, whose calls are still judged by its mode.
	Report Report

	// Call is the call of a gate, a request or a result. Its Key names this run of the hook,
	// also when it leaves, and its Origin is set in any step of a sub-agent.
	Call Ask
	// Question marks a call that only asks the agent's user something.
	Question bool
	// Raced says that the agent shows its own prompt meanwhile, and that the first answer wins.
	Raced bool
	// Failed is that of a result.
	Failed bool

	// Permission is the request whose answer is collected.
	Permission string
	// Reason says why a turn is over, or why the hook has left.
	Reason string
}

// HookAction is what a hook does next.
type HookAction string

// The actions of a [HookReply].
const (
	HookPass  HookAction = "pass"  // leave it to the agent
	HookAllow HookAction = "allow" // let the call run without a further prompt
	HookDeny  HookAction = "deny"  // block the call or the prompt
	HookWait  HookAction = "wait"  // wait until the request is settled, and then collect
)

// HookReply is the result of a [Hook].
type HookReply struct {
	Action HookAction `json:"action"`
	// Permission is the request that the reply is about, if there is one.
	Permission string `json:"permission,omitempty"`
	// WaitSeconds is how long a request that is waited for has until its deadline.
	WaitSeconds int `json:"waitSeconds,omitempty"`
	// Reason is for the model, and Stop says that its turn should end.
	Reason string `json:"reason,omitempty"`
	Stop   bool   `json:"stop,omitempty"`
}

// Hooks is what a session knows of an agent that reports through hooks.
type Hooks struct {
	// Attached holds from the first hook until a link begins.
	Attached bool `json:"attached"`
	// Holder is the actor of the first hook, if that was confined.
	Holder Actor `json:"holder,omitzero"`
	// Limit is the mode that was last set. While the agent is in a wider one, its calls are asked.
	Limit Mode `json:"limit,omitzero"`
}

// HooksAttached says that the agent reports through hooks, or works for somebody new.
type HooksAttached struct {
	Holder Actor `json:"holder,omitzero"`
	For    Actor `json:"for,omitzero"`
}

// CommandName returns "hook".
func (Hook) CommandName() string { return "hook" }

func (c Hook) decide(d *decision) error {
	if err := c.check(d.env); err != nil {
		return err
	}
	if c.Call.Dir == cmp.Or(d.Cwd, c.Cwd) {
		c.Call.Dir = ""
	}
	d.reply = HookReply{Action: HookPass}
	switch {
	case c.Step == HookCollect:
		return d.collect(c.Permission)
	case c.Step == HookLeave:
		d.leave(c.Call.Key, d.conceal(cmp.Or(c.Reason, "its hook has ended")))
		return d.CheckExists()
	case d.Link.Live && c.Step == HookGate:
		return d.gateBesideLink(c)
	case d.Link.Live || d.passesOver(c.Step):
		return nil
	}
	if err := d.openHooked(c); err != nil {
		return err
	}
	switch c.Step {
	case HookPrompt:
		d.hookedPrompt()
	case HookGate:
		return d.gate(c)
	case HookRequest:
		return d.hookedRequest(c)
	case HookResult:
		return d.hookedResult(c)
	case HookStop:
		d.endHookedTurn(d.conceal(cmp.Or(c.Reason, "end_turn")))
	case HookEnd:
		d.endCalls("the session was closed", anyCall)
		return Close{}.decide(d)
	}
	return nil
}

func (c Hook) check(env Env) error {
	switch c.Step {
	case HookStart, HookReport, HookPrompt, HookResult, HookStop, HookEnd, HookCollect:
	case HookGate, HookRequest, HookLeave:
		if c.Call.Key == "" {
			return failf(ErrInvalid, "the step %s of a hook needs a key", c.Step)
		}
	default:
		return failf(ErrInvalid, "%.80q is not a step of a hook", string(c.Step))
	}
	if env.Epoch != 0 || env.Key != "" {
		return failf(ErrInvalid, "a hook has no epoch, and needs no idempotency key")
	}
	if (c.For.Kind == "") != (c.For.ID == "") {
		return failf(ErrInvalid, "whom the agent works for needs a kind and an id")
	}
	return cmp.Or(checkOrigin(c.Agent, c.Cwd), checkNames("actor", c.For.String()))
}

// passesOver holds for the steps that do not show an agent at work, in a session that has
// ended or that a link had last. An agent behind a proxy also sends them before its link
// begins and after it has ended.
func (s State) passesOver(step HookStep) bool {
	switch {
	case step == HookPrompt || step == HookGate || step == HookRequest:
		return false
	case s.Link.Epoch > 0 && !s.Hooks.Attached:
		return true
	}
	return s.Phase == Closed && step != HookStart
}

// openHooked records what any step says of the session.
func (d *decision) openHooked(c Hook) error {
	before := d.State
	fresh := c.Step == HookStart || !before.Hooks.Attached || before.Phase == Closed
	switch {
	case before.Version == 0:
		d.initialize(SessionInitialized{Agent: c.Agent, Cwd: c.Cwd})
	case fresh:
		d.endCalls("the session was opened again", anyCall)
		if err := (Open{Agent: c.Agent, Cwd: c.Cwd, How: OpenedAgain}).decide(d); err != nil {
			return err
		}
	}
	d.attachHooks(c.For)
	if err := d.configureHooked(c, before.Version == 0); err != nil {
		return err
	}
	d.impose() // A freeze may name the labels.
	if fresh {
		d.holdToEarlierMode(before)
	}
	if c.Call.Origin != "" {
		return nil
	}
	return d.recordHooked(c.Report)
}

func (d *decision) attachHooks(owner Actor) {
	attached := HooksAttached{Holder: d.Hooks.Holder, For: owner}
	if !d.Hooks.Attached && d.env.Confined {
		attached.Holder = d.env.Actor
	}
	if !d.Hooks.Attached || !d.env.Confined && owner != (Actor{}) && !slices.Contains(d.Owners, owner) {
		d.emit(attached)
	}
}

func (d *decision) configureHooked(c Hook, created bool) error {
	if created || !d.env.Confined {
		return cmp.Or(Label{Labels: d.withoutEscapes(c.Labels)}.decide(d), c.Policy.decide(d))
	}
	policy := d.Policy
	if c.Policy.Ceiling != nil {
		policy.Ceiling = narrowest(policy.Ceiling, *c.Policy.Ceiling)
	}
	if c.Policy.Expire != nil {
		policy.Expire = shorter(policy.Expire, *c.Policy.Expire)
	}
	return d.setPolicy(policy)
}

// hookedPrompt first ends any turn, since an agent need not say that it was interrupted.
func (d *decision) hookedPrompt() {
	d.endHookedTurn("interrupted")
	if d.Imposed.Frozen != "" {
		d.reply = d.frozenReply()
		return
	}
	d.emit(TurnStarted{})
}

func (s State) frozenReply() HookReply {
	return HookReply{Action: HookDeny, Reason: s.Imposed.Frozen, Stop: true}
}

// endHookedTurn leaves the calls of sub-agents, which may work on in the background.
func (d *decision) endHookedTurn(reason string) {
	d.endCalls("the turn ended", func(call hookedCall) bool { return !call.Subagent })
	if d.InTurn {
		d.emit(TurnEnded{Reason: reason})
	}
}

// changesNothing reports whether a step may come from anybody's hook, in a session that a
// link has or had last. See gateBesideLink.
func (s State) changesNothing(step HookStep) bool {
	return step != "" && step != HookCollect && step != HookLeave && (s.Link.Live || s.passesOver(step))
}

func (p HooksAttached) apply(s *State, _ Event) {
	if mode := s.Setting(SettingMode); !s.Hooks.Attached && mode.wanted() && s.guard(SettingMode).Requested {
		s.Hooks.Limit = mode.Wish.mode()
	}
	s.Hooks.Attached, s.Hooks.Holder = true, p.Holder
	s.addOwner(p.For)
}

// MinWriter keeps out an earlier release, whose set would claim that the agent has changed.
func (HooksAttached) MinWriter() int { return policyFormat }
