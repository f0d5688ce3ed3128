package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/fsm"
)

var operator = fsm.Actor{Kind: fsm.ActorUser, ID: "operator"}

// scene is a new session, as its editor and another host see it.
type scene struct {
	*editor
	dir, cwd string
	id       acp.SessionId
	other    *turnstile.Session
}

func newScene(t *testing.T) *scene {
	s := &scene{dir: t.TempDir(), cwd: t.TempDir()}
	s.editor = startEditor(t, s.dir)
	created := must(s.agent.NewSession(t.Context(), acp.NewSessionRequest{Cwd: s.cwd, McpServers: []acp.McpServer{}}))(t)
	equal(t, "first settings", values(created.ConfigOptions), "ask verbatim off")
	s.id, s.other = created.SessionId, elsewhere(t, s.dir, created.SessionId)
	return s
}

func (s *scene) set(option acp.SessionConfigId, value acp.SessionConfigValueId) (acp.SetSessionConfigOptionResponse, error) {
	return s.agent.SetSessionConfigOption(s.t.Context(), acp.SetSessionConfigOptionRequest{
		ValueId: &acp.SetSessionConfigOptionValueId{SessionId: s.id, ConfigId: option, Value: value},
	})
}

func (s *scene) load(id acp.SessionId) (acp.LoadSessionResponse, error) {
	return s.agent.LoadSession(s.t.Context(), acp.LoadSessionRequest{SessionId: id, Cwd: s.cwd, McpServers: []acp.McpServer{}})
}

func (s *scene) notes() string {
	notes, err := os.ReadFile(filepath.Join(s.cwd, notesFile))
	if !errors.Is(err, fs.ErrNotExist) {
		check(s.t, err)
	}
	return string(notes)
}

func (s *scene) ending(permission string) string {
	resolution := must(s.other.Await(s.t.Context(), permission))(s.t)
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
		turn := s.prompt(s.id, "after "+string(option))
		next(t, s.dialogs).choose <- option
		equal(t, "end", next(t, turn), acp.StopReasonEndTurn)
	}
	equal(t, "notes", s.notes(), "after allow\n")
	equal(t, "second request", s.ending("p2"), "allowed by user:editor")
}

func TestAnAnswerFromAnotherHostWithdrawsTheDialog(t *testing.T) {
	s := newScene(t)
	turn := s.prompt(s.id, "denied")
	shown := next(t, s.dialogs)
	check(t, s.other.Deny(t.Context(), "p1"))
	next(t, shown.withdrawn)
	equal(t, "end", next(t, turn), acp.StopReasonEndTurn)

	turn = s.prompt(s.id, "allowed")
	shown = next(t, s.dialogs)
	check(t, s.other.Allow(t.Context(), "p2"))
	next(t, shown.withdrawn)
	equal(t, "end", next(t, turn), acp.StopReasonEndTurn)
	equal(t, "notes", s.notes(), "allowed\n")
	equal(t, "first request", s.ending("p1"), "denied by user:operator")
}

func TestLeavingThePlan(t *testing.T) {
	for _, c := range []struct {
		option      acp.PermissionOptionId
		mode, notes string
	}{{"code", "code", "note\n"}, {"ask", "ask", "note\n"}, {"reject", "architect", ""}} {
		t.Run(string(c.option), func(t *testing.T) {
			s := newScene(t)
			check(t, os.WriteFile(filepath.Join(s.cwd, notesFile), nil, 0o600))
			must(s.agent.SetSessionMode(t.Context(), acp.SetSessionModeRequest{SessionId: s.id, ModeId: "architect"}))(t)
			s.awaitMode("architect")
			turn := s.prompt(s.id, "note")
			exit := next(t, s.dialogs)
			equal(t, "kind", *exit.ToolCall.Kind.Ptr(), acp.ToolKindSwitchMode)
			var offer []string
			for _, option := range exit.Options {
				offer = append(offer, fmt.Sprintf("%s:%s", option.OptionId, option.Kind))
			}
			equal(t, "options", strings.Join(offer, " "), "code:allow_always ask:allow_once reject:reject_once")

			exit.choose <- c.option
			if c.option != "reject" {
				s.awaitMode(acp.SessionModeId(c.mode))
			}
			if c.option == "ask" {
				next(t, s.dialogs).choose <- "allow"
			}
			equal(t, "end", next(t, turn), acp.StopReasonEndTurn)
			equal(t, "mode", must(s.other.State(t.Context()))(t).Mode, c.mode)
			equal(t, "notes", s.notes(), c.notes)
		})
	}
}

func TestChangesFromAnotherHostReachTheEditorAndTheWork(t *testing.T) {
	s := newScene(t)
	check(t, s.other.SetMode(t.Context(), "code"))
	s.awaitMode("code")
	check(t, s.other.SetModel(t.Context(), "capitals"))
	check(t, s.other.SetThought(t.Context(), "aloud"))
	s.await(func(u acp.SessionUpdate) bool {
		return u.ConfigOptionUpdate != nil && values(u.ConfigOptionUpdate.ConfigOptions) == "code capitals aloud"
	})
	turn := s.prompt(s.id, "note")
	s.await(func(u acp.SessionUpdate) bool { return u.AgentThoughtChunk != nil })
	next(t, s.dialogs).choose <- "allow"
	equal(t, "end", next(t, turn), acp.StopReasonEndTurn)
	equal(t, "notes", s.notes(), "NOTE\n")
}

func TestALoadAfterAKillHasTheSameSettings(t *testing.T) {
	s := newScene(t)
	must(s.set("model", "capitals"))(t)
	must(s.set("thought", "aloud"))(t)
	equal(t, "settings", values(must(s.set("mode", "architect"))(t).ConfigOptions), "architect capitals aloud")
	s.prompt(s.id, "lost")
	next(t, s.dialogs)
	check(t, s.process.Process.Kill())
	next(t, s.agent.Done())

	s.editor = startEditor(t, s.dir)
	loaded := must(s.load(s.id))(t)
	equal(t, "settings", values(loaded.ConfigOptions), "architect capitals aloud")
	equal(t, "mode", loaded.Modes.CurrentModeId, "architect")
	equal(t, "open request", s.ending("p1"), "abandoned by agent:notetaker")
	turn := s.prompt(s.id, "note")
	next(t, s.dialogs).choose <- "reject"
	equal(t, "end", next(t, turn), acp.StopReasonEndTurn)
	equal(t, "notes", s.notes(), "")
}

func TestACancelOrAnExitLeavesNothingOpen(t *testing.T) {
	s := newScene(t)
	turn := s.prompt(s.id, "cancelled")
	shown := next(t, s.dialogs)
	check(t, s.agent.Cancel(t.Context(), acp.CancelNotification{SessionId: s.id}))
	equal(t, "end", next(t, turn), acp.StopReasonCancelled)
	next(t, shown.withdrawn)

	s.prompt(s.id, "left")
	next(t, s.dialogs)
	check(t, s.stdin.Close())
	check(t, s.process.Wait())
	equal(t, "phase", must(s.other.State(t.Context()))(t).Phase, fsm.Idle)
	equal(t, "notes", s.notes(), "")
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
