package fsm_test

import (
	"fmt"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func inTeam(name string) map[string]string { return map[string]string{"team": name} }

func within(labels map[string]string) func(*fsm.Env) {
	return func(env *fsm.Env) { env.Scope = fsm.ScopeOf(labels) }
}

func TestASessionOutsideTheScopeDoesNotExist(t *testing.T) {
	s := given(t, fsm.Init{Labels: inTeam("blue")}, shell())
	for _, command := range []fsm.Command{fsm.Init{}, fsm.Open{}, attached("ask"), allow("p1"), fsm.Label{Labels: inTeam("red")}, fsm.Erase{}} {
		s.sent(within(inTeam("red"))).when(command).fails(fsm.ErrNoSession)
	}
	s.sent(within(inTeam(""))).when(allow("p1")).fails(fsm.ErrInvalid, "needs a value")
	equal(t, "the error of an erasure within the scope", s.sent(within(inTeam("blue"))).when(fsm.Erase{}).err, nil)
}

func TestNoCommandTakesASessionOutOfItsSendersScope(t *testing.T) {
	relabel := attached("ask")
	relabel.Labels = inTeam("blue")
	s := given(t)
	s.sent(within(inTeam("red"))).when(relabel).fails(fsm.ErrOutOfScope)
	s.sent(within(inTeam("red"))).when(attached("ask"))
	equal(t, "the team", s.state.Labels["team"], "red")
	for _, command := range []fsm.Command{relabel, fsm.Label{Labels: inTeam("")}} {
		s.sent(within(inTeam("red"))).when(command).fails(fsm.ErrOutOfScope, `team="red"`)
	}
}

func TestAForkInheritsNothingFromOutsideTheScope(t *testing.T) {
	fork := attached("ask")
	fork.How, fork.Parent = fsm.OpenedNew, "parent"
	for team, want := range map[string]string{"red": "ledger", "blue": ""} {
		parent := given(t, fsm.Init{Labels: map[string]string{"team": team, "project": "ledger"}}).state
		s := given(t).sent(func(env *fsm.Env) { env.Scope, env.Parent = fsm.ScopeOf(inTeam("red")), &parent }).when(fork)
		equal(t, "the labels", fmt.Sprint(s.state.Labels["team"], "/", s.state.Labels["project"]), "red/"+want)
	}
}

func TestAScopeGovernsOnlyItsOwnFreezes(t *testing.T) {
	red, redTest := inTeam("red"), map[string]string{"team": "red", "env": "test"}
	s := given(t)
	s.env.Session = fsm.NamespaceID
	for _, command := range []fsm.Command{fsm.ApplyPolicy{}, fsm.Freeze{}, fsm.Unfreeze{}, fsm.Freeze{Labels: inTeam("blue")}} {
		s.sent(within(red)).when(command).fails(fsm.ErrOutOfScope)
	}
	s.and(fsm.Freeze{Labels: red}).sent(within(red)).and(fsm.Freeze{Labels: redTest})
	s.sent(within(red)).when(fsm.Unfreeze{Labels: red}).fails(fsm.ErrOutOfScope, "reaches more")
	s.sent(within(red)).when(fsm.Freeze{Labels: red, For: 1}).fails(fsm.ErrOutOfScope, "reaches more")
	s.sent(within(redTest)).when(fsm.Unfreeze{Labels: redTest}).fails(fsm.ErrOutOfScope, "reaches more")
	s.sent(within(red)).and(fsm.Unfreeze{Labels: redTest})
	equal(t, "the freezes", len(s.state.Namespace().Freezes), 1)
}

func TestScopesCannotUseUpTheFreezes(t *testing.T) {
	s := given(t)
	s.env.Session = fsm.NamespaceID
	for i := range fsm.MaxFreezes {
		team := fmt.Sprint(i / 20)
		s.sent(within(inTeam(team))).when(fsm.Freeze{Labels: map[string]string{"team": team, "n": fmt.Sprint(i)}})
		equal(t, fmt.Sprint("the refusal of freeze ", i), s.err != nil, i%20 >= 16 || i >= 160)
	}
	s.and(fsm.Freeze{})
}
