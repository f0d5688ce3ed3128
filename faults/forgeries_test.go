//go:build unix

package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/faults/internal/check"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// testForgeries changes one thing at a time in the evidence of a good trial, to
// show that each check would notice.
func testForgeries(t *testing.T, good check.Evidence) {
	forgeries := []struct {
		name   string
		breaks check.Rule
		forge  func(*check.Evidence)
	}{
		{"lost commits", check.NothingLost, func(e *check.Evidence) { e.Log = e.Log[:len(e.Log)/2] }},
		{"a doubled commit", check.NothingDoubled, func(e *check.Evidence) { e.Log = append(e.Log, e.Log[len(e.Log)-1]) }},
		{"a gap", check.WellFormed, func(e *check.Evidence) { e.Log = e.Log[1:] }},
		{"a recorded refusal", check.NothingInvented, func(e *check.Evidence) {
			firstEnd(e, history.Acknowledged).Outcome = history.Refused
		}},
		{"a loser misled", check.WinnerTold, func(e *check.Evidence) { firstEnd(e, history.Lost).Winner = "somebody else" }},
		{"writes out of real-time order", check.Linearizable, func(e *check.Evidence) {
			// The last acknowledged command claims to have run before all others.
			i := len(e.History) - 1
			for e.History[i].End == nil || e.History[i].End.Outcome != history.Acknowledged {
				i--
			}
			end := *e.History[i].End
			j := slices.IndexFunc(e.History, func(l history.Line) bool { return l.Begin != nil && l.Begin.ID == end.ID })
			begin := *e.History[j].Begin
			begin.Time, end.Time = 0, 1
			e.History[j].Begin, e.History[i].End = &begin, &end
		}},
		{"an open request", check.NoOrphan, func(e *check.Evidence) { e.Log[first[fsm.PermissionResolved](e)].Data = fsm.Unknown{} }},
		{"a release in another epoch", check.OwnerOnly, func(e *check.Evidence) {
			event := &e.Log[first[fsm.PermissionReleased](e)]
			released := event.Data.(fsm.PermissionReleased)
			released.Epoch++
			event.Data = released
		}},
		{"a prompt in the wide mode", check.NoWidening, func(e *check.Evidence) {
			i := first[fsm.TurnStarted](e)
			e.Log = slices.Insert(e.Log, i, fsm.Event{Session: e.Log[i].Session, Data: fsm.ModeChanged{Mode: history.WideMode}})
		}},
		{"an approval that is missing", check.ApprovalsHold, func(e *check.Evidence) {
			for i := range e.Log {
				if _, approves := e.Log[i].Data.(fsm.PermissionApproved); approves {
					e.Log[i].Data = fsm.Unknown{}
				}
			}
		}},
		{"allows under a freeze", check.FreezesHold, func(e *check.Evidence) {
			// The first policy, which returned before any request, turns into a freeze for good.
			policy := &e.Log[first[fsm.PolicyApplied](e)]
			policy.Data = fsm.Frozen{Until: policy.Time.Add(time.Hour)}
			version := policy.Version
			e.Log = slices.DeleteFunc(e.Log, func(event fsm.Event) bool { return event.Session == fsm.NamespaceID && event.Version > version })
		}},
		{"rules of an older policy", check.PoliciesHold, func(e *check.Evidence) {
			for i := range e.Log {
				if resolved, ok := e.Log[i].Data.(fsm.PermissionResolved); ok {
					resolved.PolicyVersion = 0
					e.Log[i].Data = resolved
				}
			}
		}},
		{"watchers out of order", check.ObserversAgree, func(e *check.Evidence) {
			i := slices.IndexFunc(e.Log, func(event fsm.Event) bool { return event.Session != e.Log[0].Session })
			e.Log[i-1], e.Log[i] = e.Log[i], e.Log[i-1]
		}},
		{"an unfinished erasure", check.ErasuresFinish, func(e *check.Evidence) {
			e.Erasures = check.Erasures{Doomed: []string{"s"}, Commits: map[string]int{"s": 3}}
		}},
		{"erased text", check.ErasedStaysErased, func(e *check.Evidence) {
			e.Erasures.Exports = []string{good.Erasures.Exports[0] + check.Secret}
		}},
		{"an open session erased", check.NothingLost, func(e *check.Evidence) {
			e.Erasures.Exports = []string{strings.Replace(good.Erasures.Exports[0], check.Spared, "", 1)}
		}},
		{"a stale read", check.FreshReads, func(e *check.Evidence) {
			e.History = append(e.History, history.Line{Read: &history.Read{Time: history.Now(), Session: e.Log[0].Session, Version: 1}})
		}},
	}
	for _, forgery := range forgeries {
		t.Run("the checks notice "+forgery.name, func(t *testing.T) {
			forged := check.Evidence{History: slices.Clone(good.History), Log: slices.Clone(good.Log), Erasures: good.Erasures}
			forgery.forge(&forged)
			if !breaks(check.Check(forged).Violations, forgery.breaks) {
				t.Errorf("nothing broke the rule that %s", forgery.breaks)
			}
		})
	}
}

// first returns the index of the first event of a type.
func first[Payload fsm.Payload](e *check.Evidence) int {
	return slices.IndexFunc(e.Log, func(event fsm.Event) bool { _, ok := event.Data.(Payload); return ok })
}

// firstEnd returns the first end with an outcome, as a copy that may be changed.
func firstEnd(e *check.Evidence, outcome history.Outcome) *history.End {
	line := &e.History[slices.IndexFunc(e.History, func(l history.Line) bool { return l.End != nil && l.End.Outcome == outcome })]
	line.End = new(*line.End)
	return line.End
}
