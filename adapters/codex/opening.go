package codex

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
)

// needed lists the notifications that the proxy reads.
var needed = []string{
	methodUpdated, methodStatus, methodClosed, methodArchived, methodDeleted,
	methodTurnStarted, methodTurnCompleted, methodItemStarted, methodItemCompleted, methodResolved,
}

// experimental lists the notifications that only a client of the experimental API gets.
var experimental = []string{methodUpdated}

// initialize asks for the experimental API, without which no setting can be changed between
// turns, and for the notifications that the proxy needs. The client gets what it asked for.
func (c *connection) initialize(m message) string {
	const optOut = "capabilities.optOutNotificationMethods"
	params, unwanted := m.Params.Raw, texts(m.Params.Get(optOut))
	if !m.Params.IsObject() || c.surveyed {
		return m.Raw
	}
	asked := slices.Clone(unwanted)
	if !m.Params.Get("capabilities").IsObject() {
		params = rawjson.With(params, "capabilities", "{}")
	}
	if m.Params.Get("capabilities.experimentalApi").Type != gjson.True {
		params, unwanted = rawjson.With(params, "capabilities.experimentalApi", "true"), append(unwanted, experimental...)
	}
	clear(c.hidden)
	kept := []string{}
	for _, method := range unwanted {
		c.hidden[method] = true
		if !slices.Contains(needed, method) {
			kept = append(kept, method)
		}
	}
	if !slices.Equal(kept, asked) {
		params = rawjson.With(params, optOut, rawjson.Encode(kept))
	}
	return m.withParams(params)
}

// survey asks, before the first thread, what Codex was launched with and what it offers.
func (c *connection) survey() {
	c.surveyed = true
	c.stalls += 2
	c.call(methodReadConfig, `{"includeLayers":true}`, probePatience, func(reply message) {
		if reply.IsError() {
			c.conn.Logger.Warn("hooks on Codex's command line, if it has any, are not kept", "error", reply.refusal())
		}
		c.hooks.launched = readLaunchedHooks(reply.Result)
		c.unstall()
	})
	c.call(methodRequirements, "", probePatience, func(reply message) {
		if reply.Result.Get("requirements.allowManagedHooksOnly").Bool() {
			c.ungated = "Codex's requirements allow only managed hooks"
		}
		c.unstall()
	})
	c.call(methodListModels, `{"includeHidden":true}`, updatePatience, func(reply message) {
		c.models = readModels(reply.Result)
		for _, t := range c.threads {
			t.offerModels()
		}
	})
}

// open takes a request that starts, resumes or forks a thread.
func (c *connection) open(m message) string {
	if !c.surveyed {
		c.backlog = slices.Insert(c.backlog, 0, m)
		c.survey()
		return ""
	}
	o := opening{connection: c, method: m.Method, source: m.thread(), asked: readMode(m.Params)}
	if o.asked == (mode{}) {
		o.asked = readConfiguredMode(m.Params.Get("config"))
	}
	if m.Method == methodResume && o.source != "" {
		o.loading = c.thread(o.source)
		o.loading.beginLoad()
	}
	c.await(m, o.answered)
	if c.socket == nil {
		return m.Raw
	}
	return m.withParams(c.hooks.addTo(m.Params.Raw))
}

// opening is such a request while Codex has it.
type opening struct {
	connection *connection
	method     string
	// source is the thread to resume or fork, and loading the one to resume.
	source  string
	loading *thread
	// asked is what the request says of the mode.
	asked mode
}

func (o opening) answered(reply message) string {
	if id := rawjson.Text(reply.Result.Get("thread.id")); id != "" {
		o.opened(o.connection.thread(id), reply.Result)
	}
	if o.loading != nil {
		o.loading.endLoad(errors.New(reply.refusal()))
	}
	return reply.Raw
}

func (o opening) opened(t *thread, result gjson.Result) {
	t.inForce, t.subscribed = readReported(result).over(t.inForce), true
	if o.method == methodStart {
		t.inForce.collaboration = cmp.Or(t.inForce.collaboration, collaborationDefault)
	}
	attach := readOpening(o.method, o.source, result)
	if t.parent != nil {
		t.reported(t.inForce) // A client resumes a sub-agent's thread only to follow it.
		return
	}
	t.adoptedBy(o.connection.threads[readParent(result)])
	if t.parent != nil {
		attach.How, attach.Parent, attach.Subagent = fsm.OpenedNew, t.parent.id, true
	}
	attach.Report = t.inForce.opening()
	t.habits.opened(o.asked, t.inForce, o.method != methodStart)
	t.checkHooks()
	t.attach(attach)
	if o.method != methodStart && o.asked != (mode{}) {
		t.keepIfNarrower(o.asked.over(t.inForce.mode))
	}
	o.connection.latest = t
	t.runWaiting(nil)
}

// readOpening reads the result that has a thread, all but its settings.
func readOpening(method, source string, result gjson.Result) fsm.Attach {
	attach := fsm.Attach{Agent: agentName, Cwd: rawjson.Text(rawjson.First(result, "cwd", "thread.cwd")), ModeFromNextTurn: true}
	switch parent := readParent(result); {
	case method == methodResume:
		attach.How = fsm.OpenedAgain
	case method == methodFork:
		attach.How, attach.Parent = fsm.OpenedNew, cmp.Or(rawjson.Text(result.Get("thread.forkedFromId")), source)
	case method == methodStart:
		attach.How = fsm.OpenedNew
	case parent != "":
		attach.How, attach.Parent, attach.Subagent = fsm.OpenedNew, parent, true
	}
	return attach
}

func readParent(result gjson.Result) string { return rawjson.Text(result.Get("thread.parentThreadId")) }

// readConfiguredMode reads what a thread's configuration says of its mode.
func readConfiguredMode(config gjson.Result) mode {
	return mode{readApprovalPolicy(config.Get("approval_policy")), rawjson.Text(config.Get("sandbox_mode")), readReviewer(config.Get("approvals_reviewer"))}
}
