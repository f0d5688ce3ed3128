package claude_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/claude"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a log, and a host elsewhere that reads and answers. Its time is virtual.
type world struct {
	*testing.T
	log    eventlog.Log
	host   *turnstile.Host
	remote *turnstile.Session
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, log: memlog.New()}
		w.host = testkit.NewHost(t, w.log)
		w.remote = w.host.Session("s1")
		test(w)
	})
}

func (w *world) must(err error) {
	w.Helper()
	testkit.OK(w, err)
	synctest.Wait()
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) state() fsm.State { return testkit.Must(w.remote.State(w.Context())) }

func (w *world) apply(policy string) {
	w.Helper()
	_, err := w.host.ApplyPolicy(w.Context(), []byte(policy))
	w.must(err)
}

// audits checks each request as "outcome/mechanism".
func (w *world) audits(want ...string) {
	w.Helper()
	var got []string
	for _, entry := range testkit.Must(w.remote.Audit(w.Context())) {
		got = append(got, string(entry.Outcome)+"/"+string(entry.Via))
	}
	testkit.Same(w, got, want)
}

// peer is the test's end of a pair of pipes.
type peer struct {
	t   *testing.T
	out *io.PipeWriter

	mu    sync.Mutex
	heard []string
	ended bool
}

// newPeer keeps the lines that answer gives no reply to.
func newPeer(t *testing.T, answer func(line gjson.Result) (reply string)) (*peer, claude.Peer) {
	fromPeer, out := io.Pipe()
	in, toPeer := io.Pipe()
	p := &peer{t: t, out: out}
	go func() {
		lines := bufio.NewScanner(in)
		for lines.Scan() {
			p.mu.Lock()
			reply := answer(gjson.Parse(lines.Text()))
			if reply == "" {
				p.heard = append(p.heard, lines.Text())
			}
			p.mu.Unlock()
			if reply != "" {
				_, _ = io.WriteString(out, reply+"\n")
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ended = true
	}()
	return p, claude.Peer{Reader: fromPeer, Writer: toPeer}
}

func (p *peer) say(lines ...string) {
	for _, line := range lines {
		_, _ = io.WriteString(p.out, line+"\n")
		synctest.Wait()
	}
}

// hears checks all that has come since it was last called: a line for each part, which it contains.
func (p *peer) hears(parts ...string) (lines []gjson.Result) {
	p.t.Helper()
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	heard := p.heard
	p.heard = nil
	if len(heard) != len(parts) {
		p.t.Fatalf("heard %d lines, want %q:\n%s", len(heard), parts, strings.Join(heard, "\n"))
	}
	for i, line := range heard {
		if !strings.Contains(line, parts[i]) {
			p.t.Fatalf("heard %s\nwant  %s", line, parts[i])
		}
		lines = append(lines, gjson.Parse(line))
	}
	return lines
}

// program answers controls as Claude Code does.
type program struct {
	session, mode, model, effort string
	hooks, permissions           gjson.Result
	// cwd is where its shell has gone.
	cwd string
	// stuck has it refuse a mode, and bare say that it calls no hook.
	stuck, bare bool
}

func (p *program) answer(line gjson.Result) string {
	request, id, result := line.Get("request"), line.Get("request_id").Str, `{}`
	switch request.Get("subtype").Str {
	case "initialize":
		p.hooks = request.Get("hooks.PreToolUse")
		result = fmt.Sprintf(`{"current_permission_mode":%q,"models":[{"value":"big","resolvedModel":"big-1","supportedEffortLevels":["low","high"]},{"value":"small","resolvedModel":"small-1"}]}`, p.mode)
	case "get_status":
		result = fmt.Sprintf(`{"sections":[{"rows":[{"label":"Version","value":"1"},{"label":"Session ID","value":%q},{"label":"cwd","value":%q}]}]}`, p.session, p.cwd)
	case "get_hooks_listing":
		if p.bare {
			result = `{"bareMode":{"exitHint":"unset CLAUDE_CODE_SIMPLE"}}`
		}
	case "get_settings":
		result = fmt.Sprintf(`{"applied":{"model":%q,"effort":%q}}`, p.model, p.effort)
	case "set_permission_mode":
		if p.stuck {
			return fmt.Sprintf(`{"type":"control_response","response":{"subtype":"error","request_id":%q,"error":"not now"}}`, id)
		}
		p.mode = request.Get("mode").Str
		return response(id, fmt.Sprintf(`{"mode":%q}`, p.mode)) + "\n" + status(p.mode)
	case "set_model":
		p.model = strings.TrimSuffix(request.Get("model").Str, "-1") + "-1"
		result = fmt.Sprintf(`{"model":%q}`, p.model)
	case "apply_flag_settings":
		if effort := request.Get("settings.effortLevel").Str; effort == "low" || effort == "high" {
			p.effort = effort
		}
		if permissions := request.Get("settings.permissions"); permissions.Exists() {
			p.permissions = permissions
		}
	default:
		return ""
	}
	return response(id, result)
}

// rig is a running proxy, with the test as its client and its agent.
type rig struct {
	*world
	cable         *testkit.Cable
	client, agent *peer
	program       *program
	done          chan error
	own           *turnstile.Host
	shutDown      context.CancelFunc
}

type setup struct {
	session, mode string
	ceiling       fsm.Level
	args          []string
	// silent leaves out the client's initialize, and nameless the session's id in the status.
	silent, nameless, stuck, remoteOnly bool
	dir                                 string
}

func (w *world) proxy(s setup) *rig {
	r := &rig{world: w, cable: &testkit.Cable{Log: w.log}, done: make(chan error, 1)}
	r.program = &program{session: cmp.Or(s.session, "s1"), mode: cmp.Or(s.mode, "default"), model: "big-1", effort: "low", stuck: s.stuck}
	if s.nameless {
		r.program.session = ""
	}
	var client, agent claude.Peer
	r.client, client = newPeer(w.T, func(gjson.Result) string { return "" })
	r.agent, agent = newPeer(w.T, r.program.answer)
	proxy := claude.Proxy{Host: testkit.NewHost(w.T, r.cable), RemoteOnly: s.remoteOnly}
	var ctx context.Context
	ctx, r.shutDown = context.WithCancel(context.Background())
	r.own = proxy.Host
	if s.ceiling != "" {
		proxy.Policy.Ceiling = &s.ceiling
	}
	launch := &exec.Cmd{Args: append([]string{"claude", "--input-format=stream-json", "--output-format=stream-json", "--permission-prompt-tool=stdio"}, s.args...), Dir: cmp.Or(s.dir, "/work"), Env: []string{}}
	go func() { r.done <- proxy.Run(ctx, client, agent, launch); close(r.done) }()
	w.Cleanup(r.crash)
	if !s.silent {
		r.client.say(control("i", `"subtype":"initialize"`))
		synctest.Wait()
		r.client.heard = nil
	}
	return r
}

// crash ends the agent.
func (r *rig) crash() {
	_ = r.agent.out.Close()
	if err := <-r.done; err != nil {
		r.Log("the proxy ended with:", err) // It does if the log is cut off.
	}
	synctest.Wait()
}

// inTurn has a prompt pass.
func (r *rig) inTurn() *rig {
	r.Helper()
	r.client.say(prompt("go"))
	r.agent.hears(prompt("go"))
	return r
}

// atGate has the agent call the proxy's hook, which is the last.
func (r *rig) atGate(id, tool, input string) {
	r.agent.say(control(id, fmt.Sprintf(`"subtype":"hook_callback","callback_id":%s,"input":{"tool_name":%q,"tool_input":%s,"tool_use_id":"use-%s","cwd":%q}`,
		r.program.hooks.Get("@reverse.0.hookCallbackIds.0").Raw, tool, input, id, r.program.cwd)))
}

func control(id, fields string) string {
	return fmt.Sprintf(`{"type":"control_request","request_id":%q,"request":{%s}}`, id, fields)
}

func response(id, result string) string {
	return fmt.Sprintf(`{"type":"control_response","response":{"subtype":"success","request_id":%q,"response":%s}}`, id, result)
}

func asks(id, tool, input string, more ...string) string {
	fields := fmt.Sprintf(`"subtype":"can_use_tool","tool_name":%q,"input":%s,"tool_use_id":"use-%s"`, tool, input, strings.TrimSuffix(id, "b"))
	return control(id, strings.Join(append([]string{fields}, more...), ","))
}

func command(text string) string { return fmt.Sprintf(`{"command":%q}`, text) }
func setMode(id, mode string) string {
	return control(id, fmt.Sprintf(`"subtype":"set_permission_mode","mode":%q`, mode))
}

func prompt(text string) string {
	return fmt.Sprintf(`{"type":"user","message":{"role":"user","content":%q}}`, text)
}

func status(mode string) string {
	return fmt.Sprintf(`{"type":"system","subtype":"status","permissionMode":%q}`, mode)
}

func turnBegins(session, mode string) string {
	return fmt.Sprintf(`{"type":"system","subtype":"init","session_id":%q,"cwd":"/work","permissionMode":%q,"model":"big-1"}`, session, mode)
}

const (
	turnEnds = `{"type":"result","subtype":"success","stop_reason":"end_turn"}`
	allow    = `{"behavior":"allow"}`
	deny     = `"behavior":"deny"`
	refused  = `"is_error":true`
)
