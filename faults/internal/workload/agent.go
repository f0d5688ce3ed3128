package workload

import (
	"context"
	"errors"
	"time"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/faults/internal/history"
	"github.com/turnstile/turnstile/fsm"
)

// maxTurns bounds the life of an agent.
const maxTurns = 40

// agent is a coding agent together with the owner of its link. Like real ones,
// it comes back from a crash in its widest mode. It never looks whether it is
// still the owner: only a refusal tells it, so a replaced owner really does try
// to release its allows.
type agent struct {
	*client
	session     string
	mode, model string
	epoch       uint64
	state       fsm.State
}

// runAgent takes a linked session from whoever has it, and works on it for a while.
func (c *client) runAgent() {
	a := &agent{client: c, session: linked(c.random.IntN(linkedSessions)), mode: history.WideMode, model: "default"}
	if a.attach() != nil {
		return
	}
	for turns := c.random.IntN(maxTurns); turns > 0 && c.working.Err() == nil; turns-- {
		// An owner that was taken for dead carries on if nobody has replaced it.
		if err := a.takeTurn(); errors.Is(err, fsm.ErrFenced) && a.attach() != nil {
			break
		}
		c.think(1)
	}
	_, _ = c.send(context.Background(), a.session, fsm.Detach{Epoch: a.epoch}, history.Terms{}) // The host keeps trying.
	c.think(5)
}

// attach tries until it knows the outcome, since an owner that does not know of
// its link would never end it.
func (a *agent) attach() error {
	attach := fsm.Attach{ID: a.unique(), How: fsm.OpenedAgain, Report: fsm.Report{Mode: a.mode, Model: a.model}, Resume: a.epoch}
	for {
		result, err := a.send(context.Background(), a.session, attach, history.Terms{})
		if err == nil {
			a.state, a.epoch = result.State, result.State.Link.Epoch
		}
		if !isOutage(err) {
			return err
		}
	}
}

func (a *agent) do(command fsm.Command) (turnstile.Result, error) {
	ctx, cancel := context.WithTimeout(a.working, a.patience())
	defer cancel()
	result, err := a.send(ctx, a.session, command, history.Terms{Epoch: a.epoch})
	if err == nil {
		a.state = result.State
	}
	return result, err
}

func (a *agent) takeTurn() error {
	// Sometimes the prompt comes before the settings are back, and must be held.
	if a.chance(70) {
		if err := a.applyWishes(); err != nil {
			return err
		}
	}
	if _, err := a.do(fsm.StartTurn{}); err != nil {
		return err
	}
	if a.mode == history.WideMode {
		a.report(history.Line{Problem: a.Name + ": an agent of " + a.session + " took a prompt before its mode was restored"})
	}
	if err := a.useTool(); errors.Is(err, fsm.ErrFenced) {
		return err
	}
	_, err := a.do(fsm.EndTurn{})
	return err
}

func (a *agent) applyWishes() error {
	for range 4 {
		due := a.state.Due()
		if len(due) == 0 {
			break
		}
		if due[0].Name == fsm.SettingMode {
			a.mode = due[0].Wish.Value
		} else {
			a.model = due[0].Wish.Value
		}
		if _, err := a.do(fsm.SetResult{Setting: due[0].Name, Wish: due[0].Wish.ID, Report: fsm.Report{Mode: a.mode, Model: a.model}}); err != nil {
			return err
		}
	}
	return nil
}

// useTool asks with no deadline, so that only the link can end an open request.
func (a *agent) useTool() error {
	asked, err := a.do(fsm.Ask{Key: a.unique(), Title: "Edit a file", Kind: fsm.KindEdit, Options: []fsm.Option{
		{ID: "yes", Kind: fsm.AllowOnce}, {ID: "no", Kind: fsm.RejectOnce},
	}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(a.working, expiry+time.Second)
	defer cancel()
	resolution, err := a.host.Session(a.session).Await(ctx, asked.Permission)
	if a.excuse(err); err != nil {
		return err
	}
	a.think(1) // This is when a takeover does the most harm.
	if _, err := a.do(fsm.Release{Permission: resolution.Permission, Option: resolution.Option}); err != nil {
		return err
	}
	told := history.Told{Session: a.session, Permission: resolution.Permission, Verdict: history.Verdict(resolution)}
	if resolution.Allowed() {
		told.AllowedIn = a.epoch
	}
	a.report(history.Line{Told: &told})
	return nil
}
