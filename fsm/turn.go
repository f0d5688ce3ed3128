package fsm

import "cmp"

// Turn is the turn under way, or the zero Turn.
type Turn struct {
	// Started is the version of its turn_started event.
	Started uint64 `json:"started"`
	// Cancelled is set between a cancel and the turn's end.
	Cancelled bool `json:"cancelled,omitempty"`
}

// StartTurn begins a turn, unless [State.CheckPrompt] refuses the prompt. It joins a
// turn that is under way, and replaces one that was cancelled.
type StartTurn struct {
	// Observed says that the agent is already at work, which cannot be refused.
	Observed bool
}

// CheckPrompt records nothing, and fails as [State.CheckPrompt] does.
type CheckPrompt struct{}

// CancelTurn cancels what is pending, and all that is asked until the turn
// ends. The owner of a link passes the cancel on to its agent.
type CancelTurn struct {
	Reason string
}

// EndTurn ends the turn, if there is one, and cancels what is pending.
type EndTurn struct {
	Reason string
	// Refused says that the agent did not take the prompt, so that the requests from
	// before it stay open.
	Refused bool
}

// TurnStarted begins a turn.
type TurnStarted struct{}

// TurnCancelled asks the agent to stop.
type TurnCancelled struct {
	Reason string `json:"reason,omitempty"`
}

// TurnEnded ends a turn.
type TurnEnded struct {
	Reason string `json:"reason,omitempty"`
}

// CheckPrompt returns nil if the agent may take a prompt. [ErrHeld] means not yet,
// [ErrBlocked] not until somebody sets a mode or the option that it names, and
// [ErrFrozen] not until the freeze ends.
func (s State) CheckPrompt() error {
	if err := s.CheckExists(); err != nil {
		return err
	}
	if s.Phase == Detached || s.Phase == Closed {
		return s.wrongPhase()
	}
	if err := s.checkFrozen(); err != nil {
		return err
	}
	// A remote agent gets its sets and its prompts by different ways, in either order.
	mode := s.Setting(SettingMode)
	held := s.restoring() || s.Link.Remote && mode.wanted() && s.narrowsTooLate(SettingMode, mode.Wish)
	for _, name := range s.guardedNames() {
		g := s.guard(name)
		value, above := s.exceeds(name)
		switch {
		case g.Stage == stageBlocked:
			return failf(ErrBlocked, "%s; set %s to go on", g.Blocked, toSet(name, "a"))
		case above && !s.Setting(name).wanted():
			return failf(ErrBlocked, "%v; set %s to go on", s.whyAbove(name, value), toSet(name, "a permitted"))
		}
		held = held || above || g.Stage != stageOpen
	}
	if held {
		return ErrHeld
	}
	return nil
}

func toSet(name, article string) string {
	if name == SettingMode {
		return article + " mode"
	}
	return article + " value for " + name
}

func (c StartTurn) decide(d *decision) error {
	if err := d.speaksForAgent(); err != nil {
		return err
	}
	if !c.Observed {
		if err := d.CheckPrompt(); err != nil {
			return err
		}
	}
	if d.Turn.Cancelled {
		d.emit(TurnEnded{Reason: "cancelled"}) // Some agents never end a cancelled turn.
	}
	if !d.InTurn && sessionMachine.can(d.Phase, onStartTurn) {
		d.emit(TurnStarted{})
	}
	return nil
}

func (CheckPrompt) decide(d *decision) error { return d.CheckPrompt() }

func (c CancelTurn) decide(d *decision) error {
	d.cancelTurn(d.env.Actor, d.conceal(c.Reason))
	return nil
}

func (d *decision) cancelTurn(actor Actor, reason string) {
	if d.InTurn && !d.Turn.Cancelled {
		d.emitAs(actor, TurnCancelled{Reason: reason})
	}
	d.settleAll(onCancel, ViaCancel, actor, "the turn was cancelled")
}

func (c EndTurn) decide(d *decision) error {
	if err := d.speaksForAgent(); err != nil || !d.InTurn {
		return err
	}
	for _, request := range d.Pending {
		if !c.Refused || requestNumber(request.ID) > d.memory.BeforeTurn {
			d.settle(request, ending{on: onCancel, via: ViaCancel, actor: d.env.Actor, reason: "the turn ended"})
		}
	}
	d.emit(TurnEnded{Reason: d.conceal(cmp.Or(c.Reason, "end_turn"))})
	return nil
}

func (TurnStarted) apply(s *State, e Event) {
	s.Turn, s.memory.BeforeTurn = Turn{Started: e.Version}, s.memory.Requests
}

func (TurnCancelled) apply(s *State, _ Event) { s.Turn.Cancelled = true }
func (TurnEnded) apply(s *State, _ Event)     { s.Turn = Turn{} }
