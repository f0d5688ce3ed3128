package codex_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/adapters/codex"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	open    = "never/danger-full-access"
	asking  = "on-request/read-only"
	strict  = "untrusted/read-only"
	working = "on-request/workspace-write"

	patience = time.Minute
)

// world is a log, and a host elsewhere that reads and answers.
type world struct {
	*testing.T
	log  eventlog.Log
	host *turnstile.Host
	// settle waits until all is quiet, where time is virtual.
	settle func()
}

// inWorld runs a test in virtual time, which a socket cannot take part in.
func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, synctest.Wait)) })
}

func newWorld(t *testing.T, settle func()) *world {
	w := &world{T: t, log: testkit.NewLog(t), settle: settle}
	w.host = testkit.NewHost(t, w.log)
	return w
}

func (w *world) do(session string, command fsm.Command, options ...turnstile.CallOption) {
	w.Helper()
	_, err := w.host.Session(session).Do(w.Context(), command, options...)
	testkit.OK(w, err)
	w.settle()
}

func (w *world) set(setting, value string) {
	w.Helper()
	w.do("t1", fsm.Set{Setting: setting, Value: value}, turnstile.Wait(patience))
}

func (w *world) apply(policy string) {
	w.Helper()
	w.do(fsm.NamespaceID, fsm.ApplyPolicy{Text: policy})
}

func (w *world) state(session string) fsm.State {
	w.settle()
	return testkit.Must(w.host.Session(session).State(w.Context()))
}

func (w *world) until(session string, holds func(fsm.State) bool) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	defer cancel()
	for state, err := range w.host.Session(session).States(ctx) {
		testkit.OK(w, err)
		if holds(state) {
			return
		}
	}
}

// audits checks each request of t1 as "outcome/mechanism".
func (w *world) audits(want ...string) {
	w.Helper()
	w.settle()
	var got []string
	for _, entry := range testkit.Must(w.host.Session("t1").Audit(w.Context())) {
		got = append(got, string(entry.Outcome)+"/"+string(entry.Via))
	}
	testkit.Same(w, got, want)
}

// peer is the test's end of a pair of pipes.
type peer struct {
	world *world
	out   *io.PipeWriter
	heard chan string
}

// newPeer keeps the lines that answer has no reply to.
func newPeer(w *world, answer func(line gjson.Result) (reply string)) (*peer, codex.Peer) {
	fromPeer, out := io.Pipe()
	in, toPeer := io.Pipe()
	p := &peer{world: w, out: out, heard: make(chan string, 256)}
	go func() {
		for lines := bufio.NewScanner(in); lines.Scan(); {
			if reply := answer(gjson.Parse(lines.Text())); reply != "" {
				_, _ = io.WriteString(out, reply+"\n")
			} else {
				p.heard <- lines.Text()
			}
		}
	}()
	return p, codex.Peer{Reader: fromPeer, Writer: toPeer}
}

func (p *peer) say(lines ...string) {
	for _, line := range lines {
		_, _ = io.WriteString(p.out, line+"\n")
		p.world.settle()
	}
}

// hears takes the next line, which must contain each part.
func (p *peer) hears(parts ...string) gjson.Result {
	p.world.Helper()
	select {
	case line := <-p.heard:
		for _, part := range parts {
			if !strings.Contains(line, part) {
				p.world.Fatalf("heard %s\nwant  %s", line, part)
			}
		}
		return gjson.Parse(line)
	case <-time.After(patience):
		p.world.Fatalf("heard nothing, want %q", parts)
		return gjson.Result{}
	}
}

// skipTo passes over the lines before the first that has mark, which must contain words.
func (p *peer) skipTo(mark, words string) {
	p.world.Helper()
	line := ""
	for !strings.Contains(line, mark) {
		line = p.hears().Raw
	}
	if !strings.Contains(line, words) {
		p.world.Fatalf("heard %s\nwant  %s", line, words)
	}
}

func (p *peer) hearsNothing() {
	p.world.Helper()
	p.world.settle()
	if len(p.heard) > 0 {
		p.world.Fatalf("heard %s, want nothing", <-p.heard)
	}
}

// program answers as Codex's app-server does, but leaves turns to the test.
type program struct {
	mu      sync.Mutex
	threads map[string]*programThread
	// initialize and opening are the params that it last got for those.
	initialize, opening gjson.Result
	setup
}

type programThread struct {
	approval, sandbox, reviewer, model, effort, collaboration string
}

var sandboxTypes = map[string]string{
	"read-only": "readOnly", "workspace-write": "workspaceWrite", "danger-full-access": "dangerFullAccess",
	":read-only": "readOnly", ":danger-full-access": "dangerFullAccess",
}

func (t *programThread) take(params gjson.Result) {
	field := func(path string) string { return params.Get(path).Str }
	t.approval = cmp.Or(field("approvalPolicy"), field("config.approval_policy"), t.approval)
	t.sandbox = cmp.Or(field("sandboxPolicy.type"), sandboxTypes[cmp.Or(field("sandbox"), field("permissions"), field("config.sandbox_mode"))], t.sandbox)
	t.reviewer, t.model, t.effort = cmp.Or(field("approvalsReviewer"), t.reviewer), cmp.Or(field("model"), t.model), cmp.Or(field("effort"), t.effort)
	if mode := field("collaborationMode.mode"); mode != "" {
		t.collaboration, t.model, t.effort = mode, field("collaborationMode.settings.model"), field("collaborationMode.settings.reasoning_effort")
	}
}

func (t *programThread) fields(sandbox, effort string) string {
	value := "null"
	if t.effort != "" {
		value = fmt.Sprintf("%q", t.effort)
	}
	return fmt.Sprintf(`"approvalPolicy":%q,%q:{"type":%q},"approvalsReviewer":%q,"model":%q,%q:%s,"collaborationMode":{"mode":%q}`,
		t.approval, sandbox, t.sandbox, t.reviewer, t.model, effort, value, t.collaboration)
}

func (p *program) thread(id string) *programThread {
	if p.threads[id] == nil {
		p.threads[id] = &programThread{"on-request", "workspaceWrite", "user", "big", "", "default"}
	}
	return p.threads[id]
}

func (p *program) answer(line gjson.Result) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	id, params := line.Get("id").Raw, line.Get("params")
	thread := params.Get("threadId").Str
	switch method := line.Get("method").Str; method {
	case "initialize":
		p.initialize = params
		return result(id, `{"codexHome":"/home/me/.codex"}`)
	case "config/read":
		return result(id, `{"layers":[{"name":{"type":"sessionFlags"},"config":`+cmp.Or(p.launchConfig, "{}")+`}]}`)
	case "configRequirements/read":
		return result(id, `{"requirements":`+cmp.Or(p.requirements, "null")+`}`)
	case "experimentalFeature/list":
		return result(id, fmt.Sprintf(`{"data":[{"name":"hooks","enabled":%t}]}`, p.opening.Get(`config.features\.hooks`).Type != gjson.False))
	case "model/list":
		return result(id, `{"data":[{"model":"big","supportedReasoningEfforts":[{"reasoningEffort":"high"}]},{"model":"small","supportedReasoningEfforts":[{"reasoningEffort":"high"}]}]}`)
	case "thread/read":
		if parent, isChild := strings.CutSuffix(thread, "-child"); isChild {
			*p.thread(thread) = *p.thread(parent)
			return result(id, fmt.Sprintf(`{"thread":{"id":%q,"parentThreadId":%q,"cwd":"/work","status":{"type":"active"}}}`, thread, parent))
		}
		return failure(id, "no such thread")
	case "thread/start", "thread/resume", "thread/fork":
		if thread == "gone" {
			return failure(id, "no such thread")
		}
		if method != "thread/resume" {
			thread = fmt.Sprintf("t%d", len(p.threads)+1)
		}
		p.opening = params
		p.thread(thread).take(params)
		return result(id, fmt.Sprintf(`{"thread":{"id":%q},"cwd":"/work",%s}`, thread, p.thread(thread).fields("sandbox", "reasoningEffort")))
	case "thread/settings/update":
		if p.stuck || strings.HasSuffix(thread, "-child") || params.Get("approvalPolicy").Str == "sometimes" || params.Get("model").Str == "withdrawn" {
			return failure(id, "not that")
		}
		before := *p.thread(thread)
		p.thread(thread).take(params)
		if *p.thread(thread) == before {
			return result(id, `{}`)
		}
		return result(id, `{}`) + "\n" + notice("thread/settings/updated", thread, `"threadSettings":{`+p.thread(thread).fields("sandboxPolicy", "effort")+`}`)
	}
	return ""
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
	ceiling fsm.Level
	// capabilities are the client's. By default it asks for no experimental API.
	capabilities               string
	launchConfig, requirements string
	// gated gives the proxy a gate, and stuck has Codex refuse updates.
	gated, stuck bool
	remoteOnly   bool
}

func (w *world) proxy(s setup) *rig {
	w.Helper()
	r := &rig{world: w, cable: &testkit.Cable{Log: w.log}, done: make(chan error, 1)}
	r.program = &program{threads: map[string]*programThread{}, setup: s}
	var client, agent codex.Peer
	r.client, client = newPeer(w, func(gjson.Result) string { return "" })
	r.agent, agent = newPeer(w, r.program.answer)
	proxy := codex.Proxy{Host: testkit.NewHost(w.T, r.cable), RemoteOnly: s.remoteOnly}
	var ctx context.Context
	ctx, r.shutDown = context.WithCancel(context.Background())
	r.own = proxy.Host
	if s.ceiling != "" {
		proxy.Policy.Ceiling = &s.ceiling
	}
	if s.gated {
		proxy.GateCommand = []string{"the gate"}
	}
	go func() {
		r.done <- proxy.Run(ctx, client, agent)
		close(r.done)
	}()
	w.Cleanup(r.crash)
	r.client.say(`{"id":0,"method":"initialize","params":{"clientInfo":{"name":"test"},"capabilities":` + cmp.Or(s.capabilities, "null") + `}}`)
	r.client.hears("codexHome")
	return r
}

// crash ends the agent.
func (r *rig) crash() {
	_ = r.agent.out.Close()
	if err := <-r.done; err != nil {
		r.Log("the proxy ended with:", err) // It does if the log is cut off.
	}
}

func (r *rig) opens(method string, fields ...string) *rig {
	r.Helper()
	r.client.say(`{"id":"open","method":"` + method + `","params":{` + strings.Join(fields, ",") + `}}`)
	r.client.hears(`"id":"open"`, `"thread"`)
	return r
}

func (r *rig) started(mode string) *rig {
	r.Helper()
	return r.opens("thread/start", launched(mode))
}

func (r *rig) resumed(mode string) *rig {
	r.Helper()
	return r.opens("thread/resume", `"threadId":"t1"`, launched(mode))
}

// inTurn has a prompt pass, and its turn start.
func (r *rig) inTurn() *rig {
	r.Helper()
	r.client.say(prompt())
	r.agent.hears(prompt())
	r.relay(notice("turn/started", "t1", `"turn":{"id":"turn1"}`))
	return r
}

func (r *rig) endTurn() {
	r.Helper()
	r.relay(notice("turn/completed", "t1", `"turn":{"id":"turn1","status":"completed"}`))
}

// relay has the client hear a line of the agent's unchanged.
func (r *rig) relay(line string) {
	r.Helper()
	r.agent.say(line)
	r.client.hears(line)
}

// runsIn takes the next prompt as Codex would, and checks the settings of its turn.
func (r *rig) runsIn(mode string, more ...string) {
	r.Helper()
	params := r.agent.hears("turn/start").Get("params")
	r.program.mu.Lock()
	thread := r.program.thread(params.Get("threadId").Str)
	thread.take(params)
	fields := thread.fields("sandboxPolicy", "effort")
	r.program.mu.Unlock()
	for _, part := range append(more, carried(mode)) {
		if !strings.Contains(fields, part) {
			r.Fatalf("the turn has %s\nwant %s", fields, part)
		}
	}
}

func launched(mode string) string {
	approval, sandbox, _ := strings.Cut(mode, "/")
	return fmt.Sprintf(`"approvalPolicy":%q,"sandbox":%q`, approval, sandbox)
}

func carried(mode string) string {
	approval, sandbox, _ := strings.Cut(mode, "/")
	return fmt.Sprintf(`"approvalPolicy":%q,"sandboxPolicy":{"type":%q}`, approval, sandboxTypes[sandbox])
}

func request(id, method, thread string, fields ...string) string {
	return fmt.Sprintf(`{"id":%s,"method":%q,"params":{%s}}`, id, method, strings.Join(append([]string{fmt.Sprintf(`"threadId":%q`, thread)}, fields...), ","))
}

func notice(method, thread, fields string) string {
	return fmt.Sprintf(`{"method":%q,"params":{"threadId":%q,%s}}`, method, thread, fields)
}

func result(id, value string) string { return `{"id":` + id + `,"result":` + value + `}` }
func failure(id, words string) string {
	return fmt.Sprintf(`{"id":%s,"error":{"message":%q}}`, id, words)
}
func decide(id, decision string) string {
	return result(id, fmt.Sprintf(`{"decision":%q}`, decision))
}

func prompt(fields ...string) string {
	return request(`"go"`, "turn/start", "t1", append(fields, `"input":[{"type":"text","text":"Go."}]`)...)
}

func update(fields ...string) string {
	return request(`"set"`, "thread/settings/update", "t1", fields...)
}

func asks(id, command string, more ...string) string {
	fields := fmt.Sprintf(`"turnId":"turn1","itemId":"call%s","cwd":"/work","command":%q`, id, "/bin/bash -lc '"+command+"'")
	return request(id, "item/commandExecution/requestApproval", "t1", append(more, fields)...)
}

func resolved(id string) string { return notice("serverRequest/resolved", "t1", `"requestId":`+id) }

const (
	refused = `"error"`
	warning = `"method":"warning"`
)
