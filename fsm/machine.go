package fsm

import (
	"context"

	looplab "github.com/looplab/fsm"
)

// Phase is where a session is in its life.
type Phase string

// The phases of a session.
const (
	Idle           Phase = "idle"
	Running        Phase = "running"
	RequiresAction Phase = "requires_action" // one or more requests are pending
	Detached       Phase = "detached"        // its agent is gone
	Closed         Phase = "closed"
)

// Outcome is where a permission request is in its life.
type Outcome string

// The outcomes of a request. All but Pending are final.
const (
	Pending   Outcome = "pending"
	Allowed   Outcome = "allowed"
	Denied    Outcome = "denied"
	Cancelled Outcome = "cancelled"
	Expired   Outcome = "expired"
	Abandoned Outcome = "abandoned"
)

// stage is where a guarded setting is in its restore.
type stage string

const (
	stageOpen       stage = "open"       // prompts pass
	stageRestoring  stage = "restoring"  // they are held
	stageBlocked    stage = "blocked"    // they are refused
	stageUnblocking stage = "unblocking" // they are held
)

type trigger string

const (
	onStartTurn    trigger = "start_turn"
	onEndTurn      trigger = "end_turn"
	onRequest      trigger = "request"
	onSettleInTurn trigger = "settle_last_in_turn"
	onSettle       trigger = "settle_last"
	onDetach       trigger = "detach"
	onReopen       trigger = "load"
	onClose        trigger = "close"

	onAllow   trigger = "allow"
	onDeny    trigger = "deny"
	onCancel  trigger = "cancel"
	onExpire  trigger = "expire"
	onAbandon trigger = "abandon"

	onWish    trigger = "wish"
	onRestore trigger = "wish_back"
	onConfirm trigger = "confirm"
	onFail    trigger = "fail"
	onBlock   trigger = "block"
)

// Requests are settled before their agent leaves, which is why those transitions
// never start from RequiresAction.
var sessionMachine = derive(Idle,
	edge(onStartTurn, Running, Idle),
	edge(onStartTurn, RequiresAction, RequiresAction),
	edge(onEndTurn, Idle, Running),
	edge(onEndTurn, RequiresAction, RequiresAction),
	edge(onRequest, RequiresAction, Idle, Running, RequiresAction),
	edge(onSettleInTurn, Running, RequiresAction),
	edge(onSettle, Idle, RequiresAction),
	edge(onDetach, Detached, Idle, Running),
	edge(onReopen, Idle, Idle, Running, Detached, Closed),
	edge(onClose, Closed, Idle, Running, Detached),
)

var permissionMachine = derive(Pending,
	edge(onAllow, Allowed, Pending),
	edge(onDeny, Denied, Pending),
	edge(onCancel, Cancelled, Pending),
	edge(onExpire, Expired, Pending),
	edge(onAbandon, Abandoned, Pending),
)

// A restore that fails is followed by a block in the same commit, unless the agent
// is certainly no wider than it was.
var restoreMachine = derive(stageOpen,
	edge(onWish, stageOpen, stageOpen),
	edge(onWish, stageUnblocking, stageBlocked, stageUnblocking),
	edge(onRestore, stageRestoring, stageOpen, stageRestoring),
	edge(onRestore, stageUnblocking, stageBlocked, stageUnblocking),
	edge(onConfirm, stageOpen, stageOpen, stageRestoring, stageUnblocking),
	edge(onFail, stageOpen, stageOpen, stageRestoring),
	edge(onFail, stageBlocked, stageUnblocking),
	edge(onBlock, stageBlocked, stageOpen),
)

// machine is a looplab machine as a table. A live one costs kilobytes and is
// not safe to share, whereas a session needs only its current state.
type machine[S ~string] struct {
	initial S
	edges   looplab.Events
	table   map[step[S]]S
	// stray is for tests. A stored event is a fact, so nothing else may refuse one.
	stray func(from string, on trigger)
}

type step[S ~string] struct {
	from S
	on   trigger
}

func edge[S ~string](on trigger, to S, from ...S) looplab.EventDesc {
	e := looplab.EventDesc{Name: string(on), Dst: string(to)}
	for _, state := range from {
		e.Src = append(e.Src, string(state))
	}
	return e
}

// derive drives one looplab machine through every transition that it accepts.
func derive[S ~string](initial S, edges ...looplab.EventDesc) machine[S] {
	m := machine[S]{initial: initial, edges: edges, table: map[step[S]]S{}}
	live := m.live()
	for _, e := range edges {
		for _, from := range e.Src {
			live.SetState(from)
			// The only possible error is the one that reports a self-transition.
			_ = live.Event(context.Background(), e.Name)
			m.table[step[S]{S(from), trigger(e.Name)}] = S(live.Current())
		}
	}
	return m
}

func (m machine[S]) live() *looplab.FSM {
	return looplab.NewFSM(string(m.initial), m.edges, nil)
}

func (m machine[S]) can(from S, on trigger) bool {
	_, ok := m.table[step[S]{from, on}]
	return ok
}

// next returns where a trigger leads, or from if it leads nowhere.
func (m machine[S]) next(from S, on trigger) S {
	if to, ok := m.table[step[S]{from, on}]; ok {
		return to
	}
	if m.stray != nil {
		m.stray(string(from), on)
	}
	return from
}
