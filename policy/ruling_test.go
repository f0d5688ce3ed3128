package policy_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/policy"
)

func TestEveryConditionOfARuleMustHold(t *testing.T) {
	for _, effect := range []fsm.Verdict{allow, ask, deny} {
		p := rules(t, fmt.Sprintf(`
- name: narrow
  effect: %s
  commands: [make, cat *]
  paths: [a, b]
  kinds: [read, execute]
  tools: [Bash, 'mcp*_{run,exec}']
  labels: {team: red, tier: 1}`, effect))
		with := func(change func(*policy.Call)) policy.Call {
			call := shell("make")
			call.Paths = []string{"b"}
			call.Labels = map[string]string{"team": "red", "tier": "1", "more": "x"}
			change(&call)
			return call
		}
		expect(t, p, effect, with(func(*policy.Call) {}), with(func(c *policy.Call) { c.Tool = "mcp/box_run" }))
		expect(t, p, none,
			with(func(c *policy.Call) { c.Command = "ls" }),
			with(func(c *policy.Call) { c.Command = "" }),
			with(func(c *policy.Call) { c.Paths = nil }),
			with(func(c *policy.Call) { c.Kind = fsm.KindEdit }),
			with(func(c *policy.Call) { c.Tool = "Bashful" }),
			with(func(c *policy.Call) { delete(c.Labels, "tier") }),
			with(func(c *policy.Call) { c.Labels["team"] = "blue" }))
	}
}

func TestBracesListApprovers(t *testing.T) {
	p := rules(t, "\n- {name: a, effect: ask, kinds: [execute], approvers: ['user:{lead,ops-*}', 'service:bot[1]']}")
	if diff := cmp.Diff([]string{"user:lead", "user:ops-*", "service:bot[1]"}, p.Judge(shell("ls")).Demands[0].Approvers); diff != "" {
		t.Error(diff)
	}
}

func TestTheOrderOfRulesPlaysNoPart(t *testing.T) {
	entries := []string{
		"\n- {name: a, effect: allow, commands: ['git *']}",
		"\n- {name: b, effect: allow, commands: ['git log', 'ls']}",
		"\n- {name: c, effect: ask, commands: ['git push *'], approvals: 2, reason: Shared.}",
		"\n- {name: d, effect: ask, commands: ['git * main'], approvers: ['user:?da', 'service:*'], notOwner: true}",
		"\n- {name: e, effect: deny, commands: ['git push * --force *'], reason: History stays.}",
		"\n- {name: f, effect: deny, commands: ['* --force *']}",
	}
	want := map[string]fsm.Ruling{
		"make":          {},
		"git log":       {Verdict: allow, Rule: "a"},
		"ls && git log": {Verdict: allow, Rule: "b"},
		"git push origin main; git push": {Verdict: ask, Rule: "c", Reason: "Shared.", Demands: []fsm.Demand{
			{Rule: "c", Reason: "Shared.", Approvals: 2},
			{Rule: "d", Approvers: []string{"user:?da", "service:*"}, NotOwner: true},
		}},
		"git push --force origin main": {Verdict: deny, Rule: "e", Reason: "History stays."},
	}
	for range 2 {
		for range entries {
			entries = append(entries[1:], entries[0])
			p := rules(t, entries...)
			for command, ruling := range want {
				if diff := cmp.Diff(ruling, p.Judge(shell(command))); diff != "" {
					t.Errorf("%s: %s", command, diff)
				}
			}
		}
		slices.Reverse(entries)
	}
}

func TestCallersShareAPolicyButNotItsRulings(t *testing.T) {
	p := rules(t, "\n- {name: all, effect: ask, kinds: [execute], approvers: ['user:ada']}", everyday, keys)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			approvers := p.Judge(shell("cd a && ls b")).Demands[0].Approvers
			if approvers[0] != "user:ada" {
				t.Errorf("got %q", approvers)
			}
			approvers[0] = "user:eve"
		})
	}
	callers.Wait()
}

func TestExplain(t *testing.T) {
	p := rules(t, everyday, release, keys, drafts, "\n- {name: web, effect: ask, kinds: [fetch]}")
	const matches = "it matches the rule"
	for _, c := range []struct {
		call policy.Call
		want []policy.Part
	}{
		{shell("nice ls 'a' >b; sudo git push"), []policy.Part{
			{Text: "ls a", Verdict: allow, Rule: "everyday", Why: matches},
			{Text: ">b", Why: "no rule allows editing this file"},
			{Text: "sudo git push", Why: "no rule can allow it: sudo can change what a command does"},
			{Text: "git push", Verdict: ask, Rule: "release", Why: matches},
		}},
		{shell("cat $F"), []policy.Part{
			{Text: "cat $F", Why: `rule "keys" may match by a word or a directory that is not known before it runs`},
		}},
		{shell("# a"), []policy.Part{{Text: "# a", Why: "it runs no command"}}},
		{edit("/repo", "a", ".env"), []policy.Part{{Text: ".env", Verdict: deny, Rule: "keys", Why: matches}}},
		{edit("/repo", "out/a"), []policy.Part{{Text: "Write out/a", Verdict: allow, Rule: "drafts", Why: matches}}},
		{edit("/repo", "a"), []policy.Part{{Text: "Write a", Why: "no rule matches it"}}},
		{policy.Call{Kind: fsm.KindFetch}, []policy.Part{
			{Text: "fetch", Verdict: ask, Rule: "web", Why: "its kind, tool and labels match the rule"},
		}},
	} {
		if diff := cmp.Diff(policy.Explanation{Ruling: p.Judge(c.call), Parts: c.want}, p.Explain(c.call)); diff != "" {
			t.Errorf("%q %q: %s", c.call.Command, c.call.Paths, diff)
		}
	}
}
