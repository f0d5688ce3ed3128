package fsm_test

import (
	"strings"
	"testing"

	"github.com/turnstile/turnstile/fsm"
)

func actor(name string) fsm.Actor {
	kind, id, _ := strings.Cut(name, ":")
	return fsm.Actor{Kind: kind, ID: id}
}

func by(name string) func(*fsm.Env) { return func(env *fsm.Env) { env.Actor = actor(name) } }

func attachedFor(owner string) fsm.Attach {
	attach := attached("ask")
	attach.For = actor(owner)
	return attach
}

// demanding has the request p1 pending under some demands. The policy has since been dropped.
func demanding(t *testing.T, demands ...fsm.Demand) *story {
	return given(t, attachedFor("user:earlier"), attachedFor("user:owner")).
		under(ruled(fsm.VerdictAsk, demands...)).and(shell()).under(fsm.Mandate{})
}

const allowedOnce = "permission_resolved p1 allowed once via answer"

func TestSeveralApprovalsNeedDifferentActors(t *testing.T) {
	s := demanding(t, fsm.Demand{Approvals: 3})
	s.sent(by("user:a")).when(allow("p1")).then("permission_approved").inPhase(fsm.RequiresAction)
	s.sent(by("user:a")).when(allow("p1")).thenNothing()
	equal(t, "what it waits for", s.state.Pending[0].WaitsFor(), "2 more approvals")
	s.sent(by("service:a")).when(allow("p1")).then("permission_approved")
	s.sent(by("user:a")).when(allow("p1")).thenNothing()
	s.sent(by("user:b")).when(allow("p1")).then(allowedOnce)
}

func TestOneDenySettlesARequestWithApprovals(t *testing.T) {
	demanding(t, fsm.Demand{Approvals: 2}).sent(by("user:a")).and(allow("p1")).
		sent(by("user:a")).when(deny("p1")).then("permission_resolved p1 denied no via answer", "tool_call_failed call_1")
}

func TestWhoMayAnswer(t *testing.T) {
	demands := []fsm.Demand{{Approvers: []string{"user:*", "service:ci/?[1]"}}, {NotOwner: true}, {Approvers: []string{"*:*e*", "service:*"}}}
	for name, may := range map[string]struct{ allow, deny bool }{
		"user:reviewer":   {true, true},
		"user:team/lead":  {true, true},
		"service:ci/a[1]": {true, true},
		"service:ci/a1":   {false, false},
		"user:admin":      {false, false}, // an approver of the first rule only
		"user:owner":      {false, true},
		"user:earlier":    {false, true},
		"user:operator":   {false, true}, // the creator
	} {
		for answer, want := range map[fsm.Answer]bool{allow("p1"): may.allow, deny("p1"): may.deny} {
			s := demanding(t, demands...).sent(by(name)).when(answer)
			if !want {
				s.fails(fsm.ErrNotApprover)
			}
			equal(t, name+" settles it with "+string(answer.Effect), len(s.state.Pending) == 0, want)
		}
		s := demanding(t, demands...)
		equal(t, name+" settles it alone", s.state.SettlesAlone(s.state.Pending[0], actor(name)), may.allow)
	}
}

func TestARequestWithApproversIsAllowedOnceAndNotRemembered(t *testing.T) {
	s := demanding(t, fsm.Demand{Approvers: []string{"user:*"}})
	s.when(choose("p1", "always")).fails(fsm.ErrNotOffered, "only be allowed once")
	s.when(remember(allow("p1"))).fails(fsm.ErrRefused, "cannot be remembered")
	s.when(remember(deny("p1"))).fails(fsm.ErrRefused, "cannot be remembered")
	s.when(fsm.Answer{Permission: "p1", Option: "always", Relayed: true}).then(allowedOnce)
}

func TestAnUnclearAnswerDeniesOnlyIfItsActorMay(t *testing.T) {
	unclear, s := fsm.Answer{Permission: "p1", Option: "odd", Relayed: true}, demanding(t, fsm.Demand{Approvers: []string{"user:lead"}})
	s.sent(by("user:other")).when(unclear).fails(fsm.ErrNotApprover)
	s.sent(by("user:owner")).when(unclear).then("permission_resolved p1 denied no via answer", "tool_call_failed call_1")
}

func TestApproversOfAQuestionMustAgree(t *testing.T) {
	question := fsm.Ask{Options: []fsm.Option{{ID: "a", Kind: fsm.AllowOnce}, {ID: "b", Kind: fsm.AllowOnce}}}
	given(t, unlinked("ask")).under(ruled(fsm.VerdictAsk, fsm.Demand{Approvals: 2})).and(question, choose("p1", "a")).
		sent(by("user:b")).when(choose("p1", "b")).fails(fsm.ErrNotOffered, "choose the same")
}

func TestAnImportGetsRoundNoDemand(t *testing.T) {
	imported := fsm.Import{Mark: fsm.Mark{Source: "file", Count: 1}, Commands: []fsm.Command{allow("p1")}}
	given(t, unlinked("ask")).under(ruled(fsm.VerdictAsk, fsm.Demand{NotOwner: true})).and(shell()).when(imported).fails(fsm.ErrNotApprover)
}

func TestOnlyWhatAnEarlierReleaseWouldDefeatNeedsALaterWriter(t *testing.T) {
	for want, demand := range map[int]fsm.Demand{1: {Rule: "plain", Approvals: 1}, 2: {NotOwner: true}} {
		requested := fsm.PermissionRequested{Request: demanding(t, demand).state.Pending[0]}
		equal(t, "format", requested.MinWriter(), want)
	}
}
