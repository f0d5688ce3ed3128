package fsm_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/fsmtest"
)

func drawMandate(t *rapid.T) fsm.Mandate {
	verdict := rapid.SampledFrom([]fsm.Verdict{fsm.VerdictAsk, fsm.VerdictNone, fsm.VerdictAllow, fsm.VerdictDeny}).Draw(t, "verdict")
	m := ruled(verdict)
	if verdict == fsm.VerdictAsk {
		m = ruled(verdict, fsm.Demand{Rule: "named", Approvals: 2, NotOwner: true})
	}
	m.Ceiling = rapid.SampledFrom([]fsm.Level{fsm.LevelUnknown, fsm.LevelUnknown, fsm.LevelAsk}).Draw(t, "ceiling")
	m.Freezes = rapid.SampledFrom([][]fsm.Frozen{nil, nil, frozen(nil).Freezes, frozen(teamRed).Freezes}).Draw(t, "freezes")
	return m
}

func TestNoOrderOfCommandsGetsRoundAMandate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		linked, state, m := rapid.Bool().Draw(t, "linked"), fsm.State{}, drawMandate(t)
		for i := range 80 {
			if i%16 == 15 {
				m = drawMandate(t)
			}
			step := fsmtest.Next(t, state, linked)
			who := operator
			if state.Version > 0 {
				who = actor(rapid.SampledFrom([]string{"user:a", "user:b", operator.String()}).Draw(t, "actor"))
			}
			env := fsm.Env{Session: "s", Time: epoch0.Add(time.Duration(i) * time.Second), Actor: who, Epoch: step.Epoch, Mandate: &m}
			decision, err := fsm.Decide(state, step.Command, env)
			checkSentinel(t, err)
			if err != nil {
				continue
			}
			if _, importing := step.Command.(fsm.Import); !importing {
				checkMandate(t, m, state, decision)
			}
			restored, err := fsm.DecodeSnapshot(snapshotOf(t, state), json.Unmarshal)
			if err != nil || !bytes.Equal(snapshotOf(t, fold(restored, storedBy(t, who, decision.Events))), snapshotOf(t, decision.State)) {
				t.Fatalf("a snapshot and %v give another state (%v)", described(decision.Events), err)
			}
			state = decision.State
		}
	})
}

func checkMandate(t *rapid.T, m fsm.Mandate, before fsm.State, decision fsm.Decision) {
	after := decision.State
	covered := func(s fsm.State) bool {
		return s.Version > 0 && slices.ContainsFunc(m.Freezes, func(f fsm.Frozen) bool { return f.Covers(s.Labels) })
	}
	if covered(before) && (!covered(after) || after.CheckPrompt() == nil || after.InTurn && !after.Turn.Cancelled) {
		t.Fatalf("a frozen session goes on after %v", described(decision.Events))
	}
	for _, event := range decision.Events {
		resolved, ok := event.Data.(fsm.PermissionResolved)
		if !ok || !resolved.Allowed() {
			continue
		}
		if covered(before) || m.Ceiling != fsm.LevelUnknown && (!resolved.Level.Known() || resolved.Level.Compare(m.Ceiling) > 0) {
			t.Fatalf("%s was allowed at level %q under %+v", resolved.Permission, resolved.Level, m)
		}
		request, raisedEarlier := before.Request(resolved.Permission)
		if raisedEarlier != nil && m.Judge(before, fsm.Ask{}).Verdict == fsm.VerdictAsk {
			t.Fatalf("%s was allowed at once, though a rule asks", resolved.Permission)
		}
		if len(request.Demands) > 0 && (len(request.Approvals) != 1 || request.Approvals[0].Actor == resolved.Actor || resolved.Actor == operator) {
			t.Fatalf("%s was allowed by %s after %v", resolved.Permission, resolved.Actor, request.Approvals)
		}
	}
}
