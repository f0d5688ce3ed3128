package acp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/fsm"
)

func TestLinesPassByteForByte(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		odd := []string{"not JSON \xff", "", `[]`, `7`, `{ "id" : 90071992547409931,"method":"_x/y" }` + "\r", `{"id":"stray","result":null}`}
		for from, to := range map[*peer]*peer{r.editor: r.agent, r.agent: r.editor} {
			lines := append([]string{" " + modeUpdate("code") + " \r", "[ " + cancel() + " ]"}, odd...)
			from.say(lines...)
			equal(t, strings.Join(to.take(100), ""), strings.Join(lines, "\n")+"\n")
		}
		equal(t, w.state().Mode, "code")
	})
}

func TestAReplayBurstAddsNoEvents(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		before := w.state().Version
		r.editor.say(request("1", "session/load", `{"sessionId":"s1"}`))
		burst := strings.Repeat(update("agent_message_chunk", `"content":{"type":"text","text":"x"}`)+"\n", 99) + modeUpdate("code")
		for range 1000 {
			r.agent.say(burst)
		}
		equal(t, len(r.editor.take(1<<30)), 100_000)
		equal(t, w.state().Version, before)
	})
}

func TestASlowEditorSlowsTheAgent(t *testing.T) {
	inWorld(t, func(w *world) {
		editorIn, toEditor := io.Pipe()
		fromEditor, _ := io.Pipe()
		fromAgent, agentOut := io.Pipe()
		proxy, done := acp.Proxy{Host: w.host(w.log)}, make(chan error)
		go func() {
			done <- proxy.Run(w.Context(), acp.Peer{Reader: fromEditor, Writer: toEditor}, acp.Peer{Reader: fromAgent, Writer: io.Discard})
		}()
		line, written := strings.Repeat("x", 1023)+"\n", make(chan int, 1<<14)
		go func() {
			for range cap(written) {
				n, _ := io.WriteString(agentOut, line)
				written <- n
			}
			_ = agentOut.Close()
		}()
		if w.wait(time.Minute); len(written) > 3<<10 {
			t.Fatalf("the proxy took %d KiB for an editor that reads nothing", len(written))
		}
		n, err := io.Copy(io.Discard, editorIn)
		w.must(errors.Join(err, <-done))
		equal(t, n, 16<<20)
	})
}

func TestTheEditorsAllowIsRecordedAndNotOvertaken(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		r.editor.say(click(r.ask("50"), "always"), cancel())
		r.agent.hears("reply 50 always", "session/cancel")
		r.editor.hears()
		w.audits("allowed/always")
	})
}

func TestARemoteAnswerWithdrawsTheDialog(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		dialog := r.ask(`"a"`)
		w.must(w.remote.Deny(w.Context(), "p1"))
		equal(t, r.editor.hears("$/cancel_request")[0].Get("params.requestId").Raw, dialog)
		r.editor.say(click(dialog, "yes"))
		r.agent.hears(`reply "a" no`)
		w.audits("denied/no")
	})
}

func TestOnlyADialogCanAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.ask("0")
		r.editor.say(click("0", "yes"), click("0.0", "yes"))
		r.agent.hears()
		w.audits("pending/")
	})
}

func TestAnUnclearReplyIsADeny(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.editor.say(failure(r.ask("1")), click(r.ask("2"), "maybe"), reply(r.ask("3"), `{}`), reply(r.ask("4"), `{"outcome":{"outcome":"cancelled"}}`))
		r.agent.hears("reply 1 no", "reply 2 no", "reply 3 no", "reply 4 cancelled")
	})
}

func TestNothingIsLeftOpen(t *testing.T) {
	for name, end := range map[string]func(r *rig){
		"cancel":        func(r *rig) { r.editor.say(cancel()); r.agent.first("session/cancel") },
		"turn's end":    func(r *rig) { r.agent.say(failure("50")); r.editor.first("error 50") },
		"withdrawal":    func(r *rig) { r.agent.say(notify("$/cancel_request", `{"requestId":7}`)) },
		"remote cancel": func(r *rig) { r.do(fsm.CancelTurn{}); r.agent.first("session/cancel") },
		"remote close":  func(r *rig) { r.do(fsm.Close{}); r.agent.first("session/cancel") },
		"close": func(r *rig) {
			r.editor.say(request("2", "session/close", `{"sessionId":"s1"}`))
			r.agent.first("session/close")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.proxy(setup{}).create(modes("ask"))
				r.beginTurn()
				r.ask("7")
				end(r)
				r.agent.hears("reply 7 cancelled")
				r.editor.hears("$/cancel_request")
				w.audits("cancelled/cancelled")
			})
		})
	}
}

func (w *world) do(command fsm.Command) {
	w.Helper()
	_, err := w.remote.Do(w.Context(), command)
	w.must(err)
}

func TestARequestThatCannotBeRecordedIsCancelled(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.agent.say(request("1", "session/request_permission", `{}`), strings.Replace(permission("2"), "s1", strings.Repeat("s", 300), 1))
		r.agent.hears("reply 1 cancelled", "reply 2 cancelled")
		r.editor.hears()
		w.must(w.remote.Erase(w.Context()))
		r.agent.say(permission("3"))
		r.agent.hears("reply 3 cancelled")
		r.editor.say(prompt("4"))
		r.editor.hears("error 4")
	})
}

func TestAClosedSessionReopensOnLoad(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("architect"))
		r.call("session/close", `{"sessionId":"s1"}`, `{}`)
		equal(t, w.state().Phase, fsm.Closed)
		r.editor.say(prompt("1"))
		r.editor.hears("error 1")
		r.load(modes("code")).obey("session/set_mode architect", `{}`)
		r.beginTurn()
	})
}

func TestOverlappingPromptsAreOneTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		r.ask("0")
		r.editor.say(prompt("51"))
		r.agent.say(failure("51"))
		w.audits("pending/")
		r.agent.say(reply("50", `{"stopReason":"end_turn"}`))
		equal(t, w.state().Phase, fsm.Idle)
	})
}

func TestAPromptReplacesACancelledTurn(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{}).create(modes("ask"))
		r.beginTurn()
		r.editor.say(cancel(), prompt("51"))
		r.ask("0")
		r.agent.say(reply("50", `{"stopReason":"cancelled"}`))
		w.audits("pending/")
		r.agent.say(reply("51", `{"stopReason":"end_turn"}`))
		equal(t, w.state().Phase, fsm.Idle)
	})
}

func TestWhatPrecedesTheNewSessionBelongsToIt(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{})
		r.editor.say(request("1", "session/new", `{"cwd":"/work"}`))
		r.agent.first("session/new")
		r.agent.say(update("config_option_update", options("large", "high", "ask", false)))
		r.editor.first("session/update config_option_update")
		dialog := r.ask("0")
		r.agent.say(reply("1", `{"sessionId":"s1",`+modes("architect")+`}`))
		r.editor.say(click(dialog, "yes"))
		r.agent.hears("reply 0 yes")
		state := w.state()
		equal(t, []string{state.Mode, state.Model, state.Cwd}, []string{"architect", "large", "/work"})
	})
}

func TestABatchIsTakenApartOnlyIfNeedBe(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.proxy(setup{version: 2}).create(options("small", "low", "ask", false))
		r.agent.say("[" + update("state_update", `"state":"running"`) + "," + permission("0") + "]")
		dialog := strings.TrimSpace(r.editor.take(1)[0])
		dialog = dialog[strings.Index(dialog, `"turnstile-`):]
		dialog = dialog[:strings.Index(dialog, ",")]
		r.editor.say("[" + click(dialog, "yes") + "," + notify("_x/y", "{}") + "]")
		lines := r.agent.take(5)
		equal(t, len(lines), 2)
		equal(t, lines[1], "["+notify("_x/y", "{}")+"]\n")
		equal(t, w.state().Phase, fsm.Running)
	})
}

func TestPolicySettlesARequestBeforeTheEditorSeesIt(t *testing.T) {
	inWorld(t, func(w *world) {
		rule := turnstile.WithRule(func(fsm.State, fsm.Ask) fsm.Verdict { return fsm.VerdictAllow })
		r := w.proxy(setup{options: []turnstile.Option{rule}}).create(modes("ask"))
		r.agent.say(permission("0"))
		r.agent.hears("reply 0 yes")
		r.editor.hears()
	})
}

func TestTheAuthorizerBindsTheEditor(t *testing.T) {
	inWorld(t, func(w *world) {
		noUsers := turnstile.WithAuthorizer(func(_ context.Context, call turnstile.Call) error {
			if call.Actor.Kind == fsm.ActorUser {
				return errors.New("read-only")
			}
			return nil
		})
		r := w.proxy(setup{options: []turnstile.Option{noUsers}}).create(modes("ask"))
		r.editor.say(click(r.ask("0"), "yes"), request("1", "session/set_mode", `{"sessionId":"s1","modeId":"code"}`))
		r.editor.hears("error 1")
		r.agent.hears()
		w.audits("pending/")
	})
}

func TestTheTraceOfAPromptReachesItsRequests(t *testing.T) {
	inWorld(t, func(w *world) {
		const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		r := w.proxy(setup{}).create(modes("ask"))
		r.editor.say(request("1", "session/prompt", `{"sessionId":"s1","_meta":{"traceparent":"`+trace+`"}}`))
		r.ask("0")
		equal(t, w.state().Pending[0].Trace, trace)
	})
}

func TestManyAgentsShareOneHost(t *testing.T) {
	inWorld(t, func(w *world) {
		proxy := acp.Proxy{Host: w.host(w.log)}
		var agents []*peer
		for i := range 20 {
			_, editor := newPeer(t)
			agent, pipes := newPeer(w.T)
			go func() { _ = proxy.Run(w.Context(), editor, pipes) }()
			agent.say(strings.Replace(permission("0"), "s1", fmt.Sprint("s", i), 1))
			agents = append(agents, agent)
		}
		other := w.host(w.log)
		for i, agent := range agents {
			w.must(other.Session(fmt.Sprint("s", i)).Allow(w.Context(), "p1"))
			agent.hears("reply 0 yes")
			w.must(agent.out.Close())
		}
		synctest.Wait()
	})
}

func TestAnInvalidProxyFailsAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, proxy := range []acp.Proxy{{}, {Host: w.host(w.log), Policy: fsm.SetPolicy{Ceiling: new(fsm.Level("high"))}}} {
			if err := proxy.Run(w.Context(), acp.Peer{}, acp.Peer{}); !errors.Is(err, fsm.ErrInvalid) {
				t.Errorf("got %v, want ErrInvalid", err)
			}
		}
	})
}
