package codex

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// The ids of options, which for commands and files are Codex's own decisions.
const (
	optionAccept  = "accept"
	optionSession = "acceptForSession"
	optionRule    = "acceptWithExecpolicyAmendment"
	optionHost    = "applyNetworkPolicyAmendment"
	optionAlways  = "acceptAlways"
	optionDecline = "decline"
	optionCancel  = "cancel"
)

// approval is one of Codex's requests for permission, with the result for each option.
type approval struct {
	method  string
	ask     fsm.Ask
	results map[string]string
}

// readApproval reports false for any other message, such as a question.
func readApproval(m message, known calls) (a approval, ok bool) {
	a = approval{method: strings.Clone(m.Method), results: map[string]string{}}
	switch {
	case !m.IsRequest():
		return a, false
	case m.Method == methodCommandApproval:
		a.readCommand(m.Params)
	case m.Method == methodFileApproval:
		started, _ := known.open.Get(callKey{m.thread(), m.Params.Get("itemId").Str})
		a.readChanges(m.Params, started.ask)
	case m.Method == methodPermissionsApproval:
		a.readPermissions(m.Params)
	case m.Method == methodElicitation && m.Params.Get("_meta.codex_approval_kind").Str == "mcp_tool_call":
		a.readServerCall(m.Params, known)
	default:
		return a, false
	}
	a.ask.ToolCall = cmp.Or(rawjson.Text(m.Params.Get("itemId")), a.ask.ToolCall)
	return a, true
}

func (a *approval) offer(option fsm.Option, result string) {
	a.ask.Options, a.results[option.ID] = append(a.ask.Options, option), result
}

func decisionResult(decision string) string { return `{"decision":` + decision + `}` }

func (a *approval) offerDecisions(options ...fsm.Option) {
	for _, option := range options {
		a.offer(option, decisionResult(rawjson.Encode(option.ID)))
	}
}

var (
	acceptOnce = fsm.Option{ID: optionAccept, Name: "Allow", Kind: fsm.AllowOnce}
	decline    = fsm.Option{ID: optionDecline, Name: "Deny", Kind: fsm.RejectOnce}
	cancelTurn = fsm.Option{ID: optionCancel, Name: "Deny, and stop the turn", Kind: fsm.RejectOnce}
)

// acceptForSession counts as saved: no revoke and no narrowing would take it back.
func acceptForSession(leadsTo fsm.Level) fsm.Option {
	return fsm.Option{ID: optionSession, Name: "Allow until Codex unloads the thread", Kind: fsm.AllowAlways, LeadsTo: leadsTo, Saved: true}
}

// readCommand offers "decline" and "acceptForSession" even if Codex does not list them,
// since it takes them all the same.
func (a *approval) readCommand(params gjson.Result) {
	input := shellInput{
		Command: script(params.Get("command").Str), Cwd: params.Get("cwd").Str, Description: params.Get("reason").Str,
		Host: params.Get("networkApprovalContext.host").Str, Permissions: json.RawMessage(rawjson.First(params, "additionalPermissions").Raw),
	}
	a.ask = commandAsk(input)
	switch kind := params.Get("kind").Str; {
	case input.Host != "":
		a.ask.Kind, a.ask.Tool, a.ask.Title = fsm.KindFetch, "network", "Connect to "+input.Host
	case kind == "humanCommand":
		a.ask.ForPerson = true
		a.offerDecisions(acceptOnce, decline, cancelTurn)
		return
	case kind != "" && kind != "command":
		a.ask.Kind, a.ask.Tool = fsm.KindOther, strings.Clone(kind) // A rule that allows the command does not allow input to it.
	}
	a.offerDecisions(acceptOnce, acceptForSession(fsm.LevelUnknown))
	if prefix := params.Get("proposedExecpolicyAmendment"); prefix.IsArray() {
		option := fsm.Option{ID: optionRule, Name: "Always allow what starts with " + strings.Join(texts(prefix), " "), Kind: fsm.AllowAlways, Saved: true}
		a.offer(option, decisionResult(rawjson.With("{}", optionRule+".execpolicy_amendment", prefix.Raw)))
	}
	a.offerDecisions(decline, cancelTurn)
	for i, rule := range rawjson.Items(params.Get("proposedNetworkPolicyAmendments")) {
		option := fsm.Option{ID: optionHost + ":" + strconv.Itoa(i), Name: "Always allow " + rule.Get("host").Str, Kind: fsm.AllowAlways, Saved: true}
		if rule.Get("action").Str != "allow" {
			option.Name, option.Kind, option.Saved = "Always deny "+rule.Get("host").Str, fsm.RejectAlways, false
		}
		a.offer(option, decisionResult(rawjson.With("{}", optionHost+".network_policy_amendment", rule.Raw)))
	}
}

func (a *approval) readChanges(params gjson.Result, started fsm.Ask) {
	a.ask = started
	if started.Kind != fsm.KindEdit {
		a.ask = toolcall.CodexChanges(nil, "")
	}
	a.ask.Description = rawjson.Text(params.Get("reason"))
	leadsTo := fsm.LevelUnknown
	if root := rawjson.Text(params.Get("grantRoot")); root != "" {
		a.ask.Paths, leadsTo = append(slices.Clone(a.ask.Paths), root), fsm.LevelDefault
	}
	a.offerDecisions(acceptOnce, acceptForSession(leadsTo), decline, cancelTurn)
}

// readPermissions reads a request to widen the sandbox, after which commands run unasked in it.
func (a *approval) readPermissions(params gjson.Result) {
	wanted := cmp.Or(rawjson.First(params, "permissions").Raw, "{}")
	input := shellInput{Cwd: params.Get("cwd").Str, Description: params.Get("reason").Str, Permissions: json.RawMessage(wanted)}
	a.ask = toolcall.Codex("request_permissions", json.RawMessage(rawjson.Encode(input)), input.Cwd)
	a.ask.Title, a.ask.ForPerson = "Widen the sandbox", true
	files := params.Get("permissions.fileSystem")
	written := texts(files.Get("write"))
	a.ask.Paths = slices.Concat(texts(files.Get("read")), written)
	for _, entry := range rawjson.Items(files.Get("entries")) {
		path := rawjson.Text(entry.Get("path.path"))
		if entry.Get("access").Str == "write" {
			written = append(written, path) // A pattern or a special place is empty, and counts as outside.
		}
		if path != "" && !slices.Contains(a.ask.Paths, path) {
			a.ask.Paths = append(a.ask.Paths, path)
		}
	}
	leadsTo := levelOfWriting(written, input.Cwd)
	a.offer(fsm.Option{ID: optionAccept, Name: "Allow for this turn", Kind: fsm.AllowOnce, LeadsTo: leadsTo}, `{"permissions":`+wanted+`,"scope":"turn"}`)
	a.offer(acceptForSession(leadsTo), `{"permissions":`+wanted+`,"scope":"session"}`)
	a.offer(decline, `{"permissions":{},"scope":"turn"}`)
}

// levelOfWriting is that of an agent that may write to some paths unasked.
func levelOfWriting(paths []string, cwd string) (level fsm.Level) {
	for _, path := range paths {
		if below, err := filepath.Rel(cwd, path); err != nil || path == "" || !filepath.IsLocal(below) {
			return fsm.LevelBypass
		}
		level = fsm.LevelDefault
	}
	return level
}

// readServerCall reads the approval of an MCP server's tool, which does not name its call.
func (a *approval) readServerCall(params gjson.Result, known calls) {
	tool := mcpTool(params.Get("serverName").Str, params.Get("_meta.tool_name").Str)
	a.ask = toolcall.Codex(tool, json.RawMessage(cmp.Or(rawjson.First(params, "_meta.tool_params").Raw, "{}")), "")
	a.ask.ToolCall = known.idOf(params.Get("threadId").Str, a.ask)
	a.offer(acceptOnce, `{"action":"accept","content":null}`)
	for _, term := range params.Get("_meta.persist").Array() {
		switch result := `{"action":"accept","content":null,"_meta":{"persist":` + term.Raw + `}}`; {
		case term.Str == "session" && a.results[optionSession] == "":
			a.offer(acceptForSession(fsm.LevelUnknown), result)
		case term.Str == "always" && a.results[optionAlways] == "":
			a.offer(fsm.Option{ID: optionAlways, Name: "Always allow", Kind: fsm.AllowAlways, Saved: true}, result)
		}
	}
	a.offer(decline, `{"action":"decline","content":null}`)
	a.offer(cancelTurn, `{"action":"cancel","content":null}`)
}

// readAnswer reads the client's reply. An error, or anything else that is no clear choice, is a deny.
func (a *approval) readAnswer(reply message) fsm.Answer {
	answer := fsm.Answer{Key: a.ask.Key, Option: a.chosen(reply.Result), Relayed: true}
	switch {
	case reply.IsError():
		return fsm.Answer{Key: a.ask.Key, Effect: fsm.Deny, Reason: "the client replied with an error", Relayed: true}
	case a.results[answer.Option] != "":
	case slices.Contains([]string{optionSession, optionRule, optionAlways}, answer.Option):
		answer.Option = optionAccept
	case answer.Option == optionCancel:
		answer.Option = optionDecline
	default:
		return fsm.Answer{Key: a.ask.Key, Effect: fsm.Deny, Reason: "the client's reply names no decision on offer", Relayed: true}
	}
	return answer
}

func (a *approval) chosen(result gjson.Result) string {
	switch a.method {
	case methodPermissionsApproval:
		return chosenPermissions(result)
	case methodElicitation:
		return chosenAction(result)
	}
	decision := result.Get("decision")
	if decision.Get(optionRule).Exists() {
		return optionRule
	}
	rule := optionHost + ".network_policy_amendment."
	for id, offered := range a.results {
		same := func(field string) bool {
			return gjson.Get(offered, "decision."+rule+field).Str == decision.Get(rule+field).Str
		}
		if strings.HasPrefix(id, optionHost) && same("host") && same("action") {
			return id
		}
	}
	return rawjson.Text(decision)
}

func chosenPermissions(result gjson.Result) string {
	switch {
	case !rawjson.First(result, "permissions.network", "permissions.fileSystem").Exists():
		return optionDecline
	case result.Get("scope").Str == "session":
		return optionSession
	}
	return optionAccept
}

func chosenAction(result gjson.Result) string {
	switch action, term := rawjson.Text(result.Get("action")), result.Get("_meta.persist").Str; {
	case action == optionAccept && term == "session":
		return optionSession
	case action == optionAccept && term == "always":
		return optionAlways
	default:
		return action
	}
}
