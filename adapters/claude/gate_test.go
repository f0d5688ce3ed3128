package claude_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

const someRules = `recordCalls: true
rules:
  - {name: secrets, effect: deny, paths: ['**/.env'], reason: Keep out.}
  - {name: push, effect: ask, commands: ['git push *']}
  - {name: merge, effect: ask, commands: [merge], notOwner: true}
  - {name: quiet, effect: deny, tools: ['Ask*']}
`

func widest(w *world) *rig {
	w.apply(someRules)
	return w.proxy(setup{mode: "bypassPermissions"}).inTurn()
}

func TestTheGateJoinsTheClientsHooksEachTime(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		for hooks, want := range map[string]int64{`null`: 1, `{"PreToolUse":[{"hookCallbackIds":["theirs"]}]}`: 2, `{"Stop":[]}`: 1} {
			r.client.say(control("i", `"subtype":"initialize","hooks":`+hooks))
			testkit.Same(t, r.program.hooks.Get("#").Int(), want)
			r.atGate("1", "Bash", command("make"))
			r.agent.hears(response("1", `{}`))
		}
	})
}

func TestADenyRuleHoldsInTheWidestMode(t *testing.T) {
	for tool, input := range map[string]string{
		"Read": `{"file_path":"/work/.env"}`, "Bash": command("cat .env"), "Edit": `{"file_path":".env"}`, "Grep": `{"pattern":"=","glob":".env"}`,
	} {
		inWorld(t, func(w *world) {
			r := widest(w)
			r.atGate("1", tool, input)
			r.agent.hears(`"permissionDecision":"deny","permissionDecisionReason":"Keep out."`)
			r.client.hears()
			w.audits("denied/rule")
		})
	}
}

func TestAnAskRuleAsksOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		r := widest(w)
		r.atGate("1", "Bash", command("git push"))
		r.agent.hears()
		r.client.say(response(r.client.hears(`"subtype":"can_use_tool","tool_name":"Bash"`)[0].Get("request_id").Str, allow))
		r.agent.say(asks("1b", "Bash", command("git push")))
		r.agent.hears(response("1", `{}`), response("1b", allow))
		r.client.hears()
		w.audits("allowed/answer")
	})
}

func TestAnAllowAtTheGateCoversNoOtherInput(t *testing.T) {
	inWorld(t, func(w *world) {
		r := widest(w)
		r.atGate("1", "Bash", command("git push"))
		w.must(w.remote.Allow(w.Context(), "p1"))
		r.agent.say(asks("1b", "Bash", command("git push --force")))
		r.agent.hears(response("1", `{}`))
		w.audits("allowed/answer", "pending/")
	})
}

func TestAnAllowAtTheGateEndsWithItsTurn(t *testing.T) {
	for name, stop := range map[string]func(*rig){
		"an interrupt": func(r *rig) { r.client.say(control("i", `"subtype":"interrupt"`)) },
		"a cancel from elsewhere": func(r *rig) {
			_, err := r.remote.Do(r.Context(), fsm.CancelTurn{})
			r.must(err)
		},
		"a freeze": func(r *rig) {
			_, err := r.host.Freeze(r.Context(), fsm.Freeze{})
			r.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := widest(w)
				r.atGate("1", "Bash", command("git push"))
				w.must(w.remote.Allow(w.Context(), "p1"))
				stop(r)
				r.agent.hears(response("1", `{}`), "interrupt")
				r.agent.say(asks("1b", "Bash", command("git push")))
				r.agent.hears(deny)
			})
		})
	}
}

func TestAnInterruptBetweenTurnsEndsAnAllowAtTheGate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(someRules)
		r := w.proxy(setup{})
		r.atGate("1", "Bash", command("git push"))
		w.must(w.remote.Allow(w.Context(), "p1"))
		r.client.say(control("i", `"subtype":"interrupt"`))
		r.agent.say(asks("1b", "Bash", command("git push")))
		w.audits("allowed/answer", "pending/")
	})
}

func TestTheClientIsAskedOnlyWhatItCanSettle(t *testing.T) {
	for text, args := range map[string][]string{"merge": nil, "git push": {"--permission-prompt-tool=other"}} {
		inWorld(t, func(w *world) {
			w.apply(someRules)
			r := w.proxy(setup{args: args}).inTurn()
			r.atGate("1", "Bash", command(text))
			r.client.say(response("1", `{}`))
			r.agent.hears()
			w.must(w.remote.Allow(w.Context(), "p1", turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "reviewer"})))
			r.agent.hears(response("1", `{}`))
			r.client.hears()
		})
	}
}

func TestAnInputThatTheClientChangesIsJudgedAnew(t *testing.T) {
	for text, want := range map[string]string{"make test": "make test", "cat .env": deny, "git push": deny} {
		inWorld(t, func(w *world) {
			r := widest(w)
			r.agent.say(asks("1", "Bash", command("make")))
			r.client.say(response("1", `{"behavior":"allow","updatedInput":`+command(text)+`}`))
			r.agent.hears(want)
		})
	}
}

func TestNoRuleAnswersAQuestion(t *testing.T) {
	inWorld(t, func(w *world) {
		r := widest(w)
		r.atGate("1", "AskUserQuestion", `{}`)
		r.agent.hears(response("1", `{}`))
		w.audits()
	})
}

func TestAFreezeStopsTheTurnItsCallsAndPrompts(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{mode: "bypassPermissions"}).inTurn()
		_, err := w.host.Freeze(w.Context(), fsm.Freeze{Reason: "An incident."})
		w.must(err)
		w.wait(2 * time.Second)
		r.atGate("1", "Read", `{"file_path":"a"}`)
		r.agent.hears("interrupt", `"permissionDecision":"deny"`)
		r.client.say(prompt("go"))
		r.client.hears("An incident.")
	})
}

func TestAnOutageClosesTheGateOnlyUnderAPolicy(t *testing.T) {
	for policy, want := range map[string]string{"": response("1", `{}`), someRules: `"permissionDecision":"deny"`} {
		inWorld(t, func(w *world) {
			if policy != "" {
				w.apply(policy)
			}
			r := w.proxy(setup{}).inTurn()
			r.cable.Cut.Store(true)
			w.wait(2 * time.Second)
			r.atGate("1", "Bash", command("make"))
			w.wait(2 * time.Second)
			r.agent.hears(want)
		})
	}
}

func TestWithoutAGatePromptsAreRefusedWhileRulesExist(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply("rules: [{name: make, effect: allow, commands: [make]}]")
		r := w.proxy(setup{args: []string{"--bare"}}).inTurn()
		w.apply(someRules)
		r.client.say(prompt("more"))
		r.client.hears(`"Turnstile: the policy has deny or ask rules, which cannot be held for this agent: Claude Code calls no hook with --bare`)
		r.agent.hears()
	})
}

func TestAPromptCannotMentionADeniedFile(t *testing.T) {
	dir := t.TempDir()
	testkit.OK(t, os.WriteFile(filepath.Join(dir, ".env"), nil, 0o600))
	inWorld(t, func(w *world) {
		w.apply(someRules)
		r := w.proxy(setup{dir: dir})
		r.client.say(prompt("Read @.env."), prompt(`@"./.env" please`), prompt("Is .env ignored? Ask @somebody"))
		r.client.hears(refused, "Keep out.")
		r.agent.hears("somebody")
	})
}

func TestAMentionIsReadAsTheAgentReadsIt(t *testing.T) {
	dir := t.TempDir()
	testkit.OK(t, os.Mkdir(filepath.Join(dir, "設定"), 0o700))
	for _, name := range []string{".env", ".env.example"} {
		testkit.OK(t, os.WriteFile(filepath.Join(dir, "設定", name), nil, 0o600))
	}
	inWorld(t, func(w *world) {
		w.apply(someRules)
		r := w.proxy(setup{dir: dir})
		r.client.say(prompt("@設定/.env"))
		r.client.hears("Keep out.")
		r.program.cwd = filepath.Join(dir, "設定")
		for _, text := range []string{"@.env", `See\u00a0@.env`, "見て。@.env", "@.envを見て", "@.env、README", "@.env#L1-2"} {
			r.client.say(`{"type":"user","message":{"content":"` + text + `"}}`)
			r.client.hears("Keep out.")
		}
		r.client.say(prompt("Mail me@.env about @.env.example"))
		r.agent.hears("Mail")
	})
}

func TestPromptsKeepTheirOrder(t *testing.T) {
	dir := t.TempDir()
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600))
	inWorld(t, func(w *world) {
		r := w.proxy(setup{dir: dir, silent: true})
		r.client.say(prompt("Read @notes") + "\n" + prompt("Then stop"))
		r.agent.hears("Read", "Then")
	})
}

func TestPromptsAreRefusedWhileTheAgentSaysThatItIsBare(t *testing.T) {
	inWorld(t, func(w *world) {
		r := widest(w)
		r.program.bare = true
		r.client.say(prompt("more"))
		r.client.hears("CLAUDE_CODE_SIMPLE")
		r.program.bare = false
		r.inTurn()
	})
}

func TestRulesSeeTheDirectoryThatTheAgentHasGoneTo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply("rules: [{name: keys, effect: deny, paths: ['keys/**']}]")
		r := w.proxy(setup{}).inTurn()
		r.program.cwd = "/work/keys"
		r.atGate("1", "Bash", command("cat deploy"))
		r.agent.hears(`"permissionDecision":"deny"`)
		r.atGate("2", "Bash", command("make"))
		r.agent.say(asks("2b", "Bash", command("make")))
		r.client.say(response("2b", `{"behavior":"allow","updatedInput":`+command("cat deploy")+`}`))
		r.agent.hears(response("2", `{}`), deny)
	})
}

func TestAGrantHoldsOnlyInItsDirectory(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).inTurn()
		r.atGate("1", "Bash", command("make clean"))
		r.agent.say(asks("1b", "Bash", command("make clean")))
		_, err := w.remote.Do(w.Context(), fsm.Answer{Permission: "p1", Effect: fsm.Allow, Remember: true})
		w.must(err)
		for id, dir := range map[string]string{"2": "/work", "3": "/work/vendor"} {
			r.program.cwd = dir
			r.atGate(id, "Bash", command("make clean"))
			r.agent.say(asks(id+"b", "Bash", command("make clean")))
		}
		r.client.hears(`"1b"`, "control_cancel_request", `"3b"`)
	})
}

func TestRulesHoldForTheClientsOwnCalls(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(someRules + "  - {name: mail, effect: ask, tools: [mcp__mail__send]}\n")
		r := w.proxy(setup{})
		r.client.say(control("1", `"subtype":"read_file","path":".env"`), control("2", `"subtype":"mcp_call","tool":"mcp__mail__send"`))
		r.client.hears("Keep out.", "mail")
		harmless := []string{control("3", `"subtype":"read_file","path":"notes"`), control("4", `"subtype":"mcp_call","tool":"mcp__mail__list"`)}
		r.client.say(harmless...)
		r.agent.hears(harmless...)
	})
}

func TestCallsThatNobodyWasAskedAboutAreRecorded(t *testing.T) {
	inWorld(t, func(w *world) {
		r := widest(w)
		r.atGate("1", "Bash", command("make"))
		r.atGate("2", "Bash", command("cat .env"))
		r.agent.say(`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"use-1"},{"type":"tool_result","tool_use_id":"use-2","is_error":true}]}}`)
		var rows []string
		for row, err := range w.host.Audit(w.Context(), projections.AuditQuery{}) {
			testkit.OK(t, err)
			rows = append(rows, string(row.Outcome)+" "+row.Command)
		}
		testkit.Same(t, rows, []string{"denied cat .env", "unasked make"})
	})
}
