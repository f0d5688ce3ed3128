package acp_test

import (
	"bufio"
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
	"github.com/turnstile/turnstile/adapters/acp"
	"github.com/turnstile/turnstile/eventlog"
	"github.com/turnstile/turnstile/eventlog/memlog"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/testkit"
)

func TestMain(m *testing.M) {
	actAsAgentIfAsked()
	goleak.VerifyTestMain(m)
}

// world is a log, and a host elsewhere that reads and answers. Its time is virtual.
type world struct {
	*testing.T
	log    eventlog.Log
	remote *turnstile.Session
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, log: memlog.New()}
		w.remote = w.host(w.log).Session("s1")
		test(w)
	})
}

func (w *world) host(log eventlog.Log, options ...turnstile.Option) *turnstile.Host {
	return testkit.NewHost(w.T, log, options...)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
	synctest.Wait()
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) state() fsm.State {
	w.Helper()
	state, err := w.remote.State(w.Context())
	w.must(err)
	return state
}

// audits checks each request as "outcome/what the agent was told".
func (w *world) audits(want ...string) {
	w.Helper()
	entries, err := w.remote.Audit(w.Context())
	w.must(err)
	var got []string
	for _, entry := range entries {
		got = append(got, string(entry.Outcome)+"/"+entry.Told)
	}
	equal(w.T, got, want)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	testkit.Same(t, got, want)
}

// rig is a running proxy, with the test as its editor and its agent.
type rig struct {
	*world
	cable         *testkit.Cable
	editor, agent *peer
	done          chan error
	own           *turnstile.Host
	shutDown      context.CancelFunc
}

type setup struct {
	name       string
	version    int
	policy     fsm.SetPolicy
	options    []turnstile.Option
	profiles   []acp.Profile
	remoteOnly bool
}

func (w *world) proxy(s setup) *rig {
	r := &rig{world: w, cable: &testkit.Cable{Log: w.log}, done: make(chan error, 1)}
	var editor, agent acp.Peer
	r.editor, editor = newPeer(w.T)
	r.agent, agent = newPeer(w.T)
	proxy := acp.Proxy{Host: w.host(r.cable, s.options...), Policy: s.policy, Profiles: s.profiles, RemoteOnly: s.remoteOnly}
	var ctx context.Context
	ctx, r.shutDown = context.WithCancel(context.Background())
	r.own = proxy.Host
	go func() { r.done <- proxy.Run(ctx, editor, agent); close(r.done) }()
	w.Cleanup(r.crash)
	r.call("initialize", `{}`, fmt.Sprintf(`{"protocolVersion":%d,"agentInfo":{"name":%q}}`, max(1, s.version), s.name))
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

// call makes a request of the editor's and answers it, and expects both to pass.
func (r *rig) call(method, params, result string) {
	r.Helper()
	r.editor.say(request("99", method, params))
	r.agent.hears(method)
	r.agent.say(reply("99", result))
	r.editor.first("reply 99")
}

func (r *rig) create(settings string) *rig {
	r.Helper()
	r.call("session/new", `{"cwd":"/work"}`, `{"sessionId":"s1",`+settings+`}`)
	return r
}

func (r *rig) load(settings string) *rig {
	r.Helper()
	r.call("session/load", `{"sessionId":"s1","cwd":"/work"}`, `{`+settings+`}`)
	return r
}

func (r *rig) beginTurn() {
	r.Helper()
	r.editor.say(prompt("50"))
	r.agent.hears("session/prompt")
}

// ask raises a request and returns the id of the editor's dialog.
func (r *rig) ask(id string) string {
	r.Helper()
	r.agent.say(permission(id))
	return r.editor.hears("session/request_permission")[0].Get("id").Raw
}

func modes(current string) string {
	return `"modes":{"currentModeId":"` + current + `","availableModes":[` +
		`{"id":"ask","name":"Ask"},{"id":"architect","name":"Architect"},{"id":"code","name":"Code"}]}`
}

func selectOption(id, category, value string, choices ...string) string {
	var offered []string
	for _, choice := range choices {
		offered = append(offered, fmt.Sprintf(`{"value":%q,"name":%[1]q}`, choice))
	}
	return fmt.Sprintf(`{"id":%q,"name":%[1]q,"category":%q,"type":"select","currentValue":%q,"options":[%s]}`,
		id, category, value, strings.Join(offered, ","))
}

func options(model, effort, mode string, fast bool) string {
	option := selectOption
	return fmt.Sprintf(`"configOptions":[%s,{"id":"fast","name":"Fast","type":"boolean","currentValue":%t},%s,%s]`,
		option("style", "mode", mode, "ask", "architect", "code"), fast,
		option("llm", "model", model, "small", "large"), option("effort", "thought_level", effort, "low", "high"))
}

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

func notify(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func reply(id, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

func failure(id string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32602,"message":"No"}}`, id)
}

func update(kind, fields string) string {
	return notify("session/update", fmt.Sprintf(`{"sessionId":"s1","update":{"sessionUpdate":%q,%s}}`, kind, fields))
}

func modeUpdate(mode string) string {
	return update("current_mode_update", `"currentModeId":"`+mode+`"`)
}
func prompt(id string) string { return request(id, "session/prompt", `{"sessionId":"s1","prompt":[]}`) }
func cancel() string          { return notify("session/cancel", `{"sessionId":"s1"}`) }

const answers = `"options":[{"optionId":"always","name":"Always","kind":"allow_always"},` +
	`{"optionId":"yes","name":"Yes","kind":"allow_once"},{"optionId":"no","name":"No","kind":"reject_once"}]`

func permission(id string) string {
	return request(id, "session/request_permission",
		`{"sessionId":"s1","toolCall":{"toolCallId":"c1","title":"make","kind":"execute"},`+answers+`}`)
}

func click(dialog, option string) string {
	return reply(dialog, `{"outcome":{"outcome":"selected","optionId":"`+option+`"}}`)
}

// peer is the test's end of an editor or an agent.
type peer struct {
	t   *testing.T
	out io.WriteCloser

	mu    sync.Mutex
	inbox []string
	all   []string
}

func newPeer(t *testing.T) (*peer, acp.Peer) {
	fromPeer, out := io.Pipe()
	in, toPeer := io.Pipe()
	p := &peer{t: t, out: out}
	go func() {
		reader := bufio.NewReader(in)
		for line, _ := reader.ReadString('\n'); line != ""; line, _ = reader.ReadString('\n') {
			p.mu.Lock()
			p.inbox, p.all = append(p.inbox, line), append(p.all, line)
			p.mu.Unlock()
		}
	}()
	return p, acp.Peer{Reader: fromPeer, Writer: toPeer}
}

func (p *peer) say(lines ...string) {
	p.t.Helper()
	if _, err := io.WriteString(p.out, strings.Join(lines, "\n")+"\n"); err != nil {
		p.t.Fatal(err)
	}
	synctest.Wait()
}

func (p *peer) take(most int) []string {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	lines := p.inbox[:min(most, len(p.inbox))]
	p.inbox = p.inbox[len(lines):]
	return lines
}

// hears checks the gist of all that has arrived since the last look.
func (p *peer) hears(want ...string) []gjson.Result {
	p.t.Helper()
	return p.check(p.take(1<<30), want)
}

func (p *peer) first(want string) {
	p.t.Helper()
	p.check(p.take(1), []string{want})
}

func (p *peer) check(lines, want []string) (messages []gjson.Result) {
	p.t.Helper()
	var got []string
	for _, line := range lines {
		messages, got = append(messages, gjson.Parse(line)), append(got, gist(gjson.Parse(line)))
	}
	equal(p.t, got, want)
	return messages
}

func gist(m gjson.Result) string {
	var words []string
	switch {
	case m.Get("error").Exists():
		words = []string{"error", m.Get("id").Raw}
	case m.Get("result").Exists():
		words = []string{"reply", m.Get("id").Raw}
	}
	for _, path := range []string{
		"method", "params.update.sessionUpdate", "params.update.currentModeId", "params.configId", "params.value",
		"result.outcome.optionId", `result.outcome.[outcome].#(=="cancelled")`, "result.stopReason",
	} {
		if value := m.Get(path).String(); value != "" {
			words = append(words, value)
		}
	}
	// The proxy's own sets have string ids.
	if value := m.Get("params.modeId").Str + m.Get("params.modelId").Str; value != "" && m.Get("id").Type == gjson.String {
		words = append(words, value)
	}
	return strings.Join(words, " ")
}

// obey expects a set of the proxy's, and answers it.
func (r *rig) obey(want, result string) {
	r.Helper()
	r.agent.say(reply(r.agent.hears(want)[0].Get("id").Raw, result))
}
