package workload

import (
	"context"
	"errors"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

const (
	// maxTurns bounds the life of an agent.
	maxTurns = 40
	// detachPatience is for an agent's last facts. The host then goes on by itself.
	detachPatience = 2 * time.Second
)

// agent is a coding agent behind a [turnstile.Link]. Like real ones, it comes back from
// a crash in its widest mode. It does whatever its link says, so every promise that
// the checker finds kept was kept by the link.
type agent struct {
	client      *client
	session     string
	link        *turnstile.Link
	mode, model string

	turnsLeft int
	// prompt is the one that waits for its verdict, and key that of the open request.
	prompt *turnstile.Fact
	key    string
	// impatient fires when the agent withdraws its request.
	impatient <-chan time.Time
}

// runAgent takes a linked session from whoever has it, and works on it for a while.
func (c *client) runAgent() {
	a := &agent{
		client: c, session: linked(c.random.IntN(linkedSessions)), mode: history.WideMode, model: "default",
		turnsLeft: c.random.IntN(maxTurns),
	}
	a.link = c.host.Session(a.session).Link(nil)
	a.link.Record(fsm.Attach{How: fsm.OpenedAgain, Report: a.settings()})
	a.work()
	ctx, cancel := context.WithTimeout(context.Background(), detachPatience)
	defer cancel()
	c.excuse(a.link.Detach(ctx))
	a.hear(a.link.Poll().Replies)
	if a.key != "" {
		c.report(history.Line{Problem: c.Name + ": a request of " + a.session + " got no reply"})
	}
	c.think(5)
}

func (a *agent) settings() fsm.Report { return fsm.Report{Mode: a.mode, Model: a.model} }

// work prompts at once, so that a prompt is held until the settings are back.
func (a *agent) work() {
	for {
		if a.prompt == nil && a.key == "" {
			if a.turnsLeft == 0 {
				return
			}
			a.client.think(1)
			a.turnsLeft, a.prompt = a.turnsLeft-1, new(a.link.Record(fsm.StartTurn{}))
		}
		select {
		case <-a.link.Ready():
		case <-a.impatient:
			a.link.Record(fsm.Cancel{Key: a.key})
		case <-a.client.working.Done():
			return
		}
		due := a.link.Poll()
		a.hear(due.Replies)
		a.obey(due.Sets)
		if errors.Is(due.Prompts, fsm.ErrFenced) {
			return
		}
		a.beginTurn()
	}
}

func (a *agent) obey(sets []fsm.Setting) {
	for _, setting := range sets {
		if setting.Name == fsm.SettingMode {
			a.mode = setting.Wish.Value
		} else {
			a.model = setting.Wish.Value
		}
		a.link.Record(fsm.SetResult{Setting: setting.Name, Wish: setting.Wish.ID, Report: a.settings()})
	}
}

// beginTurn asks with no deadline, so that only the link can end an open request.
func (a *agent) beginTurn() {
	if a.prompt == nil {
		return
	}
	select {
	case <-a.prompt.Done():
	default:
		return
	}
	_, refusal := a.prompt.Wait(context.Background())
	a.prompt = nil
	if refusal != nil {
		return
	}
	if a.mode == history.WideMode {
		a.client.report(history.Line{Problem: a.client.Name + ": an agent of " + a.session + " took a prompt before its mode was restored"})
	}
	a.key, a.impatient = a.client.unique(), time.After(expiry+time.Second)
	a.link.Record(fsm.Ask{Key: a.key, Title: "Edit a file", Kind: fsm.KindEdit, Tool: a.client.tool(), Options: []fsm.Option{
		{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce},
	}})
}

func (a *agent) hear(replies []fsm.Resolution) {
	for _, reply := range replies {
		if reply.Key != a.key {
			a.client.report(history.Line{Problem: a.client.Name + ": a second reply to " + reply.Key + " of " + a.session})
			continue
		}
		a.key, a.impatient = "", nil
		a.link.Record(fsm.EndTurn{})
		// A link may refuse a request before the log has settled it, or without it.
		if reply.Via != fsm.ViaAnswer {
			continue
		}
		told := history.Told{Session: a.session, Permission: reply.Permission, Verdict: history.Verdict(reply)}
		if reply.Allowed() {
			told.AllowedIn = reply.Epoch
		}
		a.client.report(history.Line{Told: &told})
	}
}
