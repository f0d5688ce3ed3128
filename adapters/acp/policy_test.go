package acp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

func (w *world) apply(file string) {
	w.Helper()
	_, err := w.host(w.log).ApplyPolicy(w.Context(), []byte(file))
	w.must(err)
}

func (w *world) freeze(freeze fsm.Freeze) {
	w.Helper()
	_, err := w.host(w.log).Freeze(w.Context(), freeze)
	w.must(err)
}

// asksToRun is a request whose input has the command.
func asksToRun(id, command string) string {
	return strings.Replace(permission(id), `"kind":"execute"`, `"kind":"execute","rawInput":{"command":"`+command+`"}`, 1)
}

const someRules = `rules:
  - {name: routine, effect: allow, commands: [make]}
  - {name: never, effect: deny, commands: ['rm *'], reason: Not here.}
  - {name: secrets, effect: deny, paths: ['**/.env']}
  - {name: ship, effect: ask, commands: [ship], approvals: 2}
  - {name: review, effect: ask, commands: [merge], notOwner: true}
  - {name: anyone, effect: ask, commands: [push], approvers: ['user:*']}
`

func TestRulesAnswerWithoutTheEditor(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		w.apply(someRules)
		r.agent.say(asksToRun("1", "make"), asksToRun("2", "rm a"))
		r.agent.hears("reply 1 yes", "reply 2 no")
		r.editor.hears()
	})
}

func TestATitleIsACommandOnlyWhereAProfileSaysSo(t *testing.T) {
	for agent, want := range map[string]string{"gemini-cli": "allowed/yes", "other": "pending/"} {
		inWorld(t, func(w *world) {
			w.apply(someRules)
			w.proxy(setup{name: agent}).create(modes("ask")).agent.say(permission("1"))
			w.audits(want)
		})
	}
}

func TestACommandIsJudgedInTheDirectoryThatItsAgentNotes(t *testing.T) {
	for note, want := range map[string]string{
		"[in keys] (Look [closely])":                    "denied/no",
		"[in /work/keys]":                               "denied/no",
		"[in docs] [background]":                        "allowed/yes",
		"[current working directory /work] ([in keys])": "allowed/yes",
	} {
		inWorld(t, func(w *world) {
			w.apply("rules: [{name: a, effect: allow, commands: ['cat *']}, {name: b, effect: deny, paths: ['keys/*']}]")
			call := `"title":"cat a","content":[{"type":"content","content":{"type":"text","text":"` + note + `"}}]`
			w.proxy(setup{name: "gemini-cli"}).create(modes("ask")).agent.say(strings.Replace(permission("1"), `"title":"make"`, call, 1))
			w.audits(want)
		})
	}
}

func TestACommandIsJudgedInTheDirectoryOfAnEarlierUpdate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply("rules: [{name: a, effect: allow, commands: ['cat *']}, {name: b, effect: deny, paths: ['keys/*']}]")
		earlier := update("tool_call_update", `"toolCallId":"c1","rawInput":{"command":"cat a","workdir":"/work/keys"}`)
		w.proxy(setup{}).create(modes("ask")).agent.say(earlier, asksToRun("1", "cat a"))
		w.audits("denied/no")
	})
}

func TestARequestNamesTheDirectoryThatItsAgentGives(t *testing.T) {
	const input = `"rawInput":{"command":"make","cwd":"/etc"}`
	asksWith := func(fields string) string { return strings.Replace(permission("1"), `"kind":"execute"`, fields, 1) }
	for name, row := range map[string]struct {
		lines []string
		want  string
	}{
		"in the input": {[]string{asksWith(`"kind":"execute",` + input)}, "/etc"},
		"in the subject": {[]string{strings.Replace(permission("1"), `"toolCall":`,
			`"subject":{"type":"command","command":"make","cwd":"/etc"},"toolCall":`, 1)}, "/etc"},
		"of no command":          {[]string{asksWith(`"kind":"other",` + input)}, ""},
		"only in a model's call": {[]string{update("tool_call_update", `"toolCallId":"c1",`+input), permission("1")}, ""},
	} {
		inWorld(t, func(w *world) {
			w.proxy(setup{}).create(modes("ask")).agent.say(row.lines...)
			w.audits("pending/")
			if dir := w.state().Pending[0].Dir; dir != row.want {
				w.Errorf("%s: the directory is %q, want %q", name, dir, row.want)
			}
		})
	}
}

func TestNoRuleAllowsWhatAnAgentMarksByPuttingItsRejectFirst(t *testing.T) {
	const rejectFirst = `"options":[{"optionId":"no","kind":"reject_once"},{"optionId":"yes","kind":"allow_once"}]`
	for agent, want := range map[string]string{"@agentclientprotocol/claude-agent-acp": "pending/", "other": "allowed/yes"} {
		inWorld(t, func(w *world) {
			w.apply(someRules)
			ask := asksToRun("1", "make")
			w.proxy(setup{name: agent}).create(modes("ask")).agent.say(ask, strings.Replace(asksToRun("2", "make"), answers, rejectFirst, 1))
			w.audits("allowed/yes", want)
		})
	}
}

func TestTheEditorIsAskedOnlyWhatItsUserCanSettle(t *testing.T) {
	for version := 1; version <= 2; version++ {
		inWorld(t, func(w *world) {
			w.apply(someRules)
			r := w.proxy(setup{version: version}).create(modes("ask"))
			for id, row := range []struct{ command, waitsFor string }{{"ship", "2 approvals"}, {"merge", "not the session's owner"}} {
				r.agent.say(asksToRun(string(rune('1'+id)), row.command))
				notice := r.editor.hears("session/update agent_message_chunk")[0].Get("params.update")
				equal(t, strings.Contains(notice.Get("content.text").Str, row.waitsFor), true)
				equal(t, notice.Get("messageId").Exists(), version == 2)
			}
			r.editor.say(click("2", "yes")) // It guesses the agent's id.
			r.agent.hears()
			w.must(w.remote.Allow(w.Context(), "p2", turnstile.As(fsm.Actor{Kind: fsm.ActorUser, ID: "reviewer"})))
			r.agent.hears("reply 2 yes")

			r.agent.say(asksToRun("3", "push"))
			r.editor.say(click(r.editor.hears("session/request_permission")[0].Get("id").Raw, "always"))
			r.agent.hears("reply 3 yes")
		})
	}
}

func TestAClickDuringAnOutageGetsRoundNoApprover(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(someRules)
		r := w.proxy(setup{}).create(modes("ask"))
		r.cable.Cut.Store(true)
		r.agent.say(asksToRun("1", "merge"))
		w.wait(2 * time.Second)
		r.editor.say(click(r.editor.hears("session/request_permission")[0].Get("id").Raw, "yes"))
		r.mend()
		r.agent.hears()
		w.audits("pending/")
	})
}

func TestDenyRulesBindWhatTheEditorDoesForTheAgent(t *testing.T) {
	for params, denied := range map[[2]string]bool{
		{"fs/read_text_file", `"path":"/work/sub/../.env"`}:              true,
		{"fs/read_text_file", `"path":"/work/main.go"`}:                  false,
		{"fs/write_text_file", `"path":"/work/.env","content":""`}:       true,
		{"terminal/create", `"command":"rm","args":["a"]`}:               true,
		{"terminal/create", `"command":"make && rm a"`}:                  true,
		{"terminal/create", `"command":"bash","args":["-c","cat .env"]`}: true,
		{"terminal/create", `"command":"echo","args":["a; rm a"]`}:       false,
		{"terminal/create", `"command":"ship"`}:                          false,
	} {
		inWorld(t, func(w *world) {
			w.apply(someRules)
			r := w.proxy(setup{}).create(modes("code"))
			r.agent.say(request("1", params[0], `{"sessionId":"s1",`+params[1]+`}`))
			if denied {
				r.agent.hears("error 1")
				r.editor.hears()
			} else {
				r.editor.hears(params[0])
			}
		})
	}
}

func TestAnOutageHoldsUpAReadOnlyUnderAPolicy(t *testing.T) {
	for _, governed := range []bool{false, true} {
		inWorld(t, func(w *world) {
			if governed {
				w.apply(someRules)
			}
			r := w.proxy(setup{}).create(modes("code"))
			w.wait(2 * time.Second)
			r.cable.Cut.Store(true)
			r.agent.say(request("1", "fs/read_text_file", `{"sessionId":"s1","path":"/work/a"}`))
			w.wait(turnstile.LinkPatience)
			if governed {
				r.agent.hears("error 1")
			} else {
				r.editor.hears("fs/read_text_file")
			}
		})
	}
}

func TestAFreezeStopsARunningAgentAndOneThatComesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("code"))
		r.beginTurn()
		r.ask("1")
		w.freeze(fsm.Freeze{Reason: "An incident.", For: time.Hour})
		r.agent.hears("session/cancel", "reply 1 cancelled")
		r.crash()

		r = w.proxy(setup{}).load(modes("code"))
		r.editor.say(prompt("2"))
		equal(t, strings.Contains(r.editor.hears("error 2")[0].Get("error.message").Str, "An incident."), true)
		w.wait(time.Hour)
		r.beginTurn()
	})
}

func TestOnlyCallsThatHadNoRequestAreRecordedAsUnasked(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		call := func(id, status string) {
			r.agent.say(update("tool_call", `"toolCallId":"`+id+`","kind":"execute","rawInput":{"command":"run `+id+`"}`))
			if id == "c1" {
				r.agent.say(permission("1"))
			}
			for range 2 {
				r.agent.say(update("tool_call_update", `"toolCallId":"`+id+`","status":"`+status+`"`))
			}
		}
		call("early", "completed")
		w.apply("recordCalls: true\n")
		call("c1", "completed")
		call("c2", "completed")
		call("c3", "failed")
		var recorded []fsm.CallRecorded
		for event, err := range w.remote.Events(w.Context(), 0) {
			w.must(err)
			if call, ok := event.Data.(fsm.CallRecorded); ok {
				recorded = append(recorded, fsm.CallRecorded{Command: call.Command, Failed: call.Failed})
			}
		}
		equal(t, recorded, []fsm.CallRecorded{{Command: "run c2"}, {Command: "run c3", Failed: true}})
	})
}

// reads has the agent ask its editor for a file, in a session or in none, and checks whether that passes.
func (r *rig) reads(session, path string, passes bool) {
	r.Helper()
	r.agent.say(request("7", "fs/read_text_file", `{"sessionId":"`+session+`","path":"`+path+`"}`))
	if passes {
		r.editor.say(reply(r.editor.hears("fs/read_text_file")[0].Get("id").Raw, `{}`))
		r.agent.hears("reply 7")
		return
	}
	r.editor.hears()
	r.agent.hears("error 7")
}

func TestThePolicyBindsAnActThatNamesNoOpenSession(t *testing.T) {
	for name, row := range map[string]struct {
		session      string
		open, closed bool
	}{
		"none, before any is open": {},
		"none":                     {open: true},
		"a closed one":             {session: "s1", open: true, closed: true},
		"an unknown one":           {session: "s2", open: true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.proxy(setup{})
				if row.open {
					r.create(modes("architect"))
				}
				if row.closed {
					r.call("session/close", `{"sessionId":"s1"}`, `{}`)
				}
				r.reads(row.session, "/work/.env", true)

				w.apply("ceiling: plan\n" + someRules)
				r.reads(row.session, "/work/.env", false)
				r.reads(row.session, "/work/a", true)
				r.agent.say(request("8", "terminal/create", `{"sessionId":"`+row.session+`","command":"make"}`))
				r.agent.hears("error 8")

				w.freeze(fsm.Freeze{})
				r.reads(row.session, "/work/a", false)
			})
		})
	}
}

func TestAnActEscapesNoRuleOfItsSessionByNamingNoneOrAClosedOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply("rules: [{name: keys, effect: deny, paths: ['keys/*']}]")
		r := w.proxy(setup{}).create(modes("code"))
		r.call("session/new", `{"cwd":"/other"}`, `{"sessionId":"s2"}`)
		r.reads("", "/work/keys/a", false)
		r.reads("", "/other/keys/a", false)
		r.call("session/close", `{"sessionId":"s1"}`, `{}`)
		r.reads("s1", "/work/keys/a", false)
		equal(t, w.state().Phase, fsm.Closed)
	})
}

func TestAnOutageRefusesAnActWithoutAnOpenSessionOnlyUnderAPolicy(t *testing.T) {
	for _, governed := range []bool{false, true} {
		inWorld(t, func(w *world) {
			if governed {
				w.apply(someRules)
			}
			r := w.proxy(setup{}).create(modes("code"))
			r.call("session/new", `{"cwd":"/other"}`, `{"sessionId":"s2"}`)
			r.call("session/close", `{"sessionId":"s1"}`, `{}`)
			w.wait(2 * time.Second)
			r.cable.Cut.Store(true)
			for _, session := range []string{"", "s1"} {
				r.agent.say(request("1", "fs/read_text_file", `{"sessionId":"`+session+`","path":"/work/a"}`))
				w.wait(turnstile.LinkPatience)
				if governed {
					r.agent.hears("error 1")
				} else {
					r.editor.hears("fs/read_text_file")
				}
			}
		})
	}
}
