package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/acp-go-sdk"
	"go.uber.org/goleak"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/examples/internal/rig"
	"github.com/turnstile/turnstile/fsm"
)

func TestMain(m *testing.M) {
	if rig.IsProgram() {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// scene is a new session, as its editor and another host see it.
type scene struct {
	*rig.Editor
	t        *testing.T
	dir, cwd string
	id       acp.SessionId
	other    *turnstile.Session
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, dir: t.TempDir(), cwd: t.TempDir()}
	s.Editor = rig.Start(t, t.Output(), "-dir", s.dir)
	created := s.NewSession(s.cwd)
	rig.Equal(t, "first settings", values(created.ConfigOptions), "ask verbatim off")
	s.id, s.other = created.SessionId, rig.Elsewhere(t, s.dir, created.SessionId)
	return s
}

func (s *scene) set(option acp.SessionConfigId, value acp.SessionConfigValueId) (acp.SetSessionConfigOptionResponse, error) {
	return s.Agent.SetSessionConfigOption(s.t.Context(), acp.SetSessionConfigOptionRequest{
		ValueId: &acp.SetSessionConfigOptionValueId{SessionId: s.id, ConfigId: option, Value: value},
	})
}

func (s *scene) load(id acp.SessionId) (acp.LoadSessionResponse, error) {
	return s.Agent.LoadSession(s.t.Context(), acp.LoadSessionRequest{SessionId: id, Cwd: s.cwd, McpServers: []acp.McpServer{}})
}

func (s *scene) ending(permission string) string {
	resolution := rig.Must(s.other.Await(s.t.Context(), permission))(s.t)
	return fmt.Sprintf("%s by %s", resolution.Outcome, resolution.Actor)
}

func values(options []acp.SessionConfigOption) string {
	var values []string
	for _, option := range options {
		values = append(values, string(option.Select.CurrentValue))
	}
	return strings.Join(values, " ")
}

func TestTheEditorAnswers(t *testing.T) {
	s := newScene(t)
	for _, option := range []acp.PermissionOptionId{"deny", "allow", "unheard-of"} {
		turn := s.Prompt(s.id, "after "+string(option))
		rig.Next(t, s.Dialogs).Choose <- option
		rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	}
	rig.Equal(t, "notes", rig.Notes(t, s.cwd), "after allow\n")
	rig.Equal(t, "second request", s.ending("p2"), "allowed by user:editor")
}

func TestAnAnswerFromAnotherHostWithdrawsTheDialog(t *testing.T) {
	s := newScene(t)
	turn := s.Prompt(s.id, "denied")
	shown := rig.Next(t, s.Dialogs)
	rig.Check(t, s.other.Deny(t.Context(), "p1"))
	rig.Next(t, shown.Withdrawn)
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)

	turn = s.Prompt(s.id, "allowed")
	shown = rig.Next(t, s.Dialogs)
	rig.Check(t, s.other.Allow(t.Context(), "p2"))
	rig.Next(t, shown.Withdrawn)
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	rig.Equal(t, "notes", rig.Notes(t, s.cwd), "allowed\n")
	rig.Equal(t, "first request", s.ending("p1"), "denied by user:operator")
}

func TestLeavingThePlan(t *testing.T) {
	for _, c := range []struct {
		option      acp.PermissionOptionId
		mode, notes string
	}{{"code", "code", "note\n"}, {"ask", "ask", "note\n"}, {"reject", "architect", ""}} {
		t.Run(string(c.option), func(t *testing.T) {
			s := newScene(t)
			rig.Check(t, os.WriteFile(filepath.Join(s.cwd, notesFile), nil, 0o600))
			rig.Must(s.Agent.SetSessionMode(t.Context(), acp.SetSessionModeRequest{SessionId: s.id, ModeId: "architect"}))(t)
			s.AwaitMode("architect")
			turn := s.Prompt(s.id, "note")
			exit := rig.Next(t, s.Dialogs)
			rig.Equal(t, "kind", *exit.ToolCall.Kind.Ptr(), acp.ToolKindSwitchMode)
			var offer []string
			for _, option := range exit.Options {
				offer = append(offer, fmt.Sprintf("%s:%s", option.OptionId, option.Kind))
			}
			rig.Equal(t, "options", strings.Join(offer, " "), "code:allow_always ask:allow_once reject:reject_once")

			exit.Choose <- c.option
			if c.option != "reject" {
				s.AwaitMode(acp.SessionModeId(c.mode))
			}
			if c.option == "ask" {
				rig.Next(t, s.Dialogs).Choose <- "allow"
			}
			rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
			rig.Equal(t, "mode", rig.Must(s.other.State(t.Context()))(t).Mode, c.mode)
			rig.Equal(t, "notes", rig.Notes(t, s.cwd), c.notes)
		})
	}
}

func TestChangesFromAnotherHostReachTheEditorAndTheWork(t *testing.T) {
	s := newScene(t)
	rig.Check(t, s.other.SetMode(t.Context(), "code"))
	s.AwaitMode("code")
	rig.Check(t, s.other.SetModel(t.Context(), "capitals"))
	rig.Check(t, s.other.SetThought(t.Context(), "aloud"))
	s.Await(func(u acp.SessionUpdate) bool {
		return u.ConfigOptionUpdate != nil && values(u.ConfigOptionUpdate.ConfigOptions) == "code capitals aloud"
	})
	turn := s.Prompt(s.id, "note")
	s.Await(func(u acp.SessionUpdate) bool { return u.AgentThoughtChunk != nil })
	rig.Next(t, s.Dialogs).Choose <- "allow"
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	rig.Equal(t, "notes", rig.Notes(t, s.cwd), "NOTE\n")
}

func TestALoadAfterAKillHasTheSameSettings(t *testing.T) {
	s := newScene(t)
	rig.Must(s.set("model", "capitals"))(t)
	rig.Must(s.set("thought", "aloud"))(t)
	rig.Equal(t, "settings", values(rig.Must(s.set("mode", "architect"))(t).ConfigOptions), "architect capitals aloud")
	s.Prompt(s.id, "lost")
	rig.Next(t, s.Dialogs)
	s.Kill()

	s.Editor = rig.Start(t, t.Output(), "-dir", s.dir)
	loaded := rig.Must(s.load(s.id))(t)
	rig.Equal(t, "settings", values(loaded.ConfigOptions), "architect capitals aloud")
	rig.Equal(t, "mode", loaded.Modes.CurrentModeId, "architect")
	rig.Equal(t, "open request", s.ending("p1"), "abandoned by agent:notetaker")
	turn := s.Prompt(s.id, "note")
	rig.Next(t, s.Dialogs).Choose <- "reject"
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	rig.Equal(t, "notes", rig.Notes(t, s.cwd), "")
}

func TestACancelOrAnExitLeavesNothingOpen(t *testing.T) {
	s := newScene(t)
	turn := s.Prompt(s.id, "cancelled")
	shown := rig.Next(t, s.Dialogs)
	rig.Check(t, s.Agent.Cancel(t.Context(), acp.CancelNotification{SessionId: s.id}))
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonCancelled)
	rig.Next(t, shown.Withdrawn)

	s.Prompt(s.id, "left")
	rig.Next(t, s.Dialogs)
	rig.Equal(t, "status", s.Quit(), 0)
	rig.Equal(t, "phase", rig.Must(s.other.State(t.Context()))(t).Phase, fsm.Idle)
	rig.Equal(t, "notes", rig.Notes(t, s.cwd), "")
}

func TestRefusalsNameTheCause(t *testing.T) {
	s := newScene(t)
	_, badValue := s.set("mode", "yolo")
	_, badOption := s.set("colour", "red")
	_, badSession := s.load("missing")
	for cause, err := range map[string]error{"ask, architect, code": badValue, "colour": badOption, "no such session": badSession} {
		if refusal, ok := errors.AsType[*acp.RequestError](err); !ok || !strings.Contains(refusal.Message, cause) {
			t.Errorf("got %v, want an error that says %q", err, cause)
		}
	}
}
