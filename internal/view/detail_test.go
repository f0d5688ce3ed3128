package view

import (
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

var operator = fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}

// overdue returns a session whose requests are past their deadline, and not yet swept.
func overdue(requests int) fsm.State {
	env := fsm.Env{Session: "s", Time: time.Now().Add(-time.Hour), Actor: operator}
	state := testkit.Must(fsm.Decide(fsm.State{}, fsm.Init{}, env)).State
	for range requests {
		state = testkit.Must(fsm.Decide(state, fsm.Ask{Title: "make", Timeout: time.Minute}, env)).State
	}
	return state
}

func TestARehearsalCostsTheSameHoweverManyRequestsWait(t *testing.T) {
	explain := func(err error) (code, cause string) { return "", err.Error() }
	r := rehearsal{Caller{Actor: operator, Explain: explain}, &fsm.Mandate{}}
	cost := func(state fsm.State) float64 {
		testkit.Same(t, len(r.detail(state, state.Pending[0]).Refusals), 3)
		return testing.AllocsPerRun(10, func() { r.detail(state, state.Pending[0]) })
	}
	if alone, crowded := cost(overdue(1)), cost(overdue(100)); crowded > 2*alone {
		t.Errorf("it takes %v allocations among 100 requests, and %v alone", crowded, alone)
	}
}
