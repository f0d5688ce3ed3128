package acp

import (
	"cmp"
	"errors"
	"slices"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/proxy"
	"github.com/turnstile/turnstile/internal/rawjson"
)

var errUnjudged = errors.New("the proxy could not judge it in time")

// readAct reads a request of the agent's that has the editor do something on its machine.
func readAct(m message) (fsm.Act, bool) {
	switch m.Method {
	case methodReadFile, methodWriteFile:
		return fsm.Act{Path: m.Params.Get("path").Str, Read: m.Method == methodReadFile}, true
	case methodTerminal:
		command := []string{m.Params.Get("command").Str}
		for _, arg := range rawjson.Items(m.Params.Get("args")) {
			command = append(command, arg.String())
		}
		return fsm.Act{Command: command, Dir: m.Params.Get("cwd").Str}, true
	}
	return fsm.Act{}, false
}

// editorAct is the gate of such a request. It reaches the editor unless the
// namespace's rules, a freeze or the ceiling forbid it.
type editorAct struct {
	broker  *broker
	message message
	act     fsm.Act
	// named is the open session that the request names, or nil.
	named *session
	// checks are those of the sessions that judge it. If there is none, it has a trial.
	checks []actCheck
	trial  *trial
}

type actCheck struct {
	session *session
	fact    turnstile.Fact
}

// trial is the verdict of a session that does not exist, once that has come.
type trial struct {
	done    bool
	verdict error
}

// acted has an act judged by the session that it names, even a closed one. One that names
// none could be meant for any, so each open session judges it.
func (b *broker) acted(ln *line, s *session, m message, f fact, act fsm.Act) gate {
	e := editorAct{broker: b, message: m, act: act}
	judges := []*session{s}
	switch {
	case s == nil:
		judges = b.openSessions()
		f.add(fsm.CheckRules{Act: act})
	case !s.tracked.shut():
		e.named = s
	}
	for _, judge := range judges {
		ln.concerns(judge)
		check := judge.recordLast(ln, f)
		judge.newest = &check // A closed session keeps its link until the verdict.
		e.checks = append(e.checks, actCheck{judge, check})
	}
	if len(judges) == 0 {
		e.trial = b.links.try(act)
	}
	return e
}

func (b *broker) openSessions() (open []*session) {
	for _, s := range b.sessions {
		if s.attachment != "" && !s.tracked.shut() {
			open = append(open, s)
		}
	}
	return open
}

func (e editorAct) open() bool {
	if e.trial != nil {
		return e.trial.done
	}
	return !slices.ContainsFunc(e.checks, func(c actCheck) bool { return !proxy.IsDone(c.fact) })
}

func (e editorAct) refusal() (err error) {
	if !e.open() {
		return errUnjudged
	}
	if e.trial != nil {
		return e.trial.verdict
	}
	for _, check := range e.checks {
		if err := proxy.Verdict(check.fact); err != nil {
			return err
		}
	}
	if s := e.named; s != nil {
		s.allowed, err = s.allowed.UseForAct(e.act, s.link.State(), e.broker.parents(s)...)
		return err
	}
	acts := []fsm.Act{e.act}
	err = proxy.CheckCeiling(e.broker.unopened, acts)
	for _, check := range e.checks {
		err = cmp.Or(err, proxy.CheckCeiling(check.session.link.State(), acts))
	}
	return err
}

func (e editorAct) out(raw string) string {
	refusal := e.refusal()
	if refusal == nil {
		return raw
	}
	e.broker.logger.Warn("a request of the agent's was refused", "session", e.message.session(), "method", e.message.Method, "error", refusal)
	if e.message.IsRequest() {
		e.broker.tracker.forget(agentSide, rawjson.IDKey(e.message.ID))
		e.broker.courier.send(agentSide, errorLine(e.message.ID.Raw, codeInvalidParams, refusal))
	}
	return ""
}

// parents returns the state of a sub-agent's parent, and none for another session.
func (b *broker) parents(s *session) []fsm.State {
	if parent := b.sessions[s.tracked.parent]; s.tracked.subagent && parent != nil {
		return []fsm.State{parent.link.State()}
	}
	return nil
}
