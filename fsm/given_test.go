package fsm_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/fsmtest"
)

func TestMain(m *testing.M) {
	fsmtest.Seed()
	os.Exit(m.Run())
}

var (
	epoch0   = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	operator = fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}

	modes = []fsm.Choice{
		{ID: "plan"}, {ID: "ask", Level: fsm.LevelAsk}, {ID: "edit", Level: fsm.LevelAutoEdit},
		{ID: "code", Level: fsm.LevelBypass}, {ID: "yolo"}, {ID: "odd"},
	}
	modeCatalog = fsm.Catalog{Setting: fsm.SettingMode, Choices: modes}
	toolOptions = []fsm.Option{
		{ID: "always", Kind: fsm.AllowAlways, LeadsTo: fsm.LevelAutoEdit}, {ID: "once", Kind: fsm.AllowOnce},
		{ID: "never", Kind: fsm.RejectAlways}, {ID: "no", Kind: fsm.RejectOnce},
	}
	exitPlan = fsm.Ask{Kind: fsm.KindSwitchMode, Options: []fsm.Option{
		{ID: "code", Kind: fsm.AllowAlways}, {ID: "ask", Kind: fsm.AllowOnce}, {ID: "stay", Kind: fsm.RejectOnce},
	}}
)

// unlinked is a session that no agent is attached to.
func unlinked(mode string) fsm.Init {
	return fsm.Init{Cwd: "/repo", Modes: modes, Mode: mode, Model: "small"}
}

// attached is an agent that starts, or comes back, in a mode.
func attached(mode string) fsm.Attach {
	return loaded(fsm.Report{Catalogs: []fsm.Catalog{modeCatalog}, Mode: mode, Model: "small"})
}

func loaded(report fsm.Report) fsm.Attach {
	return fsm.Attach{Owner: "host", Lease: time.Minute, Cwd: "/repo", How: fsm.OpenedAgain, Report: report}
}

func tool(kind fsm.ToolKind, paths ...string) fsm.Ask {
	return fsm.Ask{Title: "a tool", Kind: kind, ToolCall: "call_1", Paths: paths, Existing: true, Options: toolOptions}
}

func shell() fsm.Ask                        { return tool(fsm.KindExecute) }
func allow(id string) fsm.Answer            { return fsm.Answer{Permission: id, Effect: fsm.Allow} }
func deny(id string) fsm.Answer             { return fsm.Answer{Permission: id, Effect: fsm.Deny} }
func choose(id, option string) fsm.Answer   { return fsm.Answer{Permission: id, Option: option} }
func setMode(mode string) fsm.Set           { return fsm.Set{Setting: fsm.SettingMode, Value: mode} }
func inferred(mode string) fsm.Report       { return fsm.Report{Mode: mode, Inferred: true} }
func ceiling(level fsm.Level) fsm.SetPolicy { return fsm.SetPolicy{Ceiling: &level} }
func auto() fsm.SetPolicy                   { return fsm.SetPolicy{Auto: new(true)} }

func remember(answer fsm.Answer) fsm.Answer {
	answer.Remember = true
	return answer
}

// story is a session that is built by commands alone. While it has a live link,
// its owner sends them.
type story struct {
	t     *testing.T
	state fsm.State
	env   fsm.Env
	once  func(*fsm.Env)

	decision fsm.Decision
	err      error
}

func given(t *testing.T, history ...fsm.Command) *story {
	t.Helper()
	s := &story{t: t, env: fsm.Env{Session: "s", Time: epoch0, Actor: operator}}
	return s.and(history...)
}

func (s *story) and(history ...fsm.Command) *story {
	s.t.Helper()
	for _, command := range history {
		if s.when(command); s.err != nil {
			s.t.Fatalf("given %s: %v", command.CommandName(), s.err)
		}
	}
	return s
}

func (s *story) after(d time.Duration) *story {
	s.env.Time = s.env.Time.Add(d)
	return s
}

// sent changes how the next command is sent.
func (s *story) sent(change func(*fsm.Env)) *story {
	s.once = change
	return s
}

func inEpoch(epoch uint64) func(*fsm.Env) { return func(env *fsm.Env) { env.Epoch = epoch } }
func withKey(key string) func(*fsm.Env)   { return func(env *fsm.Env) { env.Key = key } }

func (s *story) when(command fsm.Command) *story {
	env := s.env
	if attach, ok := command.(fsm.Attach); ok && attach.ID == "" {
		attach.ID = fmt.Sprint("link", s.state.Version)
		command = attach
	} else if s.state.Link.Live {
		env.Epoch = s.state.Link.Epoch
	}
	if s.once != nil {
		s.once(&env)
	}
	s.once = nil
	if s.decision, s.err = fsm.Decide(s.state, command, env); s.err == nil {
		s.state = s.decision.State
	}
	return s
}

// agentSays answers the wish of a setting with a report.
func (s *story) agentSays(setting string, report fsm.Report) *story {
	return s.when(fsm.SetResult{Setting: setting, Wish: s.state.Setting(setting).Wish.ID, Report: report})
}

func (s *story) agentRefuses(setting string) *story {
	return s.when(fsm.SetResult{Setting: setting, Wish: s.state.Setting(setting).Wish.ID, Refusal: "no"})
}

// then checks all events of the last command, in order.
func (s *story) then(want ...string) *story {
	s.t.Helper()
	if s.err != nil {
		s.t.Fatalf("refused: %v", s.err)
	}
	var got []string
	for _, event := range s.decision.Events {
		got = append(got, describe(event))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("events\n got %q\nwant %q", got, want)
	}
	return s
}

func (s *story) thenNothing() *story {
	s.t.Helper()
	return s.then()
}

func (s *story) fails(kind error, words ...string) *story {
	s.t.Helper()
	if !errors.Is(s.err, kind) {
		s.t.Fatalf("error is %v, want %v", s.err, kind)
	}
	for _, word := range words {
		if !strings.Contains(s.err.Error(), word) {
			s.t.Fatalf("error %q does not say %q", s.err, word)
		}
	}
	return s
}

func (s *story) inPhase(want fsm.Phase) *story {
	s.t.Helper()
	equal(s.t, "phase", s.state.Phase, want)
	return s
}

// prompts checks whether a prompt would be admitted (nil), held or refused.
func (s *story) prompts(want error) *story {
	s.t.Helper()
	if err := s.state.CheckPrompt(); !errors.Is(err, want) {
		s.t.Fatalf("a prompt gets %v, want %v", err, want)
	}
	return s
}

// due checks what the link's owner would send, as "setting=value".
func (s *story) due(want ...string) *story {
	s.t.Helper()
	var got []string
	for _, setting := range s.state.Due() {
		got = append(got, setting.Name+"="+setting.Wish.Value)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("due %q, want %q", got, want)
	}
	return s
}

// outcome raises a request, and returns how it stands.
func (s *story) outcome(ask fsm.Ask) fsm.Outcome {
	s.t.Helper()
	if resolution, ok := s.and(ask).state.Resolution(s.decision.Permission); ok {
		return resolution.Outcome
	}
	return fsm.Pending
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// describe returns an event's type, and what tells it from others of that type.
func describe(event fsm.Event) string {
	var words []string
	switch p := event.Data.(type) {
	case fsm.PermissionRequested:
		words = []string{p.ID}
	case fsm.PermissionResolved:
		words = []string{p.Permission, string(p.Outcome), p.Option, "via", string(p.Via)}
	case fsm.PermissionReleased:
		words = []string{p.Permission, p.Option}
	case fsm.ToolCallFailed:
		words = []string{p.ToolCall}
	case fsm.ModeChanged:
		if words = []string{p.Mode}; p.Inferred {
			words = append(words, "inferred")
		}
	case fsm.ModelChanged:
		words = []string{p.Model}
	case fsm.ThoughtLevelChanged:
		if words = []string{p.Thought.String()}; p.Cleared {
			words = nil
		}
	case fsm.OptionChanged:
		words = []string{p.Setting, p.Value}
	case fsm.CatalogChanged:
		words = []string{p.Setting}
	case fsm.ChangeRequested:
		words = []string{p.Setting, p.Value}
	case fsm.ChangeConfirmed:
		words = []string{p.Setting, p.Value}
	case fsm.ChangeFailed:
		words = []string{p.Setting, p.Value}
	case fsm.ChangeDeclined:
		words = []string{p.Setting, p.Value}
	case fsm.GrantAdded:
		words = []string{p.ID, string(p.Effect)}
	}
	return strings.Join(strings.Fields(event.Type()+" "+strings.Join(words, " ")), " ")
}
