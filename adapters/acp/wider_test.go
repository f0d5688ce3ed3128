package acp_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/fsm"
)

const claude = "@agentclientprotocol/claude-agent-acp"

func under(level fsm.Level) fsm.SetPolicy { return fsm.SetPolicy{Ceiling: &level} }

func setMode(id, mode string) string {
	return request(id, "session/set_mode", `{"sessionId":"s1","modeId":"`+mode+`"}`)
}

func setOption(id, option, value string) string {
	return request(id, "session/set_config_option", fmt.Sprintf(`{"sessionId":"s1","configId":%q,"value":%q}`, option, value))
}

// selects lists options, each as "id category current other...".
func selects(rows ...string) string {
	for i, row := range rows {
		words := strings.Fields(row)
		rows[i] = selectOption(words[0], strings.Trim(words[1], "-"), words[2], words[2:]...)
	}
	return `"configOptions":[` + strings.Join(rows, ",") + `]`
}

func inSession(session, line string) string { return strings.Replace(line, `"s1"`, `"`+session+`"`, 1) }

func (w *world) stateOf(session string) fsm.State {
	w.Helper()
	state, err := w.host(w.log).Session(session).State(w.Context())
	w.must(err)
	return state
}

func TestASavedPickIsAnsweredWithTheTrueMode(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(options("small", "low", "ask", false)).load(options("small", "low", "code", false))
		restore := r.agent.hears("session/set_config_option style ask")[0].Get("id").Raw
		r.editor.say(setOption("1", "style", "code"))
		answer := r.editor.hears("reply 1", "session/update config_option_update")[0]
		equal(t, answer.Get(`result.configOptions.#(id=="style").currentValue`).Str, "ask")
		r.agent.say(failure(restore))
		equal(t, r.editor.hears("session/update config_option_update")[0].Get(`params.update.configOptions.0.currentValue`).Str, "code")
		r.agent.hears()
	})
}

func TestAPickThatIsSentAgainOrLaterIsAPersons(t *testing.T) {
	for name, first := range map[string]func(*rig){
		"again": func(r *rig) {
			r.editor.say(setMode("1", "code"))
			r.editor.hears("reply 1", "session/update current_mode_update ask")
			r.agent.hears()
		},
		"later": (*rig).beginTurn,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.afterCrash(modes("ask")).load(modes("ask"))
				first(r)
				r.call("session/set_mode", `{"sessionId":"s1","modeId":"code"}`, `{}`)
				equal(t, w.state().Mode, "code")
			})
		})
	}
}

func TestASavedPickWidensNothingWhileTheLogIsAway(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("ask"))
		r.cable.Cut.Store(true)
		r.editor.say(request("1", "session/load", `{"sessionId":"s1"}`))
		r.agent.say(reply("1", "{"+modes("ask")+"}"))
		w.wait(time.Second)
		r.editor.say(setMode("2", "code"))
		w.wait(time.Second)
		r.mend()
		r.agent.hears("session/load")
		r.editor.hears("reply 1", "reply 2", "session/update current_mode_update ask")
		r.beginTurn()
	})
}

func TestASavedPickIsDeclinedBetweenACloseAndTheNextLoad(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.editor.say(request("1", "session/close", `{"sessionId":"s1"}`), request("2", "session/load", `{"sessionId":"s1"}`))
		r.agent.hears("session/close", "session/load")
		r.agent.say(reply("1", "{}"))
		r.editor.say(setMode("3", "code"))
		w.wait(2 * time.Second)
		r.agent.hears()
	})
}

func TestANarrowingThatTheLogMissedIsNamedAndKept(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("code"))
		r.cable.Cut.Store(true)
		r.editor.say(setMode("1", "architect"))
		w.wait(time.Second)
		r.agent.say(reply("1", `{}`))
		w.must(r.agent.out.Close())
		if err := <-r.done; err == nil || !strings.Contains(err.Error(), `session "s1": mode "architect"`) {
			t.Fatalf("the proxy ended with %v", err)
		}
		r.mend()
		equal(t, w.state().Phase, fsm.Detached)
		w.proxy(setup{}).load(modes("architect")).beginTurn()
	})
}

func TestAWideModeComesBackWhenNoFactIsMissing(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.afterCrash(modes("code")).load(modes("ask"))
		r.obey("session/set_mode code", `{}`)
		r.editor.take(1)
		r.load(modes("ask")).obey("session/set_mode code", `{}`)
	})
}

func TestAForkWaitsForItsParentsFacts(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("code"))
		_, err := w.remote.Do(w.Context(), fsm.SetPolicy{Auto: new(true)})
		w.must(err)
		r.cable.Cut.Store(true)
		r.agent.say(modeUpdate("architect"))
		r.editor.say(request("1", "session/fork", `{"sessionId":"s1"}`))
		w.wait(5 * time.Second)
		r.agent.say(reply("1", `{"sessionId":"fork",`+modes("code")+`}`))
		r.mend()
		r.editor.say(inSession("fork", prompt("2")))
		r.agent.first("session/fork")
		r.obey("session/set_mode architect", `{}`)
		r.agent.hears("session/prompt")
		equal(t, w.stateOf("fork").Policy.Auto, true)
	})
}

func TestASubagentFollowsItsParentsMode(t *testing.T) {
	for kind, field := range map[string]string{"subagent_update": "sessionId", "subagent_spawned": "subagentSessionId"} {
		inWorld(t, func(w *world) {
			policy := fsm.SetPolicy{Ceiling: new(fsm.LevelYolo), Auto: new(true)}
			r := w.proxy(setup{version: 2, policy: policy}).create(selects("mode mode yolo ask"))
			r.agent.say(update(kind, `"`+field+`":"child"`), inSession("child", update("state_update", `"state":"running"`)),
				inSession("child", permission("1")))
			r.agent.hears("reply 1 yes")
			r.agent.say(update("config_option_update", selects("mode mode ask yolo")), inSession("child", permission("2")))
			r.agent.hears()
			child := w.stateOf("child")
			equal(t, []string{child.Mode, child.Cwd, string(child.Phase)}, []string{"ask", "/work", "requires_action"})
		})
	}
}

func TestAnOptionThatHoldsPermissionsIsGuarded(t *testing.T) {
	inWorld(t, func(w *world) {
		profile := acp.Profile{Names: []string{"own"}, Modes: map[string]fsm.Level{"ask": fsm.LevelAsk},
			Permissions: map[string]map[string]fsm.Level{"trust": {"low": fsm.LevelAsk, "some": fsm.LevelAsk, "high": fsm.LevelYolo}}}
		config := setup{name: "own", policy: under(fsm.LevelAsk), profiles: []acp.Profile{profile}}
		r := w.proxy(config).create(selects("mode mode ask", "all permissions off on", "trust - low some high"))
		r.editor.say(setOption("1", "all", "on"), setOption("2", "trust", "high"), setOption("3", "trust", "some"))
		r.editor.hears("error 1", "error 2")
		r.agent.hears("session/set_config_option trust some")
		r.crash()

		r = w.proxy(config).load(selects("mode mode ask", "all permissions on off", "trust - some low high"))
		r.editor.say(prompt("1"))
		r.agent.say(failure(r.agent.hears("session/set_config_option all off")[0].Get("id").Raw))
		r.editor.hears("error 1")
	})
}

func TestAProfileCanAddToABuiltInOne(t *testing.T) {
	inWorld(t, func(w *world) {
		own := acp.Profile{Names: []string{"codex-acp"}, Extends: true, Modes: map[string]fsm.Level{"audit": fsm.LevelPlan}}
		w.proxy(setup{name: "codex-acp", profiles: []acp.Profile{own}}).create(selects("mode mode audit agent"))
		state := w.state()
		equal(t, []fsm.Level{state.Level, state.Setting("mode").Catalog.Choices[1].Level}, []fsm.Level{fsm.LevelPlan, fsm.LevelDefault})
		equal(t, state.Link.ModeFromNextTurn, true)
	})
}

func TestClosingASessionClosesItsSubagentsAndOldOnesAreForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.agent.say(update("subagent_update", `"sessionId":"child"`), inSession("child", permission("1")))
		r.editor.hears("session/update subagent_update", "session/request_permission")
		r.call("session/close", `{"sessionId":"s1"}`, `{}`)
		r.agent.hears("reply 1 cancelled")
		equal(t, w.stateOf("child").Phase, fsm.Closed)
		r.editor.say(prompt("2"))
		r.editor.hears("$/cancel_request", "error 2")
		for i := range 300 {
			r.call("session/close", fmt.Sprintf(`{"sessionId":"other%d"}`, i), `{}`)
		}
		r.editor.say(prompt("3"))
		r.agent.hears("session/set_mode ask") // It is met as any session that the proxy has not seen.
	})
}

func TestAProviderIsNotTheModel(t *testing.T) {
	for _, rows := range [][]string{{"vendor model near", "model model large"}, {"llm_provider model near", "llm model large"}} {
		equal(t, track(t, "other", created(selects(rows...))...).Model, "large")
	}
}

func TestOptionsThatALoadAnnouncesCountIfItsResultHasNone(t *testing.T) {
	for result, want := range map[string]string{`{}`: "ask", `{"configOptions":[]}`: "ask", "{" + selects("mode mode code") + "}": "code"} {
		state := track(t, "other", request("1", "session/load", `{"sessionId":"s1"}`),
			update("config_option_update", selects("mode mode ask")), modeUpdate("architect"), reply("1", result))
		equal(t, state.Mode, want)
	}
}

func TestTheCeilingKnowsOnlyTheWaysOutOfPlanThatAProfileLists(t *testing.T) {
	for _, row := range []struct {
		agent, option string
		permitted     bool
	}{
		{claude, "exit-plan-clear-accept-edits", true}, {claude, "exit-plan-clear-auto", false}, {claude, "brand-new", false},
		{claude, "default", true}, {claude, "bypassPermissions", false},
		{"codex-acp", "implement_plan", true}, {"gemini-cli", "proceed_once", true},
		{"qwen-code", "proceed_always", true}, {"qwen-code", "restore_previous", false}, {"other", "brand-new", true},
	} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{name: row.agent, policy: under(fsm.LevelAutoEdit)}).create(selects("mode mode plan"))
			r.agent.say(strings.NewReplacer(`"execute"`, `"switch_mode"`, `"always"`, `"`+row.option+`"`).Replace(permission("1")))
			_, err := w.remote.Do(w.Context(), fsm.Answer{Permission: "p1", Option: row.option})
			if errors.Is(err, fsm.ErrAboveCeiling) == row.permitted {
				t.Errorf("%+v: %v", row, err)
			}
		})
	}
}

func TestUnderACeilingTheAgentSavesNoAllow(t *testing.T) {
	for agent, told := range map[string]string{claude: "yes", "other": "yes", "gemini-cli": "always"} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{name: agent, policy: under(fsm.LevelAsk)}).create(selects("mode mode plan"))
			r.editor.say(click(r.ask("1"), "always"))
			r.agent.hears("reply 1 " + told)
			equal(t, len(w.state().Grants) == 1, told == "yes")
		})
	}
}

func TestUnderACeilingOfPlanTheEditorActsOnlyOnAnAllow(t *testing.T) {
	inWorld(t, func(w *world) {
		run := func(id string) string { return request(id, "terminal/create", `{"sessionId":"s1","command":"make"}`) }
		r := w.proxy(setup{policy: under(fsm.LevelPlan)}).create(modes("architect"))
		r.beginTurn()
		r.agent.say(run("1"), request("2", "fs/write_text_file", `{"sessionId":"elsewhere","path":"/work/a"}`), request("3", "terminal/create", `{}`))
		r.agent.hears("error 1", "error 2", "error 3")
		r.editor.say(click(r.ask("4"), "yes"))
		r.agent.say(run("5"), run("6"))
		r.agent.hears("reply 4 yes", "error 6")
		r.editor.hears("terminal/create")
	})
}

func TestAnAllowCoversNoActAfterACancel(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: under(fsm.LevelPlan)}).create(modes("architect"))
		r.beginTurn()
		r.editor.say(click(r.ask("1"), "yes"), cancel())
		r.agent.say(request("2", "terminal/create", `{"sessionId":"s1","command":"make"}`))
		r.agent.hears("reply 1 yes", "session/cancel", "error 2")
	})
}

func TestALevelAllowsNothingThatALinkLeadsOutside(t *testing.T) {
	root := t.TempDir()
	work := filepath.Join(root, "link")
	if err := errors.Join(os.MkdirAll(filepath.Join(root, "real", "sub"), 0o700), os.Symlink("real", work), os.Symlink("..", filepath.Join(work, "up")),
		os.Symlink("sub", filepath.Join(work, "in")), os.Symlink(filepath.Join(root, "missing"), filepath.Join(work, "dangling"))); err != nil {
		t.Skip("this system makes no symbolic links:", err)
	}
	for path, allowed := range map[string]bool{"sub/new": true, "in/a/b": true, "up/new": false, "up/../new": false, "dangling": false} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{policy: fsm.SetPolicy{Auto: new(true)}})
			r.call("session/new", fmt.Sprintf(`{"cwd":%q}`, work), `{"sessionId":"s1",`+modes("code")+`}`)
			r.agent.say(strings.Replace(permission("1"), `"execute"`, fmt.Sprintf(`"read","locations":[{"path":%q}]`, work+"/"+path), 1))
			if got := len(r.agent.take(1)) == 1; got != allowed {
				t.Errorf("%s: allowed is %t", path, got)
			}
		})
	}
}

func TestWhatAKnownAgentAsksGoesToAPerson(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{name: claude, policy: fsm.SetPolicy{Auto: new(true)}}).create(selects("mode mode bypassPermissions")).ask("1")
	})
}

func TestAMessageIsSeenBehindWhatEditorsStrip(t *testing.T) {
	for _, junk := range []string{"\x1b]0;[a] title\x07", "\x1b]2;t\x1b\\\x1b[2K\x1b(B", "\uFEFF", "\x07"} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{}).create(modes("code"))
			r.agent.say(junk + modeUpdate("ask") + "\x1b[0m")
			equal(t, r.editor.take(1), []string{junk + modeUpdate("ask") + "\x1b[0m\n"})
			r.agent.say(junk + permission("1"))
			r.editor.hears("session/request_permission")
			w.audits("pending/")
			equal(t, w.state().Mode, "ask")
		})
	}
}

func TestASetWithoutAnIDIsCheckedAndThenConfirmed(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{policy: under(fsm.LevelAsk)}).create(modes("ask"))
		r.editor.say(notify("session/set_mode", `{"sessionId":"s1","modeId":"code"}`), notify("session/set_mode", `{"sessionId":"s1","modeId":"architect"}`))
		r.agent.first("session/set_mode")
		r.obey("session/set_mode architect", `{}`)
		equal(t, w.state().Mode, "architect")
	})
}

func TestSteeringIsHeldAsAPromptIsAndMayStartATurn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{policy: under(fsm.LevelAsk)}).create(modes("architect")).crash()
		r := w.proxy(setup{}).load(modes("ask"))
		r.editor.say(request("1", "_session/steering", `{"sessionId":"s1"}`))
		r.obey("session/set_mode architect", `{}`)
		r.agent.hears("_session/steering")
		equal(t, w.state().Phase, fsm.Idle)
		r.agent.say(reply("1", `{"outcome":"startedNewTurn"}`))
		equal(t, w.state().Phase, fsm.Running)
		r.agent.say(modeUpdate("code"))
		r.agent.hears("session/cancel", "session/set_mode architect")
		r.agent.say(update("session_info_update", `"_meta":{"codex":{"threadStatus":{"type":"idle"}}}`))
		equal(t, w.state().Phase, fsm.Idle)
	})
}

func TestAnArchiveClosesTheSession(t *testing.T) {
	inWorld(t, func(w *world) {
		w.proxy(setup{}).create(modes("ask")).call("session/archive", `{"sessionId":"s1"}`, `{}`)
		equal(t, w.state().Phase, fsm.Closed)
	})
}

func TestARequestBeforeTheResultThatReusesAnIDMeetsNoOldGrant(t *testing.T) {
	for name, next := range map[string]func(*rig) *rig{
		"a new proxy": func(r *rig) *rig { r.crash(); return r.proxy(setup{}) },
		"closed":      func(r *rig) *rig { r.call("session/close", `{"sessionId":"s1"}`, `{}`); return r },
		"still open":  func(r *rig) *rig { return r },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.proxy(setup{}).create(modes("ask"))
				r.ask("1")
				_, err := w.remote.Do(w.Context(), fsm.Answer{Permission: "p1", Effect: fsm.Allow, Remember: true})
				w.must(err)
				r.agent.hears("reply 1 yes")
				r.editor.hears("$/cancel_request")
				r = next(r)
				r.editor.say(request("1", "session/new", `{"cwd":"/work"}`))
				dialog := r.ask("2")
				r.agent.say(reply("1", `{"sessionId":"s1",`+modes("ask")+`}`))
				r.editor.say(click(dialog, "no"))
				r.agent.hears("session/new", "reply 2 no")
			})
		})
	}
}

func TestARefusedPromptLeavesAnEarlierRequestOpen(t *testing.T) {
	for _, away := range []bool{false, true} {
		inWorld(t, func(w *world) {
			r := w.proxy(setup{options: []turnstile.Option{turnstile.WithLease(time.Hour)}}).create(modes("ask"))
			dialog := r.ask("1")
			r.beginTurn()
			r.ask("2")
			r.cable.Cut.Store(away)
			r.agent.say(failure("50"))
			w.wait(time.Second)
			r.mend()
			r.editor.say(click(dialog, "yes"))
			r.agent.hears("reply 2 cancelled", "reply 1 yes")
		})
	}
}
