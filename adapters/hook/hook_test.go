package hook_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/hook"
	"github.com/turnstile/turnstile/adapters/httpapi"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
	"github.com/turnstile/turnstile/projections"
)

const session = "a/../b"

// rig is a hook, and a host from which a person answers.
type rig struct {
	*testing.T
	agent hook.Agent
	hook  hook.Hook
	host  *turnstile.Host
	// down makes the server answer as a load balancer with no instance does.
	down, refused atomic.Int32
}

func newRig(t *testing.T, agent hook.Agent, remote bool) *rig {
	r := &rig{T: t, agent: agent, host: testkit.NewHost(t, testkit.NewLog(t), turnstile.WithActor(fsm.Actor{Kind: fsm.ActorUser, ID: "lead"}))}
	if !remote {
		r.hook.Host = testkit.NewHost(t, r.host.Log(), turnstile.WithoutSweep())
		return r
	}
	laptop := httpapi.Identity{Actor: fsm.Actor{Kind: fsm.ActorAgent, ID: "laptop"}, Access: httpapi.AccessAgent}
	tokens := testkit.Must(httpapi.Tokens(httpapi.Token{Secret: "secret", Identity: laptop}))
	api := testkit.Must(httpapi.New(r.host, httpapi.Config{Authenticate: tokens}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.down.Add(-1) >= 0 {
			r.refused.Add(1)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		api.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.hook.Server, r.hook.Token, r.hook.Client = server.URL+"/", "secret", server.Client()
	return r
}

// eachWay runs a test for both agents, on a host and through a server.
func eachWay(t *testing.T, test func(*rig)) {
	t.Parallel()
	for _, agent := range []hook.Agent{hook.Claude, hook.Codex} {
		for _, remote := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s remote=%t", agent, remote), func(t *testing.T) {
				t.Parallel()
				test(newRig(t, agent, remote))
			})
		}
	}
}

// event takes further fields as JSON text.
func (r *rig) event(name string, fields ...string) hook.Event {
	fields = append(fields, fmt.Sprintf(`"session_id": %q, "hook_event_name": %q`, session, name))
	for _, usual := range []string{`"cwd": "/repo"`, `"permission_mode": "default"`} {
		if key, _, _ := strings.Cut(usual, ":"); !strings.Contains(strings.Join(fields, ""), key) {
			fields = append(fields, usual)
		}
	}
	return testkit.Must(hook.Parse(r.agent, strings.NewReader("{"+strings.Join(fields, ",")+"}")))
}

func bash(command string) string {
	return fmt.Sprintf(`"tool_name": "Bash", "tool_input": {"command": %q}`, command)
}

func (r *rig) send(name string, fields ...string) string {
	r.Helper()
	reply, err := r.hook.Handle(r.Context(), r.event(name, fields...))
	testkit.OK(r, err)
	return strings.TrimSpace(string(reply))
}

// start returns once the hook waits. Its reply comes later.
func (r *rig) start(ctx context.Context, name string, fields ...string) <-chan string {
	r.Helper()
	h, waiting, reply := r.hook, make(chan struct{}), make(chan string, 1)
	h.Waiting = func(hook.Event) { close(waiting) }
	var running sync.WaitGroup
	r.Cleanup(running.Wait)
	running.Go(func() {
		text, _ := h.Handle(ctx, r.event(name, fields...))
		reply <- strings.TrimSpace(string(text))
	})
	select {
	case <-waiting:
	case text := <-reply:
		select {
		case <-waiting:
			reply <- text
		default:
			r.Fatalf("the hook did not wait, and printed %q", text)
		}
	}
	return reply
}

func (r *rig) do(command fsm.Command) fsm.State {
	r.Helper()
	return testkit.Must(r.host.Session(session).Do(r.Context(), command)).State
}

func (r *rig) rules(rules string) {
	testkit.Must(r.host.ApplyPolicy(r.Context(), []byte("rules: ["+rules+"]")))
}

// audits checks "OUTCOME TOLD" of each request, and that all readers of the audit agree.
func (r *rig) audits(want ...string) []projections.AuditEntry {
	r.Helper()
	s := r.host.Session(session)
	entries := testkit.Must(s.Audit(r.Context()))
	var got []string
	var all, paged []projections.AuditEntry
	for i, entry := range entries {
		got = append(got, strings.TrimSpace(string(entry.Outcome)+" "+entry.Told))
		paged = append(paged, testkit.Must(s.AuditPage(r.Context(), uint64(i), 1)).Items...)
	}
	for row, err := range r.host.Audit(r.Context(), projections.AuditQuery{}) {
		testkit.OK(r, err)
		all = append(all, row.AuditEntry)
	}
	testkit.Same(r, got, want)
	testkit.Same(r, string(testkit.Must(json.Marshal(paged))), string(testkit.Must(json.Marshal(entries))))
	testkit.Same(r, string(testkit.Must(json.Marshal(all))), string(testkit.Must(json.Marshal(entries))))
	return entries
}

func (r *rig) has(reply string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(reply, part) {
			r.Fatalf("the reply %q lacks %q", reply, part)
		}
	}
}

const (
	allowed = `{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"allow"}}}`
	blocked = `"permissionDecision":"deny"`
)

func TestASessionIsRecordedWithoutItsPromptsOrOutput(t *testing.T) {
	eachWay(t, func(r *rig) {
		owner := fsm.Actor{Kind: fsm.ActorUser, ID: "dev"}
		r.hook.For, r.hook.Labels = owner, map[string]string{"team": "red"}
		r.hook.Policy = fsm.SetPolicy{Ceiling: new(fsm.LevelAuto), Expire: new(time.Minute)}
		testkit.Same(r, r.send("UserPromptSubmit", `"prompt": "private", "model": "small"`), "")
		r.send("PostModelSwitch", `"to_model": "large"`)
		r.send("SessionStart", `"source": "compact"`)
		r.send("SubagentStop", `"agent_id": "a1", "permission_mode": "plan"`)
		r.send("PostToolUse", bash("ls"), `"tool_response": "private", "effort": {"level": "high"}`)
		state := r.do(fsm.Enforce{})
		testkit.Same(r, []any{state.Phase, state.Mode, state.Model, state.Thought.Value, state.Labels["team"], state.Owners[1], state.Policy},
			[]any{fsm.Running, "default", "large", "high", "red", owner, fsm.Policy{Ceiling: fsm.LevelAuto, Expire: time.Minute}})
		r.send("Stop", `"last_assistant_message": "private"`)
		testkit.Same(r, r.do(fsm.Enforce{}).Phase, fsm.Idle)
		r.send("SessionEnd")
		testkit.Same(r, r.do(fsm.Enforce{}).Phase, fsm.Closed)
		for event, err := range r.host.Session(session).Events(r.Context(), 0) {
			testkit.OK(r, err)
			if text := string(testkit.Must(json.Marshal(event))); strings.Contains(text, "private") {
				r.Error("stored:", text)
			}
		}
	})
}

func TestADenysReasonReachesTheModelAsText(t *testing.T) {
	eachWay(t, func(r *rig) {
		reply := r.start(r.Context(), "PermissionRequest", bash("make"))
		r.do(fsm.Answer{Permission: "p1", Effect: fsm.Deny, Reason: "Later.\x1b[2J"})
		testkit.Same(r, <-reply, `{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"deny","message":"Later.\\x1b[2J"}}}`)
		r.send("Stop")
		r.audits("denied deny")
	})
}

func TestRulesHoldAtTheGateAndACallIsAskedOnce(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.rules(`{name: keys, effect: deny, paths: ["keys/*", "**/*.pem"], reason: Not those.}, {name: push, effect: ask, commands: ["git push *"]}`)
		testkit.Same(r, r.send("PreToolUse", bash("cat id")), "")
		r.has(r.send("PreToolUse", bash("cat id"), `"cwd": "/repo/keys"`), blocked, "Not those.")

		reply := r.start(r.Context(), "PreToolUse", bash("git push"), `"tool_use_id": "c1"`)
		r.do(fsm.Answer{Permission: "p2", Effect: fsm.Allow})
		testkit.Same(r, strings.Contains(<-reply, `"allow"`), r.agent == hook.Claude)
		testkit.Same(r, r.send("PermissionRequest", `"tool_name": "Bash", "tool_input": {"description": "Ship it?", "command": "git push"}`), allowed)
		r.audits("denied deny", "allowed allow")
	})
}

func TestAnAnswerIsDeliveredOnceAHookHasCollectedIt(t *testing.T) {
	eachWay(t, func(r *rig) {
		s := r.host.Session(session)
		r.hook.Waiting = func(hook.Event) {
			r.do(fsm.Answer{Permission: "p1", Effect: fsm.Allow})
			testkit.Same(r, r.audits("allowed")[0].Delivered, projections.Undelivered)
			ctx, cancel := context.WithTimeout(r.Context(), 10*time.Millisecond)
			defer cancel()
			_, err := s.AwaitDelivery(ctx, "p1")
			testkit.Same(r, errors.Is(err, context.DeadlineExceeded), true)
		}
		testkit.Same(r, r.send("PermissionRequest", bash("make")), allowed)
		testkit.Same(r, testkit.Must(s.AwaitDelivery(r.Context(), "p1")), projections.Delivered)

		r.hook.Waiting = func(event hook.Event) {
			r.do(fsm.Answer{Permission: "p2", Effect: fsm.Allow})
			testkit.OK(r, r.hook.Leave(r.Context(), event))
		}
		r.has(r.send("PermissionRequest", bash("ls")), "too late")
		_, err := s.AwaitDelivery(r.Context(), "p2")
		r.has(fmt.Sprint(err), "never will be")
	})
}

func TestADenyThatRacesTheTerminalIsNotAwaited(t *testing.T) {
	t.Parallel()
	r := newRig(t, hook.Claude, false)
	r.hook.Waiting = func(hook.Event) { r.do(fsm.Answer{Permission: "p1", Effect: fsm.Deny}) }
	r.send("PermissionRequest", bash("make"))
	testkit.Same(t, testkit.Must(r.host.Session(session).AwaitDelivery(t.Context(), "p1")), projections.DeliveryUnknown)
	r.send("PostToolUse", bash("make"))
	testkit.Same(t, r.audits("cancelled")[0].Delivered, projections.Undelivered)
}

func TestAResumeTakesOverOnlyFromAProxyThatHasDied(t *testing.T) {
	for _, dies := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			log := testkit.NewLog(t)
			r := &rig{T: t, agent: hook.Claude, host: testkit.NewHost(t, log, turnstile.WithoutSweep())}
			r.hook.Host = r.host
			cable := &testkit.Cable{Log: log}
			proxy := testkit.NewHost(t, cable, turnstile.WithoutSweep())
			testkit.Must(proxy.Session(session).Attach(t.Context(), fsm.Attach{Report: fsm.Report{Mode: "default", Level: fsm.LevelAsk}}))
			cable.Cut.Store(dies)
			defer cable.Cut.Store(false)
			r.send("SessionStart", `"source": "resume"`)
			testkit.Same(t, r.do(fsm.Enforce{}).Link.Live, !dies)
			r.hook.Waiting = func(hook.Event) { r.do(fsm.Answer{Permission: "p1", Effect: fsm.Deny}) }
			testkit.Same(t, r.send("PreToolUse", bash("make"), `"permission_mode": "bypassPermissions"`) != "", dies)
		})
	}
}

func TestAPatchIsOneCallThoughCodexTrimsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, hook.Codex, false)
	r.send("SessionStart")
	r.do(fsm.Set{Setting: fsm.SettingMode, Value: "plan"})
	const patch = `"tool_name": "apply_patch", "tool_input": {"command": "*** Begin Patch\n*** Delete File: old.txt\n*** End Patch%s"}`
	reply := r.start(t.Context(), "PreToolUse", fmt.Sprintf(patch, `\n`))
	r.do(fsm.Answer{Permission: "p1", Effect: fsm.Allow})
	testkit.Same(t, <-reply, "")
	testkit.Same(t, r.send("PermissionRequest", fmt.Sprintf(patch, "")), allowed)
}

func TestTheServerIsToldWhereALinkLeads(t *testing.T) {
	t.Parallel()
	r, dir := newRig(t, hook.Claude, true), testkit.Must(filepath.EvalSymlinks(t.TempDir()))
	link, target := filepath.Join(dir, "notes"), filepath.Join(dir, "key")
	testkit.OK(t, os.WriteFile(target, nil, 0o600))
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	r.start(t.Context(), "PermissionRequest", fmt.Sprintf(`"tool_name": "Read", "tool_input": {"file_path": %q}`, link))
	testkit.Same(t, r.do(fsm.Enforce{}).Pending[0].Paths, []string{link, target})
}

func TestOnlyClaudeIsToldToStopByAFreeze(t *testing.T) {
	eachWay(t, func(r *rig) {
		testkit.Must(r.host.Freeze(r.Context(), fsm.Freeze{Reason: "A leak."}))
		reply := r.send("PreToolUse", bash("ls"))
		r.has(reply, blocked, "A leak.")
		testkit.Same(r, strings.Contains(reply, `"continue":false`), r.agent == hook.Claude)
		r.has(r.send("UserPromptSubmit"), `"decision":"block"`, "A leak.")
	})
}

func TestTheAuditClaimsNoAnswerThatTheTerminalOvertook(t *testing.T) {
	t.Parallel()
	r := newRig(t, hook.Claude, false)
	reply := r.start(t.Context(), "PermissionRequest", bash("make"))
	r.send("PostToolUse", bash("make"), `"tool_use_id": "c1"`)
	testkit.Same(t, <-reply, "")

	reply = r.start(t.Context(), "PermissionRequest", bash("make"))
	r.do(fsm.Answer{Permission: "p2", Effect: fsm.Deny})
	r.has(<-reply, "deny")
	r.audits("cancelled", "denied")
	r.start(t.Context(), "PermissionRequest", bash("ls"))
	r.send("PostToolUseFailure", bash("make"), `"tool_use_id": "c2"`)
	testkit.Same(t, r.audits("cancelled", "cancelled", "pending")[1].Reason, "denied by user:lead, but the agent had made the call without it")
}

func TestAQuestionIsLeftToTheTerminalAndAPlanIsAllowedWithItsInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, hook.Claude, false)
	testkit.Same(t, r.send("PermissionRequest", `"tool_name": "AskUserQuestion", "tool_input": {"questions": []}`), "")
	reply := r.start(t.Context(), "PermissionRequest", `"tool_name": "ExitPlanMode", "tool_input": {"plan": "Rest."}`)
	r.do(fsm.Answer{Permission: "p1", Effect: fsm.Allow})
	r.has(<-reply, `"behavior":"allow","updatedInput":{"plan":"Rest."}`)
}

func TestAnInterruptedGateDeniesAndCancelsEvenIfErrorsPass(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.hook.PassOnError, r.hook.Policy.Ceiling = true, new(fsm.LevelPlan)
		ctx, interrupt := context.WithCancel(r.Context())
		reply := r.start(ctx, "PreToolUse", bash("make"))
		interrupt()
		r.has(<-reply, blocked, "decided: the hook was stopped before it had an answer")
		r.audits("cancelled")
	})
}

func TestARequestExpiresWithNoOtherHost(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.hook.Policy.Expire = new(time.Millisecond)
		r.has(r.send("PermissionRequest", bash("make")), "nobody answered")
	})
}

func TestParallelCallsEachGetTheirOwnAnswer(t *testing.T) {
	eachWay(t, func(r *rig) {
		const calls = 8
		var hooks sync.WaitGroup
		for i := range calls {
			hooks.Go(func() {
				reply, err := r.hook.Handle(r.Context(), r.event("PermissionRequest", bash(fmt.Sprint("job ", i))))
				if err != nil || !strings.Contains(string(reply), fmt.Sprint("No job ", i)) {
					r.Errorf("job %d got %s (%v)", i, reply, err)
				}
			})
		}
		for state, err := range r.host.Session(session).States(r.Context()) {
			testkit.OK(r, err)
			if len(state.Pending) < calls {
				continue
			}
			for _, request := range state.Pending {
				r.do(fsm.Answer{Permission: request.ID, Effect: fsm.Deny, Reason: "No " + request.Command})
			}
			break
		}
		hooks.Wait()
	})
}

func TestAWaitOutlastsARestartOfTheServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, hook.Codex, true)
	r.hook.Waiting = func(hook.Event) {
		r.down.Store(2)
		r.do(fsm.Answer{Permission: "p1", Effect: fsm.Allow})
	}
	testkit.Same(t, r.send("PermissionRequest", bash("make")), allowed)
	testkit.Same(t, r.refused.Load(), 2)
}

func TestWhatCannotBeDecidedIsDeniedUnlessErrorsPass(t *testing.T) {
	t.Parallel()
	r := newRig(t, hook.Claude, true)
	r.hook.Token = "stale"
	for name, want := range map[string]string{"PreToolUse": blocked, "PermissionRequest": `"behavior":"deny"`, "UserPromptSubmit": "", "Stop": ""} {
		for _, r.hook.PassOnError = range []bool{false, true} {
			reply, err := r.hook.Handle(t.Context(), r.event(name, bash("make")))
			r.has(fmt.Sprint(err), "401", "not known")
			testkit.Same(t, len(reply) > 0, want != "" && !r.hook.PassOnError)
			if len(reply) > 0 {
				r.has(string(reply), want, "not known")
			}
		}
	}
}

func TestARefusalGivesOnlyItsCause(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.hook.Labels = map[string]string{"": "red"}
		reply, err := r.hook.Handle(r.Context(), r.event("PreToolUse", bash("make")))
		r.has(string(reply), `"Turnstile: the call is blocked, since it could not be decided: a label has no key"`)
		testkit.Same(r, fmt.Sprint(err), "a label has no key")
	})
}

func TestAServerThatIsNotTurnstileAllowsNothing(t *testing.T) {
	for _, body := range []string{"", "{}", "<html>", `{"action": "maybe"}`} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		r := &rig{T: t, agent: hook.Codex, hook: hook.Hook{Server: server.URL, Client: server.Client()}}
		reply, _ := r.hook.Handle(t.Context(), r.event("PreToolUse", bash("make")))
		server.Close()
		r.has(string(reply), blocked, "URL")
	}
}

func TestAMalformedEventIsTakenForACall(t *testing.T) {
	r := &rig{T: t}
	for text, want := range map[string]string{
		``: "not JSON", `{"session_id": "s"} {}`: "not JSON", `[]`: "hook_event_name", `{"hook_event_name": "PreToolUse"}`: "session_id",
		`{"session_id": "s", "hook_event_name": "PreToolUse"}`: "tool_name",
	} {
		event, err := hook.Parse(hook.Codex, strings.NewReader(text))
		r.has(string(r.hook.Fail(event, err)), blocked, want)
	}
	event, err := hook.Parse(hook.Claude, strings.NewReader(`{"hook_event_name": "Stop", "session_id": 7}`))
	testkit.Same(t, r.hook.Fail(event, err), nil)
}
