//go:build unix

package main

import (
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/faults/internal/history"
)

const testPace = 60 * time.Millisecond

func TestMain(m *testing.M) {
	playRole()
	os.Exit(m.Run())
}

func lasting(seconds time.Duration, a action, t target) fault {
	return fault{kind: kind{a, t}, calm: 2 * time.Second, lasts: seconds * time.Second, pick: int(seconds), reset: seconds%2 == 0}
}

// trialDir returns a directory that outlives the test if that fails.
func trialDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "turnstile-faults-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the evidence is in %s", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// mustHold runs a scenario that must break no rule, and must have done some of
// each thing that is named, so that it cannot pass by doing nothing.
func mustHold(t *testing.T, s scenario, exercised ...string) check.Evidence {
	s.pace, s.settle = testPace, time.Minute
	r, evidence, err := s.run(t.Context(), trialDir(t))
	t.Log(r)
	for _, violation := range r.violations[:min(len(r.violations), shownViolations)] {
		t.Error(violation)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(exercised, check.Commands(history.Lost), check.Commands(history.Unknown), check.AllowsDelivered, check.Lapses, check.Observers,
		check.Ruled, check.Approved, interruptedPrunes, check.Erased) {
		if r.counts[name] == 0 {
			t.Errorf("the trial had no %s", name)
		}
	}
	return evidence
}

func TestPromisesHoldOnACluster(t *testing.T) {
	mustHold(t, scenario{seed: 1, plan: plan{
		{lasting(1, pause, follower), lasting(11, split, leader), lasting(2, kill, leader)},
		{lasting(3, dropAcks, anyHost), lasting(4, pause, sweeper), lasting(1, kill, anyHost), lasting(2, cut, anyHost), lasting(5, dropAcks, anyHost)},
	}}, acksDropped, mirrors)
}

func TestPromisesHoldOnAnEmbeddedStore(t *testing.T) {
	evidence := mustHold(t, scenario{seed: 2, embedded: true, plan: plan{
		{lasting(1, kill, holder), lasting(3, pause, holder), lasting(4, pause, guest), lasting(0, kill, holder)},
	}})
	if !t.Failed() {
		testForgeries(t, evidence)
	}
}

func TestALogWithoutItsConflictCheckIsCaught(t *testing.T) {
	s := scenario{seed: 3, embedded: true, unchecked: true, pace: testPace, settle: 3 * time.Second, plan: plan{{lasting(1, pause, guest)}}}
	// Hosts on such a log may also fail outright, which is beside the point.
	r, _, err := s.run(t.Context(), trialDir(t))
	for _, rule := range []check.Rule{check.OneWinner, check.Linearizable} {
		if !breaks(r.violations, rule) {
			t.Errorf("nothing broke the rule that %s: %v, error %v", rule, r, err)
		}
	}
}

func breaks(violations []check.Violation, rule check.Rule) bool {
	return slices.ContainsFunc(violations, func(v check.Violation) bool { return v.Rule == rule })
}

func TestASeedFixesThePlan(t *testing.T) {
	of := func(seed uint64) plan { return newPlan(seed, 3*time.Minute, nodeKinds, hostKinds) }
	if !reflect.DeepEqual(of(1), of(1)) || reflect.DeepEqual(of(1), of(2)) {
		t.Error("plans are not the same exactly when their seeds are")
	}
	faults := slices.Concat(of(1)...)
	for _, k := range slices.Concat(nodeKinds, hostKinds) {
		if !slices.ContainsFunc(faults, func(f fault) bool { return f.kind == k }) {
			t.Errorf("a long plan has no %v", k)
		}
	}
}
