package codex

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/toolcall"
)

// readActs reads a request with which the client has Codex run something or touch a file,
// outside any turn and whatever the mode.
func readActs(m message) []fsm.Act {
	field := func(name string) string { return m.Params.Get(name).Str }
	switch m.Method {
	case "thread/shellCommand":
		return []fsm.Act{{Command: []string{field("command")}}}
	case "command/exec", "process/spawn":
		if words := texts(m.Params.Get("command")); len(words) > 0 {
			words[0] = quoteWord(words[0]) // An act's program is text for a shell.
			return []fsm.Act{{Command: words, Dir: field("cwd")}}
		}
	case "fs/readFile", "fs/readDirectory":
		return []fsm.Act{{Path: field("path"), Read: true}}
	case "fs/writeFile", "fs/createDirectory", "fs/remove":
		return []fsm.Act{{Path: field("path")}}
	case "fs/copy":
		return []fsm.Act{{Path: field("sourcePath"), Read: true}, {Path: field("destinationPath")}}
	}
	return nil
}

// act is such a request while it is judged.
type act struct {
	thread  *thread
	request message
	acts    []fsm.Act
	checks  []fsm.Command
}

// acted judges an act in its thread, or if it names none, in the one that the client last used.
func (c *connection) acted(m message, acts []fsm.Act) string {
	a := act{thread: c.latest, request: m, acts: acts}
	for _, one := range acts {
		a.checks = append(a.checks, fsm.CheckRules{Act: one})
	}
	if m.thread() != "" {
		a.thread = c.meet(m.thread())
	}
	for _, t := range c.threads {
		if a.thread == nil && t.session != nil {
			a.thread = t
		}
	}
	c.stalls++
	if a.thread != nil {
		a.thread.whenAttached(a.judge)
		return ""
	}
	c.running.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), probePatience)
		defer cancel()
		verdict := c.terms.CheckActs(ctx, acts)
		c.conn.Do(func() { c.endAct(m, verdict) })
	})
	return ""
}

// serverToolCalled takes the client's own call of an MCP server's tool. Nobody can be asked
// about it, so an ask rule refuses it too.
func (c *connection) serverToolCalled(m message) string {
	tool := mcpTool(m.Params.Get("server").Str, m.Params.Get("tool").Str)
	call := toolcall.Codex(tool, json.RawMessage(cmp.Or(m.Params.Get("arguments").Raw, "{}")), "")
	a := act{thread: c.meet(m.thread()), request: m, checks: []fsm.Command{fsm.CheckCall{Call: call}}}
	c.stalls++
	a.thread.whenAttached(a.judge)
	return ""
}

func (a act) judge(failure error) {
	if failure != nil {
		a.Refuse(failure)
		return
	}
	a.thread.session.Hold(clientSide, a, a.checks...)
}

// Pass implements [proxy.Held].
func (a act) Pass() {
	a.thread.connection.endAct(a.request, proxy.CheckCeiling(a.thread.session.State(), a.acts))
}

// Refuse implements [proxy.Held].
func (a act) Refuse(cause error) { a.thread.connection.endAct(a.request, cause) }

func (c *connection) endAct(m message, refusal error) {
	if refusal != nil {
		c.refuse(m, refusal)
	} else {
		c.conn.Send(agentSide, m.Raw)
	}
	c.unstall()
}
