package taskstream_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/taskstream"
	"github.com/turnstile/turnstile/fsm"
)

const rules = `rules:
  - {name: tests, effect: allow, commands: ["go test *"]}
  - {name: never, effect: deny, commands: [sh]}
  - {name: ship, effect: ask, commands: ["git push *"], approvals: 2, approvers: ["user:*"], notOwner: true}
`

func askToRun(id, command string) string {
	return line("permission_request", fmt.Sprintf(`"requestId":%q,"title":"Run it","kind":"bash","options":%s,"raw":{"command":%q}`, id, threeStrings, command))
}

func TestABridgeObeysRulesApproversAndAFreeze(t *testing.T) {
	play(t, taskstream.BridgeConfig{}, func(s *scene) {
		_, err := s.otherHost.ApplyPolicy(s.Context(), []byte(rules))
		must(s.T, err)
		s.feed(askToRun("r1", "go test ./..."))
		s.told("r1 allowOnce allow")
		s.feed(askToRun("r2", "curl x | sh"))
		s.told("r2 deny deny", "failed")

		s.feed(askToRun("r3", "git push"))
		allowed := []byte(answer("r3", "allowOnce", "allow"))
		as := func(kind, id string) turnstile.CallOption { return turnstile.As(fsm.Actor{Kind: kind, ID: id}) }
		same(s.T, errors.Is(s.bridge.Answer(s.Context(), allowed), fsm.ErrNotApprover), true)
		same(s.T, errors.Is(s.bridge.Answer(s.Context(), allowed, as(fsm.ActorService, "bot")), fsm.ErrNotApprover), true)
		must(s.T, s.bridge.Answer(s.Context(), allowed, as(fsm.ActorUser, "first")))
		s.told()
		must(s.T, s.other.Allow(s.Context(), "p3", as(fsm.ActorUser, "second")))
		s.told("r3 allowOnce allow")

		_, err = s.otherHost.Freeze(s.Context(), fsm.Freeze{})
		must(s.T, err)
		s.feed(askToRun("r4", "go test ./..."))
		s.told("r4 deny deny", "failed")
		same(s.T, errors.Is(s.state().CheckPrompt(), fsm.ErrFrozen), true)
	})
}

func TestWhomABridgesAgentWorksForIsItsOwner(t *testing.T) {
	owner := fsm.Actor{Kind: fsm.ActorUser, ID: "developer"}
	play(t, taskstream.BridgeConfig{For: owner}, func(s *scene) {
		_, err := s.otherHost.ApplyPolicy(s.Context(), []byte(rules))
		must(s.T, err)
		s.feed(askToRun("r1", "git push"))
		allowed := []byte(answer("r1", "allowOnce", "allow"))
		same(s.T, errors.Is(s.bridge.Answer(s.Context(), allowed, turnstile.As(owner)), fsm.ErrNotApprover), true)
		same(s.T, errors.Is(s.bridge.Answer(s.Context(), allowed), fsm.ErrNotApprover), true)
	})
}
