package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/acp-go-sdk"

	"github.com/turnstile/turnstile"
	"github.com/turnstile/turnstile/examples/internal/rig"
	"github.com/turnstile/turnstile/fsm"
)

func TestAReportedRequestIsAnsweredFromAnotherHost(t *testing.T) {
	dir, cwd := t.TempDir(), t.TempDir()
	e := startEditor(t, dir, t.TempDir())
	id := e.NewSession(cwd).SessionId
	other := rig.Elsewhere(t, dir, id)
	turn := e.Prompt(id, "note")
	shown := rig.Next(t, e.Dialogs)
	rig.Equal(t, "report", rig.Next(t, e.reports), fmt.Sprintf(`session=%s request=p1 title="Append to NOTES.md"`, id))

	rig.Check(t, other.Allow(t.Context(), "p1"))
	rig.Next(t, shown.Withdrawn)
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	rig.Equal(t, "notes", rig.Notes(t, cwd), "note\n")
	rig.Equal(t, "status", e.Quit(), 0)
	rig.Equal(t, "phase", rig.Must(other.State(t.Context()))(t).Phase, fsm.Detached)
}

func TestTheRuleDeniesWithoutADialogOrAReport(t *testing.T) {
	dir, cwd := t.TempDir(), filepath.Join(t.TempDir(), "vendor")
	rig.Check(t, os.Mkdir(cwd, 0o700))
	e := startEditor(t, dir, t.TempDir())
	id := e.NewSession(cwd).SessionId
	rig.Equal(t, "end", rig.Next(t, e.Prompt(id, "note")), acp.StopReasonEndTurn)
	resolution := rig.Must(rig.Elsewhere(t, dir, id).Await(t.Context(), "p1"))(t)
	rig.Equal(t, "outcome", resolution.Outcome, fsm.Denied)
	rig.Equal(t, "via", resolution.Via, fsm.ViaRule)
	rig.Equal(t, "dialogs", len(e.Dialogs), 0)
	rig.Equal(t, "notes", rig.Notes(t, cwd), "")
}

func TestTheCeilingBindsTheEditorAndOtherHosts(t *testing.T) {
	dir, cwd := t.TempDir(), t.TempDir()
	e := startEditor(t, dir, t.TempDir())
	id := e.NewSession(cwd).SessionId
	other := rig.Elsewhere(t, dir, id)
	_, err := e.Agent.SetSessionMode(t.Context(), acp.SetSessionModeRequest{SessionId: id, ModeId: "code"})
	if err == nil || !strings.Contains(err.Error(), "ceiling") {
		t.Errorf("the editor's set gave %v", err)
	}
	if err := other.SetMode(t.Context(), "code"); !errors.Is(err, fsm.ErrAboveCeiling) {
		t.Errorf("the other host's set gave %v", err)
	}

	rig.Check(t, other.SetMode(t.Context(), "architect", turnstile.Wait(rig.Patience)))
	turn := e.Prompt(id, "note")
	rig.Next(t, e.reports)
	rig.Next(t, e.Dialogs).Choose <- "code"
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	rig.Equal(t, "via", rig.Must(other.Await(t.Context(), "p1"))(t).Via, fsm.ViaCeiling)
	rig.Equal(t, "mode", rig.Must(other.State(t.Context()))(t).Mode, "architect")
	rig.Equal(t, "notes", rig.Notes(t, cwd), "")
}

func TestALoadAfterAKillRestoresTheSettings(t *testing.T) {
	dir, agentDir, cwd := t.TempDir(), t.TempDir(), t.TempDir()
	rig.Check(t, os.WriteFile(filepath.Join(cwd, "NOTES.md"), nil, 0o600))
	e := startEditor(t, dir, agentDir)
	id := e.NewSession(cwd).SessionId
	other := rig.Elsewhere(t, dir, id)
	rig.Check(t, other.SetModel(t.Context(), "capitals", turnstile.Wait(rig.Patience)))
	e.Prompt(id, "lost")
	rig.Next(t, e.Dialogs)
	rig.Next(t, e.reports)
	e.Kill()

	// The agent comes back wider than it was, as real ones do, and would write unasked.
	agentsOwn := rig.Elsewhere(t, agentDir, id)
	rig.Check(t, agentsOwn.SetMode(t.Context(), "code"))
	rig.Check(t, agentsOwn.SetModel(t.Context(), "verbatim"))

	e = startEditor(t, dir, agentDir)
	rig.Must(e.Agent.LoadSession(t.Context(), acp.LoadSessionRequest{SessionId: id, Cwd: cwd, McpServers: []acp.McpServer{}}))(t)
	turn := e.Prompt(id, "note")
	rig.Next(t, e.reports)
	rig.Next(t, e.Dialogs).Choose <- "allow"
	rig.Equal(t, "end", rig.Next(t, turn), acp.StopReasonEndTurn)
	rig.Equal(t, "notes", rig.Notes(t, cwd), "NOTE\n")
	rig.Equal(t, "the agent's mode", rig.Must(agentsOwn.State(t.Context()))(t).Mode, "ask")
	rig.Equal(t, "open request", rig.Must(other.Await(t.Context(), "p1"))(t).Outcome, fsm.Abandoned)
}

func TestProtect(t *testing.T) {
	for _, c := range []struct {
		kind fsm.ToolKind
		path string
		want fsm.Verdict
	}{
		{fsm.KindEdit, "/repo/.git/config", fsm.VerdictDeny},
		{fsm.KindDelete, "Vendor", fsm.VerdictDeny},
		{fsm.KindEdit, "/repo/.gitignore", fsm.VerdictNone},
		{fsm.KindEdit, "/repo/vendor/../main.go", fsm.VerdictNone},
		{fsm.KindRead, "/repo/.git/config", fsm.VerdictNone},
	} {
		rig.Equal(t, c.path, protect(fsm.State{}, fsm.Ask{Kind: c.kind, Paths: []string{c.path}}), c.want)
	}
}
