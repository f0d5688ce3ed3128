package fsm_test

import (
	"fmt"
	"time"

	"github.com/turnstile/turnstile/fsm"
)

func Example() {
	env := fsm.Env{
		Session: "sess_1",
		Time:    time.Date(2026, 1, 2, 14, 2, 11, 0, time.UTC),
		Actor:   fsm.Actor{Kind: fsm.ActorUser, ID: "operator"},
	}
	var state fsm.State
	for _, command := range []fsm.Command{
		fsm.Init{Mode: "plan"},
		fsm.Ask{Title: "rm -rf build", Kind: fsm.KindExecute},
		fsm.Answer{Permission: "p1", Effect: fsm.Deny},
		fsm.Answer{Permission: "p1", Effect: fsm.Allow},
	} {
		decision, err := fsm.Decide(state, command, env)
		if err != nil {
			fmt.Println(err)
		}
		for _, event := range decision.Events {
			state = fsm.Evolve(state, event)
			fmt.Println(event.Version, event.Type(), state.Phase)
		}
	}
	// Output:
	// 1 session_initialized idle
	// 2 mode_changed idle
	// 3 permission_requested requires_action
	// 4 permission_resolved idle
	// 5 tool_call_failed idle
	// "p1" is already denied by user:operator at 2026-01-02T14:02:11Z
}
