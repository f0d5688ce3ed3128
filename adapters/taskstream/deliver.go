package taskstream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/pause"
)

// The pause before delivery is tried again, while the log is unreachable.
const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
)

// deliver writes what the agent is owed whenever the link's state changes.
func (l *link) deliver(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		l.mu.Lock()
		lines, err := l.owed(ctx)
		l.mu.Unlock()
		if failure := errors.Join(err, l.bridge.out.write(lines)); failure != nil && ctx.Err() == nil {
			l.bridge.config.Logger.Warn("a delivery to the agent failed", "session", l.session.ID(), "error", failure)
		}
		switch {
		case len(lines) > 0:
		case passing(err):
			pause.Backoff(ctx, failures, firstRetry, lastRetry)
			failures++
		default:
			failures = 0
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
		}
	}
}

// owed returns the next lines for the agent, and counts them as delivered. It
// stops at each response, so that an allow is written right after its release.
func (l *link) owed(ctx context.Context) ([][]byte, error) {
	if i := slices.IndexFunc(l.open, func(r *request) bool { return r.refused }); i >= 0 {
		return l.respond(l.open[i], fsm.Denied, ""), nil
	}
	if !l.mayOwn() {
		return l.denyAll(), nil
	}
	if err := l.own(ctx, fsm.Report{}); passing(err) {
		return nil, err
	} else if err != nil {
		return l.denyAll(), err
	}
	for _, r := range l.open {
		if lines, err := l.settle(ctx, r); len(lines) > 0 || err != nil {
			return lines, err
		}
	}
	if err := l.tidy(ctx); err != nil || !l.state.Link.Live {
		return nil, err
	}
	return l.wishes(ctx)
}

// mayOwn reports whether the link has attached, and has not ended for good.
func (l *link) mayOwn() bool { return l.attached && l.lost == nil }

// settle returns a request's response, if it has one by now.
func (l *link) settle(ctx context.Context, r *request) ([][]byte, error) {
	if r.epoch != l.state.Link.Epoch {
		if err := l.raise(ctx, r); err != nil {
			return l.giveUp(r, err)
		}
	}
	_, err := l.state.Request(r.permission)
	settled, ok := errors.AsType[*fsm.SettledError](err)
	if !ok {
		return nil, nil
	}
	resolution := settled.Resolution
	// The state remembers only so many resolutions, but all that are undelivered.
	if i := slices.IndexFunc(l.state.Undelivered, func(u fsm.Resolution) bool { return u.Permission == r.permission }); i >= 0 {
		resolution = l.state.Undelivered[i]
	}
	if resolution.Allowed() {
		if _, err := l.do(ctx, fsm.Release{Permission: r.permission, Option: resolution.Option}); err != nil {
			return l.giveUp(r, err)
		}
	}
	return l.respond(r, resolution.Outcome, resolution.Option), nil
}

// giveUp denies a request after an error that will not pass. A fence is left to
// the next round, which learns whether the link can be had back.
func (l *link) giveUp(r *request, err error) ([][]byte, error) {
	if passing(err) || errors.Is(err, fsm.ErrFenced) && l.state.Phase != fsm.Closed {
		return nil, err
	}
	return l.respond(r, fsm.Denied, ""), err
}

func (l *link) respond(r *request, outcome fsm.Outcome, option string) [][]byte {
	l.open = slices.DeleteFunc(l.open, func(other *request) bool { return other == r })
	if i := slices.IndexFunc(r.ask.Options, func(o fsm.Option) bool { return o.Kind == fsm.RejectOnce }); i >= 0 {
		option = cmp.Or(option, r.ask.Options[i].ID)
	}
	return reply{head: l.header(r.trace), request: r.ask.Key, option: option, toolCall: r.ask.ToolCall, outcome: outcome}.lines()
}

func (l *link) denyAll() [][]byte {
	var lines [][]byte
	for len(l.open) > 0 {
		lines = append(lines, l.respond(l.open[0], fsm.Abandoned, "")...)
	}
	return lines
}

func (l *link) header(trace string) header {
	return header{Task: l.session.ID(), Trace: cmp.Or(trace, ownTrace(l.session.ID()))}
}

// wishes returns the lines for the wishes that the agent has not been told of.
// They go all at once and not as [fsm.State.Due] orders them: an agent cannot
// refuse in this dialect, so a model that it ignores would hold the mode back.
func (l *link) wishes(ctx context.Context) ([][]byte, error) {
	for _, setting := range l.state.Settings {
		if name := setting.Name; setting.Wish.ID != "" && name != fsm.SettingMode && name != fsm.SettingModel && name != fsm.SettingThought {
			refusal := fsm.SetResult{Setting: name, Wish: setting.Wish.ID, Refusal: "a task stream carries only the mode, model and thought level"}
			if _, err := l.do(ctx, refusal); err != nil {
				return nil, err
			}
		}
	}
	var lines [][]byte
	mode, model, thought := l.state.Setting(fsm.SettingMode), l.state.Setting(fsm.SettingModel), l.state.Setting(fsm.SettingThought)
	if newModel, newThought := l.isNews(model), l.isNews(thought); newModel || newThought {
		wanted, reason := modelStateOf(l.state), reasonThought
		if wanted.model, wanted.tokens = cmp.Or(model.Wish.Value, wanted.model), 0; newModel {
			reason = reasonModel
		}
		if thought.Wish.ID != "" {
			wanted.thought, wanted.hasThought = wantedThought(thought), true
		}
		lines = append(lines, writeModelState(l.header(""), reason, wanted))
	}
	if l.isNews(mode) {
		lines = append(lines, writeMode(l.header(""), fsm.Mode{ID: mode.Wish.Value, Level: mode.Wish.Level}, mode.Catalog.Choices))
	}
	return lines, nil
}

// isNews reports whether a setting has a wish that was not sent, and notes it as sent.
func (l *link) isNews(setting fsm.Setting) bool {
	before := l.sent[setting.Name]
	l.sent[setting.Name] = setting.Wish.ID
	return setting.Wish.ID != "" && setting.Wish.ID != before
}

// wantedThought is the inverse of [fsm.Thought.String].
func wantedThought(setting fsm.Setting) fsm.Thought {
	value := setting.Wish.Value
	budget, err := strconv.Atoi(value)
	switch {
	case slices.ContainsFunc(setting.Catalog.Choices, func(c fsm.Choice) bool { return c.ID == value }):
	case err == nil && budget > 0:
		return fsm.Thought{Enabled: true, BudgetTokens: budget}
	case value == "on" || value == "off":
		return fsm.Thought{Enabled: value == "on"}
	}
	return fsm.NamedThought(value)
}
