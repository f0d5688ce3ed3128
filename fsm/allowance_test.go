package fsm_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

// holding is a session, and what its agent has been allowed.
type holding struct {
	*story
	held fsm.Allowances
}

func (s *story) allowedAtGate(calls ...fsm.Ask) *holding {
	h := &holding{story: s}
	for _, call := range calls {
		h.held = h.held.WithCall(call, s.state)
	}
	return h
}

func (s *story) allowedToAct(requests ...fsm.Ask) *holding {
	h := &holding{story: s}
	for _, request := range requests {
		h.held = h.held.WithRequest(request, s.state)
	}
	return h
}

func (h *holding) asks(request fsm.Ask, answered bool) *holding {
	h.t.Helper()
	var got bool
	h.held, got = h.held.UseForRequest(request, h.state, fsm.Ask.Same)
	equal(h.t, "answered at the gate", got, answered)
	return h
}

func (h *holding) acts(act fsm.Act, want error, parents ...fsm.State) *holding {
	h.t.Helper()
	var err error
	h.held, err = h.held.UseForAct(act, h.state, parents...)
	if !errors.Is(err, want) {
		h.t.Fatalf("%+v gets %v, want %v", act, err, want)
	}
	return h
}

func TestAnAllowAtTheGateAnswersTheRequestForThatCallOnce(t *testing.T) {
	given(t, attached("ask")).allowedAtGate(shell()).asks(shell(), true).asks(shell(), false)
}

func TestAnAllowAtTheGateAnswersNoOtherRequest(t *testing.T) {
	another, unnamed, forPerson := shell(), shell(), shell()
	another.ToolCall, unnamed.ToolCall, forPerson.ForPerson = "call_2", "", true
	s := given(t, attached("ask"))
	s.allowedAtGate(shell()).asks(another, false).asks(shell(), true)
	s.allowedAtGate(shell()).asks(tool(fsm.KindEdit), false).asks(shell(), false)
	s.allowedAtGate(shell()).asks(forPerson, false)
	s.allowedAtGate(unnamed).asks(unnamed, false)
}

func TestOnlyTheNewestAllowancesAreKept(t *testing.T) {
	calls := make([]fsm.Ask, 65)
	for i := range calls {
		calls[i].ToolCall = fmt.Sprint("call_", i)
	}
	given(t, attached("ask")).allowedAtGate(calls...).asks(calls[0], false).asks(calls[1], true)
}

func TestUnderACeilingOfPlanEachActNeedsItsOwnAllow(t *testing.T) {
	edit, read := tool(fsm.KindEdit, "/repo/a", "/repo/b"), tool(fsm.KindRead, "/repo/c")
	makeAll := fsm.Ask{Kind: fsm.KindExecute, Input: []byte(`{"command":"make all"}`)}
	running := func(words ...string) fsm.Act { return fsm.Act{Command: words} }
	given(t, attached("plan"), ceiling(fsm.LevelPlan)).
		allowedToAct(edit, makeAll, makeAll, fsm.Ask{Kind: fsm.KindExecute, Title: "ls"}, read).
		acts(fsm.Act{Path: "/repo/d", Read: true}, nil).
		acts(fsm.Act{Path: "/repo/c"}, fsm.ErrAboveCeiling).
		acts(fsm.Act{Path: "/repo/a"}, nil).
		acts(fsm.Act{Path: "/repo/a"}, fsm.ErrAboveCeiling).
		acts(fsm.Act{Path: "/repo/b"}, nil).
		acts(running("make", "clean"), fsm.ErrAboveCeiling).
		acts(running("make", "all"), nil).
		acts(running("bash", "-c", "make all"), nil).
		acts(running("make all"), fsm.ErrAboveCeiling).
		acts(fsm.Act{}, fsm.ErrAboveCeiling).
		acts(running("ls"), nil)
}

func TestAnAllowUnderAWiderCeilingIsNotKeptForAnAct(t *testing.T) {
	write := fsm.Act{Path: "/repo/a"}
	h := given(t, attached("ask"), ceiling(fsm.LevelAsk)).allowedToAct(tool(fsm.KindEdit, write.Path)).acts(write, nil)
	h.and(ceiling(fsm.LevelPlan))
	h.acts(write, fsm.ErrAboveCeiling)
}

func TestAParentsCeilingBindsItsSubagentsActs(t *testing.T) {
	parent := given(t, attached("plan"), ceiling(fsm.LevelPlan))
	given(t, attached("ask")).allowedToAct().acts(fsm.Act{Path: "/repo/a"}, fsm.ErrAboveCeiling, parent.state)
}

func TestAnAllowLapsesWithItsTurn(t *testing.T) {
	write := fsm.Act{Path: "/repo/a"}
	for _, since := range [][]fsm.Command{{fsm.CancelTurn{}}, {fsm.EndTurn{}}, {fsm.CancelTurn{}, fsm.StartTurn{}}} {
		s := given(t, attached("plan"), ceiling(fsm.LevelPlan)).and(fsm.StartTurn{})
		gated, acting := s.allowedAtGate(shell()), s.allowedToAct(tool(fsm.KindEdit, write.Path))
		s.and(since...)
		gated.asks(shell(), false)
		acting.acts(write, fsm.ErrAboveCeiling)
	}
}

func TestASubagentsAllowLapsesWhenItsParentIsCancelled(t *testing.T) {
	write := fsm.Act{Path: "/repo/a"}
	parent := given(t, attached("plan")).and(fsm.StartTurn{}, fsm.CancelTurn{})
	given(t, attached("plan"), ceiling(fsm.LevelPlan)).allowedToAct(tool(fsm.KindEdit, write.Path)).acts(write, fsm.ErrAboveCeiling, parent.state)
}
