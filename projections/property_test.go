package projections_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/fsmtest"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

type builtins struct {
	sessions projections.Sessions
	inbox    projections.Inbox
	audit    projections.Audit
	activity projections.Activity
}

func (b *builtins) all() []projections.Projection {
	return []projections.Projection{&b.sessions, &b.inbox, &b.audit, &b.activity}
}

func TestProjectionsAgreeWithTheState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		log := memlog.New()
		host, err := turnstile.New(log, turnstile.WithoutSweep())
		testkit.OK(t, err)
		defer func() { testkit.OK(t, host.Close()) }()

		states, activities := make([]fsm.State, 2), make([]int, 2)
		for n := range 90 {
			i := rapid.IntRange(0, 1).Draw(t, "session")
			step := fsmtest.Next(t, states[i], i == 0)
			if result, err := host.Session(fmt.Sprint(i)).Do(t.Context(), step.Command, turnstile.InEpoch(step.Epoch)); err == nil {
				if _, ok := step.Command.(fsm.ReportActivity); ok {
					activities[i]++
				}
				states[i] = result.State
			}
			if n == 45 {
				catchUp(t, log, projections.Config{}, new(builtins).all()...)
			}
		}
		if states[1].Version > 0 && rapid.IntRange(0, 4).Draw(t, "erase") == 4 {
			testkit.OK(t, host.Session("1").Erase(t.Context()))
			states[1], activities[1] = fsm.State{}, 0
		}

		for _, fromZero := range []bool{false, true} {
			var views builtins
			catchUp(t, log, projections.Config{FromZero: fromZero}, views.all()...)
			for i, state := range states {
				views.check(t, fmt.Sprint(i), state, activities[i])
			}
		}
	})
}

func (b *builtins) check(t *rapid.T, id string, state fsm.State, activities int) {
	summary, _ := b.sessions.Get(id)
	pending, err := b.inbox.List(projections.Query{Session: id}, nil)
	testkit.OK(t, err)
	diff := cmp.Diff(state.Summary, summary) + cmp.Diff(state.Pending, pending.Items, cmpopts.EquateEmpty()) +
		cmp.Diff(activities, len(b.activity.Of(id)))
	entries := b.audit.Of(id)
	for _, entry := range entries {
		want, settled := state.Resolution(entry.ID)
		if !settled {
			request, err := state.Request(entry.ID)
			testkit.OK(t, err)
			want = fsm.Resolution{Outcome: fsm.Pending, InForce: request.InForce}
		}
		diff += cmp.Diff([]any{want.Outcome, want.Option, want.Via, want.Actor.String(), want.InForce},
			[]any{entry.Outcome, entry.Option, entry.Via, entry.Actor, entry.InForce})
	}
	if _, err := state.Request(fmt.Sprint("p", len(entries)+1)); !errors.Is(err, fsm.ErrNoPermission) {
		diff += "the audit lacks a request"
	}
	if diff != "" {
		t.Fatalf("session %s (-state +projections):\n%s", id, diff)
	}
}

func TestKeepBoundsASessionsEntries(t *testing.T) {
	activity := &projections.Activity{Keep: 2}
	for _, content := range []string{"a", "b", "c"} {
		testkit.OK(t, activity.Apply(t.Context(), fsm.Event{Session: "s", Data: fsm.ActivityReported{Content: content}}))
	}
	if diff := cmp.Diff([]projections.ActivityEntry{{Content: "b"}, {Content: "c"}}, activity.Of("s")); diff != "" {
		t.Fatal(diff)
	}
}
