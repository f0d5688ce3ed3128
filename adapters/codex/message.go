package codex

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/turnstile/turnstile/internal/rawjson"
	"github.com/turnstile/turnstile/internal/stdio"
)

// The client's requests that concern a session.
const (
	methodInitialize   = "initialize"
	methodStart        = "thread/start"
	methodResume       = "thread/resume"
	methodFork         = "thread/fork"
	methodUnsubscribe  = "thread/unsubscribe"
	methodUpdate       = "thread/settings/update"
	methodTurn         = "turn/start"
	methodUpdateTurn   = "turn/settings/update"
	methodSteer        = "turn/steer"
	methodInterrupt    = "turn/interrupt"
	methodListModels   = "model/list"
	methodListFeatures = "experimentalFeature/list"
	methodReadConfig   = "config/read"
	methodRequirements = "configRequirements/read"
	methodReadThread   = "thread/read"
	methodServerTool   = "mcpServer/tool/call"
)

// Codex's requests and notifications.
const (
	methodCommandApproval     = "item/commandExecution/requestApproval"
	methodFileApproval        = "item/fileChange/requestApproval"
	methodPermissionsApproval = "item/permissions/requestApproval"
	methodElicitation         = "mcpServer/elicitation/request"

	methodUpdated       = "thread/settings/updated"
	methodStatus        = "thread/status/changed"
	methodClosed        = "thread/closed"
	methodArchived      = "thread/archived"
	methodDeleted       = "thread/deleted"
	methodTurnStarted   = "turn/started"
	methodTurnCompleted = "turn/completed"
	methodItemStarted   = "item/started"
	methodItemCompleted = "item/completed"
	methodResolved      = "serverRequest/resolved"
	methodHookStarted   = "hook/started"
	methodHookCompleted = "hook/completed"
	methodWarning       = "warning"
)

const (
	clientSide = stdio.Editor
	agentSide  = stdio.Agent
)

// message is one line of either side.
type message struct{ rawjson.RPC }

func parseMessage(raw string) message { return message{rawjson.ParseRPC(raw)} }

func (m message) thread() string { return rawjson.Text(m.Params.Get("threadId")) }
func (m message) key() string    { return rawjson.IDKey(m.ID) }

func (m message) opens() bool {
	return m.Method == methodStart || m.Method == methodResume || m.Method == methodFork
}

// refusal returns the words of an error reply.
func (m message) refusal() string {
	return "Codex refused: " + cmp.Or(m.Error.Get("message").Str, "it gave no reason")
}

func texts(value gjson.Result) (all []string) {
	for _, item := range rawjson.Items(value) {
		all = append(all, rawjson.Text(item))
	}
	return all
}

// withParams returns a message with other params.
func (m message) withParams(params string) string {
	if params == m.Params.Raw {
		return m.Raw
	}
	return rawjson.With(m.Raw, "params", params)
}
